"""The files that a function has used, and whether they still hold what they held then."""

import hashlib
import json
import os
import stat
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

__all__ = ["WRITTEN", "Use", "changed_files", "inputs_among", "read_logs", "stamp_of", "trust"]

WRITTEN = "written"
"""Stands for the digest of a file that the function itself writes."""
LARGE = 50e6
"""Bytes from which a file is not read again while its stamp stays the same."""
PREFIX = "<environment>/"

_digests: dict[str, str] = {}
"""By stamp."""


class Use(NamedTuple):
    """One file, as a function found it."""

    names: list[str]
    """Where it may be, once the project has moved: relative to the config's folder, or absolute."""
    digest: str
    """Of its contents; empty if there was no such file."""
    stamp: str

    @classmethod
    def of(cls, path: Path, folder: Path, *, written: bool = False) -> "Use":
        """The file at ``path`` as it is now, for a config in ``folder``."""
        whole = Path(os.path.normpath(path.absolute()))
        if whole.is_relative_to(sys.prefix) and not folder.is_relative_to(sys.prefix):
            names = [PREFIX + str(whole.relative_to(sys.prefix))]
        elif path.is_absolute():
            # It may have been spelled out, or made from the place of the model's file.
            names = [os.path.relpath(path.parent.resolve() / path.name, folder), str(path)]
        else:
            names = [str(path if Path.cwd() == folder else path.absolute())]
        return cls(names, WRITTEN, "") if written else cls(names, _digest(path), stamp_of(path))

    def paths(self, folder: Path) -> list[Path]:
        return [folder / name.replace(PREFIX, f"{sys.prefix}/") for name in self.names]


def stamp_of(path: Path) -> str:
    """Facts about a file that any edit changes, unless it follows another at once."""
    with suppress(OSError, ValueError):
        facts = path.stat()
        if stat.S_ISREG(facts.st_mode):
            return f"{facts.st_size} {facts.st_ino} {facts.st_mtime_ns} {facts.st_ctime_ns}"
    return ""


def trust(uses: Iterable[Use]) -> None:
    """Spare this process the reading of large files that have not been touched since."""
    _digests.update({use.stamp: use.digest for use in uses if use.stamp and use.digest})


def inputs_among(uses: Iterable[Use], others: Iterable[Use], folder: Path) -> list[Use]:
    """Those of ``uses`` whose files the function is not known to write, here or in ``others``."""
    uses = list(uses)
    writes = (use for use in (*uses, *others) if use.digest == WRITTEN)
    written = {os.path.normpath(path) for use in writes for path in use.paths(folder)}
    return [use for use in uses if written.isdisjoint(map(os.path.normpath, use.paths(folder)))]


def changed_files(uses: Iterable[Use], folder: Path) -> list[Use]:
    """Those that differ now. Where a file may be in two places, both count."""
    distinct = {(*use.names, use.digest): use for use in uses if use.digest != WRITTEN}
    return [
        use
        for use in distinct.values()
        if {_digest(path) for path in set(use.paths(folder))} - {""} != {use.digest} - {""}
    ]


def read_logs(folder: Path) -> list[Use]:
    """The uses that jobs have noted in a version's folder, one a line."""
    uses = []
    for log in sorted(folder.glob("*.uses")):
        for line in log.read_bytes().splitlines():
            with suppress(ValueError, TypeError):  # a line that is still being written
                uses.append(Use(*json.loads(line)))
    return uses


def _digest(path: Path) -> str:
    if not (stamp := stamp_of(path)):
        return ""
    if int(stamp.split()[0]) < LARGE or stamp not in _digests:
        try:
            with path.open("rb") as file:
                _digests[stamp] = hashlib.file_digest(file, "sha256").hexdigest()[:20]
        except OSError:
            return ""
    return _digests[stamp]
