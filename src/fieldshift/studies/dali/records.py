"""Lists of rows inside a job's record, which can hold only named arrays."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fieldshift.campaign.job import Record

__all__ = ["label", "pack", "unpack"]


def pack(**tables: Sequence[Mapping[str, Any]]) -> dict[str, np.ndarray]:
    """The column ``c`` of the table ``t`` becomes the array ``t.c``."""
    return {
        f"{name}.{column}": np.array([row[column] for row in rows])
        for name, rows in tables.items()
        for column in (rows[0] if rows else ())
    }


def unpack(record: Record, name: str) -> list[dict[str, Any]]:
    prefix = f"{name}."
    columns = {
        key.removeprefix(prefix): values.tolist() if values.ndim == 1 else list(values)
        for key, values in record.items()
        if key.startswith(prefix)
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def label(task: str, *subjects: str | float) -> str:
    """A job's label, which no two sets of a user's names share."""
    return " ".join([task, *map(repr, subjects)])
