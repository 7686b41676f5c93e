"""Which parts of a study's jobs are stored already, and the batches that compute the others."""

import math
import pkgutil
import socket
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

from fieldshift.campaign import store
from fieldshift.campaign.fingerprint import fingerprint, source_fingerprint
from fieldshift.campaign.job import Context, Job
from fieldshift.files import slug

__all__ = ["Batch", "Inventory", "modules"]

BATCH_SECONDS = 30
"""The most work, on one core, that a kill should lose from an ensemble."""
FEWEST_BATCHES = 4
"""Even a small ensemble is split, so that it can spread over cores."""


@dataclass(frozen=True)
class Batch:
    """One call of a task, and so one HDF5 file."""

    job: Job
    path: Path
    draws: range
    needs: Mapping[str, store.Source]
    code: str
    """The fingerprint of the source, as it was when the file was named."""
    depth: int
    """The length of the longest chain of jobs that it needs."""

    @property
    def seconds(self) -> float:
        """Estimated, on one core."""
        return self.job.seconds * len(self.draws)

    def compute(
        self,
        *,
        comm: Any = None,
        cores: int = 1,
        progress: Callable[[float, float], None] = Context.progress,
    ) -> None:
        """Call the task on every rank, and store rank 0's record."""
        started = time.perf_counter()
        task = pkgutil.resolve_name(self.job.task)
        cache_folder = self.path.parents[1] / "cache"
        cache_folder.mkdir(parents=True, exist_ok=True)
        needs = {label: store.join(source) for label, source in self.needs.items()}
        context = Context(comm, cores, self.draws, needs, cache_folder, progress)
        record = task(self.job.inputs, context)
        if comm is not None and comm.rank != 0:
            return
        if self.job.draws is not None and {len(v) for v in record.values()} != {len(self.draws)}:
            raise ValueError(f"{self.job.task} must return one row for each draw")
        facts = {
            "draws": [self.draws.start, self.draws.stop],
            "code": self.code,
            "ranks": 1 if comm is None else comm.size,
            "seconds": time.perf_counter() - started,
            "host": socket.gethostname(),
            "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        }
        store.write_batch(self.path, self.job, record, facts)


def modules(job: Job) -> tuple[str, ...]:
    """The code that decides a job's result."""
    return (job.task.partition(":")[0], "fieldshift", *job.code)


class Inventory:
    """A study's jobs, set against its folder.

    A file is named ``<label>.<key>.h5``, or ``<label>.<key>.<first>-<stop>.h5`` for part of an
    ensemble. Whatever files have the right key are used, however the ensemble was split then.
    """

    def __init__(self, jobs: Iterable[Job], folder: Path, *, afresh: bool = False) -> None:
        self.jobs: dict[str, Job] = {}
        self.keys: dict[str, str] = {}
        self.sources: dict[str, store.Source] = {}
        self.pending: list[Batch] = []
        """Each after those that it needs."""
        self.rejected: list[Path] = []
        """Files with the right key that are damaged, or all of them when computing afresh."""
        self._afresh = afresh
        self._folder = folder / "batches"
        self._depths: dict[str, int] = {}
        self._code = cache(source_fingerprint)
        self._files = defaultdict(list)
        for path in self._folder.glob("[!.]*.*.h5"):
            self._files[path.name.split(".")[1]].append(path)
        for job in jobs:
            self._add(job)

    def _add(self, job: Job) -> None:
        if (known := self.jobs.get(job.label)) is not None:
            if known is not job and fingerprint(known.inputs) != fingerprint(job.inputs):
                raise ValueError(f"two jobs have the label {job.label!r}")
            return
        for need in job.needs:
            self._add(need)
        code = self._code(modules(job))
        needs = [(need.label, self.keys[need.label], need.draws) for need in job.needs]
        key = fingerprint(store.FORMAT, job.task, job.inputs, code, needs, job.draws is None)
        depth = max((self._depths[need.label] + 1 for need in job.needs), default=0)
        self.jobs[job.label], self.keys[job.label], self._depths[job.label] = job, key, depth

        stem = f"{slug(job.label).replace('.', '_')}.{key}"
        needed = {need.label: self.sources[need.label] for need in job.needs}
        stored = self._stored(key)
        source: list[tuple[Path, slice | None]] = []
        start, stop = 0, job.draws or 1
        while start < stop:
            draws = max((d for d in stored if start in d), key=lambda d: d.stop, default=None)
            if draws is None:
                next_stored = min((d.start for d in stored if d.start > start), default=stop)
                draws = range(start, min(start + _batch_size(job), next_stored, stop))
                part = "" if job.draws is None else f".{draws.start}-{draws.stop}"
                path = self._folder / f"{stem}{part}.h5"
                self.pending.append(Batch(replace(job, needs=()), path, draws, needed, code, depth))
            else:
                path = stored[draws]
            rows = slice(start - draws.start, min(stop, draws.stop) - draws.start)
            source.append((path, None if job.draws is None else rows))
            start = draws.stop
        self.sources[job.label] = source

    def _stored(self, key: str) -> dict[range, Path]:
        stored = {}
        for path in sorted(self._files[key]):
            if not self._afresh and (draws := store.stored_draws(path)):
                stored[draws] = path
            else:
                self.rejected.append(path)
        return stored


def _batch_size(job: Job) -> int:
    share = math.ceil((job.draws or 1) / FEWEST_BATCHES)
    return max(1, min(share, int(BATCH_SECONDS / max(job.seconds, 1e-6))))
