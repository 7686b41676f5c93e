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
from fieldshift.campaign.code import Code, trace_code
from fieldshift.campaign.fingerprint import fingerprint
from fieldshift.campaign.job import Context, Job
from fieldshift.campaign.machine import Machine
from fieldshift.files import slug

__all__ = ["Batch", "Inventory", "Schedule"]

SHORTEST_SECONDS = 4
"""Less work than this is not worth a process of its own."""
LOCAL_SECONDS = 30
CLUSTER_SECONDS = 300
"""The wall time of a batch, which is the most that a kill loses. A scheduler is slow to start."""
MOST_BATCHES = 400
"""Past this many, an ensemble's batches grow instead, until they take ``LONGEST_SECONDS``."""
LONGEST_SECONDS = 4 * 3600


@dataclass(frozen=True)
class Batch:
    """One call of a task, and so one HDF5 file and one job of Snakemake's."""

    job: Job
    code: Code
    needs: Mapping[str, store.Source]
    path: Path
    draws: range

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
        afresh: bool = False,
    ) -> None:
        """Call the task on every rank, and store rank 0's record."""
        started = time.perf_counter()
        task = pkgutil.resolve_name(self.job.task)
        cache_folder = self.path.parents[1] / "cache"
        cache_folder.mkdir(parents=True, exist_ok=True)
        needs = {label: store.join(source) for label, source in self.needs.items()}
        context = Context(comm, cores, self.draws, needs, cache_folder, progress, afresh)
        record = task(self.job.inputs, context)
        if comm is not None and comm.rank != 0:
            return
        if self.job.draws is not None and {len(v) for v in record.values()} != {len(self.draws)}:
            raise ValueError(f"{self.job.task} must return one row for each draw")
        facts = {
            "draws": [self.draws.start, self.draws.stop],
            "code": self.code.digest,
            "rule": self.job.rule_name,
            "ranks": 1 if comm is None else comm.size,
            "seconds": time.perf_counter() - started,
            "host": socket.gethostname(),
            "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        }
        store.write_batch(self.path, self.job, record, facts)


@dataclass(frozen=True)
class Schedule:
    """The files that hold, or will hold, all of a study's records."""

    batches: list[Batch]
    """Each after those that it needs."""
    pending: list[Batch]
    """Those that are not stored yet."""
    sources: dict[str, store.Source]
    """By the job's label."""


class Inventory:
    """A study's jobs, set against its folder.

    A file is named ``<label>.<key>.h5``, or ``<label>.<key>.<first>-<stop>.h5`` for part of an
    ensemble. Whatever files have the right key are used, however the ensemble was split then.
    """

    def __init__(self, jobs: Iterable[Job], folder: Path) -> None:
        self.jobs: dict[str, Job] = {}
        self.keys: dict[str, str] = {}
        self.checksums: dict[Path, str] = {}
        """Of each stored file."""
        self._folder = folder / "batches"
        self._trace = cache(trace_code)
        for job in jobs:
            self._add(job)
        self._stored: dict[str, dict[range, Path]] = defaultdict(dict)
        keys = set(self.keys.values())
        for path in sorted(self._folder.glob("[!.]*.*.h5")):
            if (key := path.name.split(".")[1]) in keys and (facts := store.read_facts(path)):
                self._stored[key][range(*facts["draws"])] = path
                self.checksums[path] = facts["checksum"]

    def schedule(self, machine: Machine) -> Schedule:
        """Use what is stored, and split the rest into batches that suit ``machine``."""
        batches: list[Batch] = []
        sources: dict[str, store.Source] = {}
        for label, job in self.jobs.items():
            needs = {need.label: sources[need.label] for need in job.needs}
            alone, code = replace(job, needs=()), self._trace((job.task, *job.code))
            start, source = 0, []
            for draws, path in self._parts(job, machine):
                batches.append(Batch(alone, code, needs, path, draws))
                rows = slice(start - draws.start, min(job.draws or 1, draws.stop) - draws.start)
                source.append((path, None if job.draws is None else rows))
                start = draws.stop
            sources[label] = source
        return Schedule(batches, [b for b in batches if b.path not in self.checksums], sources)

    def _add(self, job: Job) -> None:
        if (known := self.jobs.get(job.label)) is not None:
            if known is not job and fingerprint(known.inputs) != fingerprint(job.inputs):
                raise ValueError(f"two jobs have the label {job.label!r}")
            return
        for need in job.needs:
            self._add(need)
        code = self._trace((job.task, *job.code)).digest
        needs = [(need.label, self.keys[need.label], need.draws) for need in job.needs]
        key = fingerprint(store.FORMAT, job.task, job.inputs, code, needs, job.draws is None)
        self.jobs[job.label], self.keys[job.label] = job, key

    def _parts(self, job: Job, machine: Machine) -> list[tuple[range, Path]]:
        key = self.keys[job.label]
        stem, stored = f"{slug(job.label).replace('.', '_')}.{key}", self._stored[key]
        parts: list[tuple[range, Path]] = []
        start, stop = 0, job.draws or 1
        while start < stop:
            if found := max((d for d in stored if start in d), key=lambda d: d.stop, default=None):
                parts.append((found, stored[found]))
            else:
                gap = range(start, min([stop, *(d.start for d in stored if d.start > start)]))
                for draws in _split(gap, job, machine):
                    part = "" if job.draws is None else f".{draws.start}-{draws.stop}"
                    parts.append((draws, self._folder / f"{stem}{part}.h5"))
            start = parts[-1][0].stop
        return parts


def _split(draws: range, job: Job, machine: Machine) -> list[range]:
    """Equal parts: enough to keep the cores busy, and to lose little to a kill."""
    threads = machine.threads(job)
    total = job.seconds * len(draws) / threads
    longest = CLUSTER_SECONDS if machine.is_cluster else LOCAL_SECONDS
    longest = max(longest, min(LONGEST_SECONDS, math.ceil(total / MOST_BATCHES)))
    at_once = 1 if machine.is_cluster else machine.cores // threads
    count = at_once * math.ceil(total / (at_once * longest))
    count = max(1, min(count, int(total / SHORTEST_SECONDS), len(draws)))
    return [draws[len(draws) * n // count : len(draws) * (n + 1) // count] for n in range(count)]
