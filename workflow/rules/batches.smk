# A batch is one HDF5 file, named by a hash of its inputs and code. These rules differ only in which
# batches they make, so that each kind of work can be forced or given resources by name.

BATCH_RULES = [
    "realizations",  # of A, on the lattice
    "quadrature",  # A in infinite volume
    "mocks",  # noise-free mock fields, and their analysis
    "chains",  # Langevin chains on the posterior with noise
    "fits",  # to a user's own field
    "dali_derivatives",
    "dali_shifts",
    "dali_chains",  # emcee on the true model
    "dali_paper",  # the DALI paper's own calculations
    "compute",  # any other work
]

for name in BATCH_RULES:

    rule:
        name:
            name
        input:
            campaign.inputs(),
        output:
            # A batch that is computed again stays in place until its replacement is whole.
            update(RESULTS + "/{study}/batches/{batch}.h5"),
        log:
            LOGS + "/{study}/{batch}.log",
        benchmark:
            LOGS + "/{study}/{batch}.tsv"
        wildcard_constraints:
            study=campaign.studies(),
            batch=campaign.batches_of(name),
        priority: campaign.priority
        threads: campaign.threads
        resources:
            mem_mb=campaign.memory,
            runtime=campaign.runtime,
            mpi=campaign.for_mpi("mpi"),
            tasks=campaign.for_mpi("tasks"),
            cpus_per_task=campaign.for_mpi("cpus_per_task"),
            mem_mb_per_cpu=campaign.for_mpi("mem_mb_per_cpu"),
        params:
            worker=campaign.worker(),
        shell:
            "{params.worker} {output:q} < /dev/null > {log:q} 2>&1"
