"""A table's cells as text."""

import re
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from fieldshift.report.content import Table

__all__ = ["Cells", "flat", "to_cells"]

ERROR = re.compile(r"(.* )?error|error of .*")


@dataclass(frozen=True)
class Cells:
    """A table as it is shown."""

    columns: list[str]
    numeric: list[bool]
    rows: list[list[str]]


def flat(frame: pd.DataFrame) -> pd.DataFrame:
    """A frame with one header row, and with any labels of its rows as columns."""
    if any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index):
        frame = frame.reset_index(allow_duplicates=True, names=[n or "" for n in frame.index.names])
    names = [" ".join(map(str, c)).strip() if isinstance(c, tuple) else str(c) for c in frame]
    return frame.set_axis(names, axis="columns")


def to_cells(table: Table) -> Cells:
    frame = flat(table.frame)
    columns = [_column(frame.iloc[:, i].tolist(), table.digits) for i in range(frame.shape[1])]
    for i, name in enumerate(frame.columns):
        pair = frame.iloc[:, i - 1 : i + 1]
        if i and ERROR.fullmatch(name) and all(map(pd.api.types.is_float_dtype, pair.dtypes)):
            for row, (value, error) in enumerate(pair.itertuples(index=False)):
                if 0 < error < np.inf:
                    columns[i][row] = _significant(error, 2)
                    columns[i - 1][row] = (
                        _to_error(value, error, table.digits) or columns[i - 1][row]
                    )
    return Cells(
        columns=list(frame.columns),
        numeric=[all(re.match(r"[-+<>]?\s?\d|$", cell) for cell in column) for column in columns],
        rows=[list(row) for row in zip(*columns, strict=True)],
    )


def _column(values: list[Any], digits: int) -> list[str]:
    """Settings such as 0.2 keep their few digits; measurements keep their trailing zeros."""
    floats = [v for v in values if isinstance(v, float) and np.isfinite(v)]
    exact = all(float(f"{value:.{digits}g}") == value for value in floats)
    # Values that were rounded to some decimal place are all shown to it: 1.700 under 0.132.
    places = [
        len(np.format_float_positional(value, trim="-").partition(".")[2]) for value in floats
    ]
    decimals = max(places, default=0)
    rounded = exact and 0 < decimals <= 6 and 2 * places.count(decimals) > len(places)

    def text(value: Any) -> str:
        if isinstance(value, bool | np.bool_):
            return "yes" if value else "no"
        if value is None or value is pd.NA or value != value:
            return ""
        if isinstance(value, Integral) or not isinstance(value, Real):
            return str(value)
        if rounded:
            return f"{float(value) + 0.0:.{decimals}f}"
        return _significant(float(value), digits, zeros=not exact)

    return [text(value) for value in values]


def _to_error(value: float, error: float, digits: int) -> str:
    """The value to its error's second digit, if that is fewer than ``digits``."""
    place = int(f"{error:.1e}".partition("e")[2]) - 1
    if not np.isfinite(value) or not (rounded := round(value, -place)):
        return "0" if np.isfinite(value) else ""
    known = int(f"{rounded:e}".partition("e")[2]) - place + 1
    return _significant(rounded, known) if known <= digits else ""


def _significant(value: float, digits: int, *, zeros: bool = True) -> str:
    number = f"{value + 0.0:{'#' if zeros and value else ''}.{digits}g}"
    if 10**digits <= abs(float(number)) < 1e6:
        return f"{float(number):.0f}"
    return re.sub(r"\.?e\+?(-?)0*", r"e\1", number).removesuffix(".")
