"""A unit of work, and what its task is given when it runs."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

__all__ = ["Context", "Job", "Record"]

Record = Mapping[str, np.ndarray]
"""What a task returns and the store keeps: named arrays of numbers or text."""


@dataclass(frozen=True)
class Job:
    """One call ``task(inputs, context) -> Record``, repeated only if its result could differ.

    The result is named by a hash of ``task``, ``inputs``, ``needs`` and the code that it runs.
    The resources are no part of that hash.
    """

    label: str
    """Unique in its study, for people to read, and the key of the record in ``Study.tables``."""
    task: str
    """``module:function``."""
    inputs: Mapping[str, Any]
    """All that decides the result: JSON values and NumPy arrays, nested at will."""
    code: tuple[str, ...] = ()
    """Other packages' modules whose source decides the result. fieldshift's own are found."""
    needs: tuple["Job", ...] = ()
    draws: int | None = None
    """The size of an ensemble. The campaign splits it into batches and joins their records."""
    ranks: int = 1
    """MPI ranks."""
    cores: int = 1
    """Cores of a job that runs its own pool of processes."""
    memory_mb: float = 500
    """Estimated, summed over ranks."""
    seconds: float = 5
    """Estimated on one core; for one draw, in an ensemble."""
    detail: str = ""
    """What ``fieldshift plan`` shows beside it: a grid, or a count of model calls."""
    rule: str = ""
    """The Snakemake rule that runs it; by default ``realizations`` or ``compute``."""
    is_timed: bool = False
    """Whether ``seconds`` is for this machine, and not for a standard core."""

    @property
    def rule_name(self) -> str:
        return self.rule or ("compute" if self.draws is None else "realizations")


@dataclass(frozen=True)
class Context:
    """The circumstances of a task, which must not change its result."""

    comm: Any
    """An mpi4py communicator, or None on one rank. Rank 0's record is the one stored."""
    cores: int
    draws: range
    """This batch's part of an ensemble. Every array returned has one leading row for each."""
    needs: Mapping[str, Record]
    """The records of ``Job.needs``, by label."""
    cache: Path
    """A folder of the study's that outlives the job."""
    progress: Callable[[float, float], None] = lambda done, total: None
    """A long task may call this with how much it has done, out of how much."""
    afresh: bool = False
    """Whether this is computed again on request, so that nothing in ``cache`` should be trusted."""

    def each_draw(self) -> Iterator[int]:
        """``draws``, telling ``progress`` as each is finished."""
        for done, number in enumerate(self.draws, start=1):
            yield number
            self.progress(done, len(self.draws))
