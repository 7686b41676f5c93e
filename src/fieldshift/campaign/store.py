"""The HDF5 file of one batch: its record, and all that is needed to say where it came from."""

import errno
import io
import json
import platform
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import h5py
import numpy as np

from fieldshift.campaign.fingerprint import fingerprint
from fieldshift.campaign.job import Job, Record
from fieldshift.errors import InputError
from fieldshift.files import write_whole

__all__ = ["FORMAT", "Source", "checksums", "join", "read_facts", "read_record", "write_batch"]

FORMAT = 1
"""The version of the layout of everything under a results folder."""

Source = Sequence[tuple[Path, slice | None]]
"""Where a job's record is kept: files, with the rows to take from each if it is an ensemble."""

LIBRARIES = ("numpy", "scipy", "numba", "finufft", "mpi4py", "mpi4py_fft", "h5py", "emcee", "camb")
DAMAGE = (OSError, KeyError, ValueError, RuntimeError, TypeError, OverflowError)


def write_batch(path: Path, job: Job, record: Record, facts: Mapping[str, Any]) -> None:
    """Store a record, with its job's inputs, the versions in use, and ``facts`` about the run."""
    record = {name: np.asarray(values) for name, values in record.items()}
    # HDF5 can crash when a disk fills under it, so it writes to memory.
    content = io.BytesIO()
    with h5py.File(content, "w") as file:
        group = file.create_group("record", track_order=True)
        for name, values in record.items():
            group[quote(name, safe=" +")] = _storable(values)
        _write_inputs(file.create_group("inputs"), job.inputs)
        file.attrs.update(
            format_version=FORMAT,
            label=job.label,
            task=job.task,
            checksum=fingerprint(record),
            versions=json.dumps(_versions()),
            **facts,
        )
    write_whole(path, content.getvalue())


def read_facts(path: Path) -> dict[str, Any]:
    """The attributes of a batch's file; none if it is damaged, as when it is truncated."""
    facts = _read(path, lambda file: dict(file.attrs)) or {}
    return facts if {"draws", "checksum"} <= facts.keys() else {}


def read_record(path: Path) -> Record:
    """The record in a batch's file. A damaged file is set aside, so the next run redoes it."""

    def checked(file: h5py.File) -> Record | None:
        record = {unquote(name): _loaded(values) for name, values in file["record"].items()}
        return record if file.attrs["checksum"] == fingerprint(record) else None

    if (record := _read(path, checked)) is not None:
        return record
    path.replace(path.with_suffix(".damaged"))
    raise InputError(f"{path} is damaged. Run again to compute it afresh.")


def checksums(sources: Mapping[str, Source]) -> list[str]:
    return [read_facts(path)["checksum"] for source in sources.values() for path, _ in source]


def join(source: Source) -> Record:
    """One job's record, from all its batches."""
    parts = [(read_record(path), rows) for path, rows in source]
    first, rows = parts[0]
    if rows is None:
        return first
    return {name: np.concatenate([part[name][rows] for part, rows in parts]) for name in first}


def _read(path: Path, take: Callable[[h5py.File], Any]) -> Any:
    """``take(file)``, or None if the content is damaged. A failure to read it is no damage."""
    try:
        # Python opens the file, so that HDF5 minds no lock and no other handle on it.
        with path.open("rb") as content, h5py.File(content) as file:
            return take(file)
    except DAMAGE as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise InputError(f"Cannot read {path}: {error.strerror}. Try again.") from None
        return None


def _storable(values: np.ndarray) -> np.ndarray:
    return values.astype(h5py.string_dtype()) if values.dtype.kind in "OUT" else values


def _loaded(dataset: h5py.Dataset) -> np.ndarray:
    if h5py.check_string_dtype(dataset.dtype):
        return np.array(dataset.asstr()[()], dtype=str)
    return np.asarray(dataset[()])


def _write_inputs(group: h5py.Group, inputs: Mapping[str, Any]) -> None:
    def refer(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            name = f"array{len(group)}"
            group[name] = _storable(value)
            return {"dataset": name}
        if isinstance(value, np.generic):
            return value.item()
        return dict(value) if isinstance(value, Mapping) else str(value)

    group["json"] = json.dumps(inputs, default=refer)


def _versions() -> dict[str, str]:
    used = [sys.modules[name] for name in LIBRARIES if name in sys.modules]
    return {
        "fieldshift": metadata.version("fieldshift"),
        "python": platform.python_version(),
        **{module.__name__: str(module.__version__) for module in used},
    }
