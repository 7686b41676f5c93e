"""The files of a results folder besides its batches: what they are made from, and who owns them."""

import json
import re
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fieldshift.campaign import store
from fieldshift.campaign.fingerprint import fingerprint
from fieldshift.campaign.job import Record
from fieldshift.campaign.ledger import Ledger
from fieldshift.files import PARTIAL

if TYPE_CHECKING:
    import pandas as pd

    from fieldshift.campaign.study import Study

__all__ = ["MANIFEST", "OWN", "PAGE", "Product", "read_manifest", "table_files", "to_csv"]

MANIFEST = "manifest.json"
PAGE = "report.html"
OWN = ".fieldshift"
"""The folder, in the results, of the lock and of the jobs' logs and benchmarks."""
ABANDONED_SECONDS = 3600


@dataclass(frozen=True)
class Product:
    """The files of one stage: a study's ``tables``, its ``figures``, or the ``report``."""

    stage: str
    folder: Path
    names: Sequence[str]
    """Those of its files that are known in advance."""
    stamp: str
    """A hash of all that decides the numbers."""
    style: str = ""
    """A hash of all that decides only how they are shown."""

    def is_current(self, checksums: Sequence[str | Path]) -> bool:
        """Whether all of it is there, and was made from batches with these checksums, or files."""
        details = fingerprint(self.style, checksums)
        return Ledger(self.folder).is_current(self.stage, self.stamp, details)

    def require_room(self) -> None:
        """Refuse if anything that fieldshift did not write is in its way."""
        self._ledger(self.names).require_free(self.names)

    def set_aside_if_outdated(self) -> None:
        """Then no failure can leave results of other inputs to be taken for this run's."""
        ledger = self._ledger(self.names)
        if ledger.latest(self.stage).stamp != self.stamp:
            ledger.set_aside(self.stage)

    def publish(self, files: Mapping[str, bytes], checksums: Sequence[str | Path]) -> None:
        details = fingerprint(self.style, checksums)
        self._ledger(list(files)).publish(self.stage, self.stamp, details, files)
        for path in [*self.folder.glob(f"{PARTIAL}*"), *self.folder.glob(f"*/{PARTIAL}*")]:
            with suppress(OSError):  # what a kill left unfinished
                is_ours = re.fullmatch(f"{PARTIAL}[0-9a-f]{{16}}", path.name)
                if is_ours and path.stat().st_mtime < time.time() - ABANDONED_SECONDS:
                    path.unlink()

    def _ledger(self, names: Sequence[str]) -> Ledger:
        ledger = Ledger(self.folder)
        if not ledger.latest(self.stage).stamp:
            ledger.adopt(self.stage, self._written_without_ledger(names))
        return ledger

    def _written_without_ledger(self, names: Sequence[str]) -> list[str]:
        """The files of version 0.1.0, which kept a list only in the manifests of whole runs."""
        if self.stage == "report":
            with suppress(OSError), (self.folder / PAGE).open("rb") as page:
                return [PAGE] if b'<meta name="fieldshift-stamp"' in page.read(500) else []
            return []
        manifest = read_manifest(self.folder)
        if {"format_version", "stamp", "files", "data"} <= manifest.keys():
            inside = [n for n in manifest["files"] if not n.startswith("/") and ".." not in n]
            shown = [MANIFEST, *(name for name in inside if name not in manifest["data"])]
            return shown if self.stage == "figures" else [n for n in inside if n not in shown]
        batches = map(store.read_facts, self.folder.glob("batches/*.h5"))
        taken = [name for name in names if (self.folder / name).exists()]
        if self.stage == "tables" and taken and any(f and "rule" not in f for f in batches):
            return taken
        return []


def table_files(
    study: "Study", tables: Mapping[str, "pd.DataFrame"], records: Mapping[str, Record]
) -> dict[str, bytes]:
    """The contents of a study's CSV files and exports, by their paths in its folder."""
    if (names := study.table_names()) and set(names) != tables.keys():
        raise ValueError(f"table_names gives {names}, but the tables are {list(tables)}")
    files = {f"{name}.csv": to_csv(frame).encode() for name, frame in tables.items()}
    with tempfile.TemporaryDirectory() as scratch:
        study.export(records, Path(scratch))
        exported = sorted(path for path in Path(scratch).rglob("*") if path.is_file())
        return files | {str(path.relative_to(scratch)): path.read_bytes() for path in exported}


def to_csv(frame: "pd.DataFrame") -> str:
    """Full precision, with a quote mark before any text that a spreadsheet would calculate."""

    def as_text(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+@-].", cell) else cell

    frame = frame.copy()
    for column in frame.select_dtypes(exclude=["number", "bool"]):
        frame[column] = frame[column].map(as_text, na_action="ignore")
    return frame.rename(columns=as_text).to_csv(index=False, lineterminator="\n")


def read_manifest(folder: Path) -> dict[str, Any]:
    """A study's part of the page, from the last run that finished it; empty if there is none."""
    with suppress(OSError, ValueError):
        if isinstance(manifest := json.loads((folder / MANIFEST).read_bytes()), dict):
            return manifest
    return {}
