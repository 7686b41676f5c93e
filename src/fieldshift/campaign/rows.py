"""The lines of a text table, read one at a time so that only their numbers take memory."""

import re
from array import array
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TextIO

import numpy as np

from fieldshift.campaign.cells import is_label, number, split
from fieldshift.errors import InputError

__all__ = ["counted_square", "first_rows", "lines_of", "numbers_of", "open_text", "rows_of"]

COMMENT = re.compile(r'[ \t"]*(#|%|!|//)+')
SPREADSHEET_ERROR = re.compile(r"#(N/A|(DIV/0|NULL|NUM|REF|VALUE)!|NAME\?)")
# Numbers in which each mark could separate thousands.
THOUSANDS = {
    ",": re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}


class _DecimalMarks:
    """Only the rest of a file can tell whether 1,234 and 1.234 are near one or near a thousand."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._decimal: set[str] = set()
        self._doubtful: dict[str, str] = {}

    def see(self, line: int, cell: str, value: float | None) -> None:
        for mark, thousands in THOUSANDS.items():
            if mark in cell and thousands.fullmatch(cell):
                name = "comma" if mark == "," else "point"
                self._doubtful.setdefault(mark, f"line {line}: the {name} in {cell}")
            elif mark in cell and value is not None:
                self._decimal.add(mark)

    def require_clear(self) -> None:
        for mark, where in self._doubtful.items():
            if (self._decimal or {"."}) != {mark}:
                raise InputError(
                    f"{self._path}, {where} may mark decimals or thousands; "
                    "save the numbers with decimal points and no thousands separators"
                )


def open_text(path: Path) -> TextIO:
    """Bytes that are not UTF-8 are replaced, so they are harmless in comments."""
    try:
        return path.open(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def lines_of(path: Path) -> Iterator[tuple[int, str, bool]]:
    """The number and the text of each line that is not empty, and whether it is a comment."""
    with open_text(path) as file:
        for line, text in enumerate(file, 1):
            text = SPREADSHEET_ERROR.sub("nan", text.replace("\N{NO-BREAK SPACE}", " "))
            mark = COMMENT.match(text)
            text = text[mark.end() :].lstrip() if mark else text.partition("#")[0]
            if text.strip(' \t\n,;|"'):
                yield line, text.rstrip("\n"), bool(mark)


def rows_of(path: Path, start: int = 1) -> Iterator[tuple[int, str]]:
    """The same, without comments, from line ``start`` on."""
    return ((line, row) for line, row, comment in lines_of(path) if line >= start and not comment)


def first_rows(path: Path) -> list[tuple[int, str]]:
    """Enough rows to be past the titles."""
    head, size = [], 0
    for line in rows_of(path):
        head.append(line)
        size += len(line[1])
        if size > 20_000 and len(head) > 5:
            break
    return head


def numbers_of(path: Path, start: int, separator: str | None) -> tuple[np.ndarray, np.ndarray]:
    """Every cell from line ``start`` on, as a number or NaN, and which columns are numeric."""
    # Most files hold nothing else, and NumPy reads those several times faster.
    with suppress(ValueError), open_text(path) as file:
        values = np.loadtxt(file, delimiter=separator, comments=None, skiprows=start - 1, ndmin=2)
        return values, np.ones(values.shape[1], bool)
    return _parse(path, start, separator)


def _parse(path: Path, start: int, separator: str | None) -> tuple[np.ndarray, np.ndarray]:
    """Cell by cell. A column is numeric unless most of it is text."""
    width = len(split(next(rows_of(path, start))[1], separator))
    values, filled, labels = array("d"), [0] * width, [0] * width
    marks = _DecimalMarks(path)
    for line, row in rows_of(path, start):
        if len(cells := split(row, separator)) != width:
            raise InputError(
                f"{path}, line {line}: has {len(cells)} values, but line {start} has {width}; "
                "correct it, or begin a line with # if it holds no data"
            )
        for column, cell in enumerate(cells):
            value = number(cell)
            values.append(np.nan if value is None else value)
            filled[column] += bool(cell)
            labels[column] += value is None and is_label(cell)
            marks.see(line, cell, value)
    if cells[0].lower() in ("total", "sum"):
        raise InputError(f"{path}, line {line}: may be a sum and not data; delete or relabel it")
    marks.require_clear()
    numeric = np.array([0 < all_ >= 2 * text for all_, text in zip(filled, labels, strict=True)])
    return np.frombuffer(values).reshape(-1, width), numeric


def counted_square(path: Path, start: int, separator: str | None) -> np.ndarray:
    """The N² values that follow N."""
    values, marks = array("d"), _DecimalMarks(path)
    for line, row in rows_of(path, start):
        for cell in filter(None, split(row, separator)):
            if (value := number(cell)) is None:
                raise InputError(f"{path}, line {line}: {cell!r:.40} is no plain number")
            values.append(value)
            marks.see(line, cell, value)
    marks.require_clear()
    if (size := int(values[0])) ** 2 != len(values) - 1:
        raise InputError(f"{path}: N = {size} is followed by {len(values) - 1} values, not N²")
    return np.frombuffer(values)[1:].reshape(size, size)
