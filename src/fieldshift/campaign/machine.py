"""Where jobs will run, and what it can give them."""

import importlib.util
import math
import os
import shlex
import shutil
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from fieldshift.campaign.job import Job
from fieldshift.errors import InputError

__all__ = ["NO_MPI", "Machine", "format_memory"]

SRUN = "srun --mpi=pmi2 --kill-on-bad-exit"
NO_MPI = (
    "it is not installed. Set `ranks: 1`, or get it with "
    "`conda install -c conda-forge mpich mpi4py mpi4py-fft`, or, where a compiler, FFTW and MPI "
    "are installed, with `pip install mpi4py mpi4py-fft`."
)


@dataclass(frozen=True)
class Machine:
    cores: int
    memory_mb: float
    has_mpi: bool
    launcher: str
    """The command that starts MPI ranks, before its ``-n``."""
    is_cluster: bool = False

    @classmethod
    def here(cls, cores: int | None = None) -> "Machine":
        """This computer, or as many of its cores as a run may use."""
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        with suppress(OSError, ValueError):  # a container may allow less
            memory = min(memory, int(Path("/sys/fs/cgroup/memory.max").read_text()))
        usable = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else ()
        cores = cores or len(usable) or os.cpu_count() or 1
        # Another MPI's launcher may come first on the path.
        launcher = shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"
        return cls(cores, memory / 1e6, _has_mpi(), shlex.quote(launcher))

    @classmethod
    def cluster(cls) -> "Machine":
        """A scheduler, which is the judge of what fits."""
        return cls(sys.maxsize, math.inf, _has_mpi(), SRUN, is_cluster=True)

    def ranks(self, job: Job) -> int:
        """As many of a job's ranks as can run at once."""
        return min(job.ranks, self.cores) if self.has_mpi else 1

    def check_memory(self, job: Job) -> None:
        if job.memory_mb > self.memory_mb:
            detail = f" ({job.detail})" if job.detail else ""
            raise InputError(
                f"{job.label}{detail} needs about {format_memory(job.memory_mb)} of memory, but "
                f"this machine has {format_memory(self.memory_mb)}. Make the study smaller, or "
                "submit it to a cluster with --slurm."
            )


def format_memory(megabytes: float) -> str:
    return f"{megabytes:.0f} MB" if megabytes < 1000 else f"{megabytes / 1000:,.1f} GB"


def _has_mpi() -> bool:
    return all(importlib.util.find_spec(name) for name in ("mpi4py", "mpi4py_fft"))
