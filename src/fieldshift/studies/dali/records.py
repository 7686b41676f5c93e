"""Rows, and the records of several tasks, inside a job's record, which holds only named arrays."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fieldshift.campaign.job import Record

__all__ = ["by_task", "joined", "label", "pack", "unpack"]


def pack(**tables: Sequence[Mapping[str, Any]]) -> dict[str, np.ndarray]:
    """The column ``c`` of the table ``t`` becomes the array ``t.c``."""
    return {
        f"{name}.{column}": np.array([row[column] for row in rows])
        for name, rows in tables.items()
        for column in (rows[0] if rows else ())
    }


def unpack(record: Record, name: str) -> list[dict[str, Any]]:
    """The rows of a table that ``pack`` stored."""
    columns = {
        key: values.tolist() if values.ndim == 1 else list(values)
        for key, values in _under(record, f"{name}.").items()
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def joined(records: Mapping[str, Record]) -> Record:
    """One job's record, from those of its tasks by label."""
    arrays = {f"{i}:{key}": x for i, own in enumerate(records.values()) for key, x in own.items()}
    return arrays | {"tasks": np.array(list(records))}


def by_task(records: Mapping[str, Record]) -> dict[str, Record]:
    """The records of the tasks by label, however they were shared among the jobs."""
    found = {name: record for name, record in records.items() if "tasks" not in record}
    for record in records.values():
        found |= {str(n): _under(record, f"{i}:") for i, n in enumerate(record.get("tasks", ()))}
    return found


def label(task: str, *subjects: str | float) -> str:
    """A task's label, which no two sets of a user's names share."""
    return " ".join([task, *map(repr, subjects)])


def _under(record: Record, prefix: str) -> Record:
    return {key.removeprefix(prefix): record[key] for key in record if key.startswith(prefix)}
