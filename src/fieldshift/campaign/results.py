"""A study's folder: its tables, and the manifest that says what they were made from."""

import json
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fieldshift.files import PARTIAL, write_whole

if TYPE_CHECKING:
    import pandas as pd

    from fieldshift.campaign.job import Record
    from fieldshift.campaign.study import Study

__all__ = [
    "MANIFEST",
    "PAGE",
    "aggregate",
    "clear",
    "is_current",
    "page_is_current",
    "read_manifest",
    "to_csv",
]

MANIFEST = "manifest.json"
PAGE = "report.html"


def aggregate(
    study: "Study", records: Mapping[str, "Record"], folder: Path
) -> tuple[dict[str, "pd.DataFrame"], list[Path]]:
    """Write a study's tables and exports. Returns the tables, and the files written."""
    tables = study.tables(records)
    written = []
    for name, frame in tables.items():
        written.append(folder / f"{name}.csv")
        write_whole(written[-1], to_csv(frame))
    with _staging(folder) as staging:
        study.export(records, staging)
        for path in sorted(path for path in staging.rglob("*") if path.is_file()):
            written.append(folder / path.relative_to(staging))
            written[-1].parent.mkdir(parents=True, exist_ok=True)
            path.replace(written[-1])
    return tables, written


def to_csv(frame: "pd.DataFrame") -> str:
    """Full precision, with a quote mark before any text that a spreadsheet would calculate."""

    def as_text(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+@-].", cell) else cell

    frame = frame.copy()
    for column in frame.select_dtypes(exclude=["number", "bool"]):
        frame[column] = frame[column].map(as_text, na_action="ignore")
    return frame.rename(columns=as_text).to_csv(index=False, lineterminator="\n")


def read_manifest(folder: Path) -> dict[str, Any]:
    """What the last finished run wrote about a study; empty if there is none."""
    try:
        return json.loads((folder / MANIFEST).read_bytes())
    except (OSError, ValueError):
        return {}


def is_current(folder: Path, stamp: str) -> bool:
    """Whether a study's tables and figures all exist, and came from the inputs with this stamp."""
    manifest = read_manifest(folder)
    return manifest.get("stamp") == stamp and all((folder / f).exists() for f in manifest["files"])


def page_is_current(folder: Path, stamp: str) -> bool:
    """Whether the page exists, and has this stamp in its head."""
    try:
        with (folder / PAGE).open("rb") as page:
            return stamp.encode() in page.read(500)
    except OSError:
        return False


def clear(folder: Path) -> None:
    """Remove a study's outdated tables and what kills left unfinished. Its batches stay."""
    for name in [*read_manifest(folder).get("files", []), MANIFEST]:
        if ".." not in Path(name).parts and not Path(name).is_absolute():
            (folder / name).unlink(missing_ok=True)
    for path in [*folder.glob(f"{PARTIAL}*"), *folder.glob(f"*/{PARTIAL}*")]:
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


@contextmanager
def _staging(folder: Path) -> Iterator[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=PARTIAL, dir=folder) as name:
        yield Path(name)
