"""A function as it was measured: what it opens, and what it returns at two points.

Each version has a folder in the study's cache. It holds that measurement, logs of the files that
jobs found later, and the calls. A run keeps the name of a version for as long as it all holds.
"""

import json
import os
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fieldshift.campaign.fingerprint import fingerprint
from fieldshift.errors import InputError
from fieldshift.files import write_whole
from fieldshift.studies.dali.hosting import function
from fieldshift.studies.dali.hosting.function import THREADS, UserFunction
from fieldshift.studies.dali.hosting.host import Host
from fieldshift.studies.dali.hosting.process import Stopped
from fieldshift.studies.dali.hosting.uses import Use, changed_files, inputs_among, read_logs, trust

__all__ = ["Version", "identify"]

RECORD = "version.json"
ROUNDING = 1e-9
"""The relative difference between two runs that counts as none."""
OTHER_MACHINE = 1e-5
"""The same between a run and its jobs, whose processors and threads may differ."""
SAMPLES = 8
"""Processes from which the noise of a noisy function is measured."""
DEVIATIONS, TRIES = 8, 5
"""A value has changed if it is off by that many times its noise, in that many processes."""


class _Measurement(NamedTuple):
    values: np.ndarray
    uses: list[Use]
    user: UserFunction


class _Witness(Host):
    """A fresh process for one measurement. It prints only if it dies.

    It has the threads of the run's start, which may decide a value.
    """

    def __init__(self, user: UserFunction) -> None:
        others = {name: text for name, text in os.environ.items() if not name.endswith(THREADS)}
        self._output = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        super().__init__(user, env=others | user.threads, stdout=self._output, stderr=self._output)

    def measure(self, known: Sequence[Use], *, backwards: bool = False) -> _Measurement:
        with self:
            try:
                self.load(known)
                values = self.call(function.probe, backwards)
                return _Measurement(values, self.call(function.uses), self.call(function.loaded))
            except Stopped as stop:
                self._output.seek(0)
                said = self._output.read().splitlines()[-5:]
                raise Stopped("\n".join([str(stop), *said])) from None

    def close(self) -> None:
        super().close()
        self._output.close()


@dataclass(frozen=True)
class Version:
    user: UserFunction
    name: str
    values: np.ndarray
    """(points, values)."""
    noise: np.ndarray
    """The standard deviation of each value, from one process to another."""
    uses: list[Use]
    """What it opens on import and at those points."""

    def save(self, cache: Path) -> Path | None:
        """Its folder in the cache, or None if that cannot be written."""
        if not (cache / self.name / RECORD).exists():
            record = [self.values.tolist(), self.noise.tolist(), self.uses]
            try:
                write_whole(cache / self.name / RECORD, json.dumps(record))
            except InputError:
                return None
        return cache / self.name

    def change(self, cache: Path) -> str:
        """What has changed since the run began, if anything. For the process that hosts it."""
        folder, tries = self.user.folder, [function.probe()]
        uses = [*self.uses, *function.uses(), *read_logs(cache / self.name)]
        changed = changed_files(inputs_among(uses, (), folder), folder)
        # Another job may have begun to write one of them meanwhile.
        for use in inputs_among(changed, read_logs(cache / self.name), folder):
            return f"{use.paths(folder)[-1]} changed"
        while self.differs(tries, OTHER_MACHINE):
            if len(tries) == TRIES:
                return "its values changed, or differ from machine to machine"
            tries.append(_Witness(self.user).measure(self.uses).values)
        return ""

    def differs(self, tries: Sequence[np.ndarray], relative: float) -> bool:
        """Whether any one value is beyond the noise in every try."""
        tries = [values for values in tries if values.shape == self.values.shape]
        size = np.nan_to_num(np.abs(self.values)).max(axis=0)
        # A value that is zero but for rounding is judged against the others.
        floor = relative * (size + 1e-6 * np.median(size if len(size) else 0))
        allowed = DEVIATIONS * self.noise + floor
        close = [np.isclose(values, self.values, 0, allowed, equal_nan=True) for values in tries]
        return not (tries and np.any(close, axis=0).all())


def identify(user: UserFunction, cache: Path | None) -> Version:
    """Measure a function in fresh processes; find its version in the cache or name a new one."""
    settings = (user.role, user.parts, user.names, user.points)
    subject = f"{user.role}-{fingerprint(settings, sys.version_info[:2])[:8]}"
    stored = _stored(user, sorted(cache.glob(f"{subject}-*/{RECORD}")) if cache else [])
    known = [use for version, later in stored for use in (*version.uses, *later)]
    trust(known)
    made: list[_Measurement] = []
    with ExitStack() as stack:
        # A new version takes at least two processes, so they start side by side.
        started = [stack.enter_context(_Witness(user)) for _ in range(1 if stored else 2)]
        while len(made) <= SAMPLES:
            witness = started.pop() if started else _Witness(user)
            try:
                # The other order shows a result that depends on the calls before it.
                made.append(last := witness.measure(known, backwards=len(made) % 2 == 1))
            except Stopped as stop:
                raise InputError(str(stop)) from None
            known = [*known, *last.uses]
            for version, later in stored:
                if _holds(version, later, made):
                    return replace(version, user=last.user, uses=last.uses)
            new = Version(last.user, "", last.values, np.zeros(last.values.shape[1]), last.uses)
            if len(made) == 2 and not new.differs([made[0].values], ROUNDING):
                break
    if len(made) > SAMPLES:
        samples = np.array([m.values for m in made[1:] if m.values.shape == last.values.shape])
        noise = np.nan_to_num(samples.std(axis=0)).max(axis=0) * np.sqrt(SAMPLES / (SAMPLES - 1))
        new = replace(new, values=np.median(samples, axis=0), noise=noise)
    # The name must be new even if only a file that is opened elsewhere changed, or if the cache
    # that knew of that file is gone. So it also rests on the names of all that is stored.
    results = sorted(path.name for path in cache.parent.glob("*/*")) if cache else []
    name = fingerprint(new.values, sorted(_contents(new.uses, [], user.folder)), results)
    return replace(new, name=f"{subject}-{name}")


def _holds(version: Version, later: list[Use], made: list[_Measurement]) -> bool:
    folder, now = version.user.folder, made[-1].uses
    others = [*version.uses, *later, *now]
    return (
        _contents(version.uses, others, folder) == _contents(now, others, folder)
        and not version.differs([each.values for each in made], ROUNDING)
        and not changed_files(inputs_among(later, others, folder), folder)
    )


def _contents(uses: list[Use], others: list[Use], folder: Path) -> set[tuple[str, str]]:
    """What was read, wherever the project was."""
    inputs = inputs_among(uses, others, folder)
    return {(Path(use.names[0]).name, use.digest) for use in inputs if use.digest}


def _stored(user: UserFunction, records: list[Path]) -> list[tuple[Version, list[Use]]]:
    stored = []
    for record in records:
        with suppress(OSError, ValueError, TypeError):
            values, noise, uses = json.loads(record.read_bytes())
            arrays = np.array(values, dtype=float), np.array(noise, dtype=float)
            version = Version(user, record.parent.name, *arrays, [Use(*use) for use in uses])
            stored.append((version, read_logs(record.parent)))
    return stored
