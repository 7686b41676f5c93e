rule batch:
    """Batches on one rank, each of which writes an HDF5 file."""
    input:
        prerequisites,
    output:
        touch(pattern("batch", "done")),
    log:
        pattern("batch", "log"),
    threads: lambda wildcards: order_of(wildcards).threads
    resources:
        mem_mb=lambda wildcards, attempt: order_of(wildcards).total_memory(attempt),
        runtime=lambda wildcards, attempt: order_of(wildcards).minutes(attempt),
    params:
        worker=worker,
    shell:
        "{params.worker} 1 {threads} > {log} 2>&1"


rule mpi_batch:
    """Batches whose every realization is spread over MPI ranks."""
    input:
        prerequisites,
    output:
        touch(pattern("mpi_batch", "done")),
    log:
        pattern("mpi_batch", "log"),
    # These want many cores at once, so they go first, before small jobs scatter over the machine.
    priority: 1
    # A local run counts threads, and a cluster counts tasks.
    threads: lambda wildcards: order_of(wildcards).threads
    resources:
        mpi=launcher,
        tasks=lambda wildcards: order_of(wildcards).ranks,
        cpus_per_task=1,
        mem_mb=lambda wildcards, attempt: order_of(wildcards).total_memory(attempt),
        mem_mb_per_cpu=lambda wildcards, attempt: order_of(wildcards).core_memory(attempt),
        runtime=lambda wildcards, attempt: order_of(wildcards).minutes(attempt),
    params:
        worker=worker,
    shell:
        "{resources.mpi} -n {resources.tasks} {params.worker} {resources.tasks} 1 "
        "< /dev/null > {log} 2>&1"
