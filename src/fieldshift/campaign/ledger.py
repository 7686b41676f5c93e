"""Which files of a folder fieldshift wrote, and from what. It replaces or removes no others."""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from fieldshift.errors import InputError
from fieldshift.files import write_whole

__all__ = ["LEDGER", "Ledger"]

LEDGER = ".fieldshift-files"
OUTDATED = ".outdated"


class Entry(NamedTuple):
    stage: str
    """``tables``, ``figures`` or ``report``."""
    stamp: str
    """A hash of all that decides the numbers."""
    details: str
    """A hash of what else the files were made from."""
    files: dict[str, str]
    """The hash of each."""


class Ledger:
    """A line of JSON for each set of files, added before they are, so no kill orphans one."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.entries: list[Entry] = []
        with suppress(FileNotFoundError, NotADirectoryError):
            for line in (folder / LEDGER).read_bytes().splitlines():
                with suppress(ValueError, TypeError):  # cut short by a kill
                    self.entries.append(Entry(*json.loads(line)))

    def latest(self, stage: str) -> Entry:
        made = [entry for entry in self.entries if entry.stage == stage]
        return made[-1] if made else Entry(stage, "", "", {})

    def is_current(self, stage: str, stamp: str, details: str) -> bool:
        """Whether a stage's files were made from this, and are all as they were written."""
        entry = self.latest(stage)
        return (entry.stamp, entry.details) == (stamp, details) and all(
            _digest_of(self.folder / name) == digest for name, digest in entry.files.items()
        )

    def adopt(self, stage: str, names: Iterable[str]) -> None:
        """Count files as written by a stage, from inputs that are not known."""
        found = {name: digest for name in names if (digest := _digest_of(self.folder / name))}
        if found:
            self.entries.append(Entry(stage, "", "adopted", found))

    def require_free(self, names: Iterable[str]) -> None:
        """Refuse if writing these files would destroy anything that fieldshift did not write."""
        for name in names:
            path = self.folder / name
            blocker = next((p for p in path.parents if p.exists() and not p.is_dir()), None)
            if blocker or (os.path.lexists(path) and not self._owns(name)):
                known = any(name in entry.files for entry in self.entries)
                why = "was changed after fieldshift wrote it" if known else "is not fieldshift's"
                raise InputError(
                    f"{blocker or path} {why}, and is in the way of a result. Move it, or choose "
                    "another `results` folder."
                )

    def set_aside(self, stage: str) -> None:
        """Rename a stage's files to ``*.outdated``, where they stay until they are replaced."""
        for entry in [each for each in self.entries if each.details == "adopted"]:
            self._append(entry._replace(details=""))
            self.entries.remove(entry)
        for name in self._names(stage):
            if self._owns(name):
                self.require_free([name + OUTDATED])
                with suppress(FileNotFoundError):  # another job was quicker
                    (self.folder / name).replace(self.folder / (name + OUTDATED))

    def publish(self, stage: str, stamp: str, details: str, files: Mapping[str, bytes]) -> None:
        """Write a stage's files, each whole, and then remove those that they replace."""
        self.require_free(files)
        earlier = self._names(stage)
        if self.latest(stage).stamp != stamp:
            self.set_aside(stage)
        digests = {name: _digest(content) for name, content in files.items()}
        self._append(Entry(stage, stamp, details, digests))
        for name, content in files.items():
            write_whole(self.folder / name, content)
        for name in [*(earlier - files.keys()), *(name + OUTDATED for name in earlier)]:
            if self._owns(name):
                (self.folder / name).unlink(missing_ok=True)

    def _names(self, stage: str) -> set[str]:
        return {name for entry in self.entries if entry.stage == stage for name in entry.files}

    def _owns(self, name: str) -> bool:
        digest, name = _digest_of(self.folder / name), name.removesuffix(OUTDATED)
        return bool(digest) and any(entry.files.get(name) == digest for entry in self.entries)

    def _append(self, entry: Entry) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        with (self.folder / LEDGER).open("a") as file:
            file.write("\n" + json.dumps(entry))
            file.flush()
            os.fsync(file.fileno())
        self.entries.append(entry)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:20]


def _digest_of(path: Path) -> str | None:
    try:
        return _digest(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return None
