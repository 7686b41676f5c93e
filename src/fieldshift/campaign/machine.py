"""Where jobs will run, what it can give them, and what they should ask for."""

import importlib.util
import math
import os
import shlex
import shutil
import socket
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from timeit import repeat

import numpy as np

from fieldshift.campaign.job import Job
from fieldshift.errors import InputError

__all__ = [
    "NO_MPI",
    "SRUN",
    "Machine",
    "Needs",
    "format_memory",
    "job_variables",
    "local_launcher",
    "slowness",
]

SRUN = "srun --mpi=pmi2 --kill-on-bad-exit"
NO_MPI = (
    "it is not installed. Set `ranks: 1`, or get it with "
    "`conda install -c conda-forge mpich mpi4py mpi4py-fft`, or, where a compiler, FFTW and MPI "
    "are installed, with `pip install mpi4py mpi4py-fft`."
)
# Open MPI counts physical cores alone, and would bind jobs that run side by side to the same ones.
# These are its --oversubscribe --bind-to none, in versions 4 and 5, which other MPIs ignore.
OPEN_MPI = (
    "OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_hwloc_base_binding_policy=none "
    "PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe "
    "PRTE_MCA_hwloc_default_binding_policy=none"
)
# Snakemake offers the libraries all of a job's threads, which here are ranks or processes.
ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL", "NUMBA")}
# The time of the transforms in ``slowness`` on the standard core, for which jobs are estimated.
STANDARD_SECONDS = 1.5e-4
OWN_CGROUPS, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


@dataclass(frozen=True)
class Needs:
    """What one process, or one set of MPI ranks, needs. The figures are estimates."""

    ranks: int = 1
    threads: int = 1
    """Cores in all."""
    memory_mb: float = 500
    seconds: float = 5
    """On one core."""

    def minutes(self, attempt: int = 1) -> int:
        """The time to ask for: generous, as machines differ and ranks scale imperfectly."""
        return attempt * math.ceil(10 + 4 * self.seconds / self.threads / 60)

    def core_memory(self, attempt: int = 1) -> int:
        """The MB to ask for on each core, with room for each process's own libraries."""
        return attempt * math.ceil(500 + 1.3 * self.memory_mb / self.threads)


@dataclass(frozen=True)
class Machine:
    cores: int
    memory_mb: float
    has_mpi: bool
    is_cluster: bool = False

    @classmethod
    def here(cls, cores: int | None = None) -> "Machine":
        """This computer, or as much of it as a container, an allocation or ``cores`` allows."""
        usable = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else ()
        allocated = int(os.environ.get("SLURM_CPUS_ON_NODE", sys.maxsize))
        cores = cores or min(len(usable) or os.cpu_count() or 1, allocated)
        return cls(cores, min(_memory_limits()) / 1e6, _has_mpi())

    @classmethod
    def cluster(cls) -> "Machine":
        """A scheduler, which is the judge of what fits."""
        return cls(sys.maxsize, math.inf, _has_mpi(), is_cluster=True)

    def ranks(self, job: Job) -> int:
        """As many of a job's ranks as can run at once."""
        return min(job.ranks, self.cores) if self.has_mpi else 1

    def threads(self, job: Job) -> int:
        """The cores that a job uses: one for each rank, or those of its pool."""
        return ranks if (ranks := self.ranks(job)) > 1 else min(job.cores, self.cores)

    def needs(self, job: Job, seconds: float) -> Needs:
        return Needs(self.ranks(job), self.threads(job), job.memory_mb, seconds)

    def check_memory(self, job: Job) -> None:
        if job.memory_mb > self.memory_mb:
            detail = f" ({job.detail})" if job.detail else ""
            raise InputError(
                f"{job.label}{detail} needs about {format_memory(job.memory_mb)} of memory, but "
                f"this machine has {format_memory(self.memory_mb)}. Make the study smaller, or "
                "submit it to a cluster with --slurm."
            )


def job_variables(*, local: bool) -> dict[str, str]:
    """What a job needs in its environment. A local one ends when this process does."""
    parent = {"FIELDSHIFT_PARENT": f"{socket.gethostname()}:{os.getpid()}"}
    return ONE_THREAD | parent if local else ONE_THREAD


def local_launcher() -> str:
    """The command that starts MPI ranks on this computer, before its ``-n``."""
    # Another MPI's launcher may come first on the path.
    launcher = shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"
    return f"{OPEN_MPI} {shlex.quote(launcher)}"


@cache
def slowness() -> float:
    """How many times as long as a standard core one of this computer's takes."""
    rows = np.ones((32, 256), complex)
    return min(repeat(lambda: np.fft.fft(rows), number=10, repeat=100)) / STANDARD_SECONDS


def format_memory(megabytes: float) -> str:
    return f"{megabytes:.0f} MB" if megabytes < 1000 else f"{megabytes / 1000:,.1f} GB"


def _memory_limits() -> Iterator[float]:
    """In bytes: the hardware's, a SLURM allocation's, and each enclosing control group's."""
    yield os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    per_node, per_cpu, cpus = (
        int(os.environ.get(f"SLURM_{name}", 0))
        for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")
    )
    yield 2**20 * (per_node or per_cpu * cpus or math.inf)
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else ():
        _, controllers, own = line.split(":", 2)
        if controllers in ("", "memory"):
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            for group in (Path(own), *Path(own).parents):
                with suppress(OSError, ValueError):  # absent, or "max"
                    yield int((CGROUPS / controllers / group.relative_to("/") / name).read_text())


def _has_mpi() -> bool:
    return all(importlib.util.find_spec(name) for name in ("mpi4py", "mpi4py_fft"))
