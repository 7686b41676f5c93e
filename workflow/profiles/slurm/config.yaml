# What `fieldshift run --slurm` uses. For a site of your own, copy this folder, edit the copy and
# pass it as `--profile FOLDER`. Each job's ranks, memory and run time come from its study.
executor: slurm
jobs: 200 # in the queue at once
keep-going: true # one failed study doesn't stop the others
latency-wait: 60 # seconds for a shared file system to show a job's files

# default-resources:
#   slurm_partition: compute
#   slurm_account: my-project

# The launcher. This is the default, which suits MPICH and Intel MPI; Open MPI wants --mpi=pmix.
# set-resources:
#   realizations:
#     mpi: srun --mpi=pmi2 --kill-on-bad-exit

# sacct where the site keeps accounts, squeue where it doesn't.
# slurm-status-command: squeue
slurm-init-seconds-before-status-checks: 10
seconds-between-status-checks: 10
