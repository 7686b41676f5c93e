"""The folder through which a run gives its jobs their inputs, and hears how they went.

Jobs read nothing else, so editing the config does not change those that wait in a queue.
"""

import os
import pickle
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fieldshift.campaign import store
from fieldshift.campaign.batches import Batch
from fieldshift.campaign.fingerprint import fingerprint
from fieldshift.campaign.results import Product
from fieldshift.errors import InputError

__all__ = ["BatchWork", "Scratch", "StageWork", "Work"]

Progress = Callable[[float, float], None]


@dataclass(frozen=True)
class BatchWork:
    """Any batch of one job."""

    study: str
    example: Batch
    draws: Mapping[str, range]
    """By the name of the file."""
    afresh: bool

    def __call__(self, output: Path, comm: Any, cores: int, progress: Progress) -> None:
        path = self.example.path.with_name(output.name)
        batch = replace(self.example, path=path, draws=self.draws[path.name])
        if not batch.code.is_unchanged():
            raise InputError("fieldshift's code changed after this run began. Run it again.")
        # Snakemake runs a job whose file is there only when it is forced to.
        afresh = self.afresh or (path.exists() and bool(store.read_facts(path)))
        batch.compute(comm=comm, cores=cores, progress=progress, afresh=afresh)


@dataclass(frozen=True)
class StageWork:
    """A study's tables or figures, or the report."""

    study: str
    function: str
    arguments: Mapping[str, Any]

    def __call__(self, output: Path, comm: Any, cores: int, progress: Progress) -> None:
        pkgutil.resolve_name(self.function)(**self.arguments)


Work = BatchWork | StageWork


@dataclass(frozen=True)
class Scratch:
    folder: Path

    @property
    def standby(self) -> str:
        """The address of the process that makes the tables and figures."""
        return str(self.folder / "standby")

    def file(self, subject: object, suffix: str) -> Path:
        """The file of some kind for a subject, such as a job's output."""
        name = os.path.abspath(subject) if isinstance(subject, Path) else str(subject)  # noqa: PTH100
        return self.folder / f"{fingerprint(name)}.{suffix}"

    def write(self, subject: object, suffix: str, value: object) -> Path:
        self.folder.mkdir(parents=True, exist_ok=True)
        path = self.file(subject, suffix)
        path.write_bytes(pickle.dumps(value))
        return path

    def expect(self, products: Sequence[Product]) -> None:
        """Note that this run is to make ``products`` anew. Its first job sets the old aside."""
        for product in products:
            if not self.file(subject := (product.folder, product.stage), "expected").exists():
                self.write(subject, "expected", product)

    def set_aside_outdated(self) -> None:
        for path in self.folder.glob("*.expected"):
            with suppress(FileNotFoundError):  # another job was quicker
                pickle.loads(path.read_bytes()).set_aside_if_outdated()
                path.rename(path.with_suffix(".seen"))

    def fraction_done(self, output: Path) -> float:
        with suppress(OSError, ValueError):
            return float(self.file(output, "progress").read_text())
        return 0.0

    def errors(self) -> list[str]:
        """What the jobs that failed said, each cause once."""
        causes = (path.read_text() for path in sorted(self.folder.glob("*.error")))
        return list(dict.fromkeys(filter(None, causes)))

    def stop(self) -> None:
        """End the jobs that run on this computer."""
        with suppress(OSError):
            (self.folder / "stop").touch()

    @property
    def is_stopped(self) -> bool:
        return (self.folder / "stop").exists()
