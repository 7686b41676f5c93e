"""The one reader of tables of numbers, as programs write them and people save them."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from itertools import compress, islice, takewhile
from pathlib import Path

import numpy as np

from fieldshift.campaign.cells import (
    is_name,
    is_title,
    layout_of,
    name_lists,
    number,
)
from fieldshift.campaign.rows import (
    counted_square,
    first_rows,
    lines_of,
    numbers_of,
    open_text,
    rows_of,
)
from fieldshift.errors import InputError

__all__ = ["TextTable", "read_table", "read_text"]

UNNAMED = ("", "Unnamed: 0")


@dataclass(frozen=True)
class TextTable:
    """The numeric columns of a file, and the words above them."""

    path: Path
    numbers: np.ndarray
    """Rows by numeric columns, unchecked: NaN where a cell holds no number."""
    titles: tuple[str, ...] = ()
    """The lines above the first row, without their comment marks."""
    headings: tuple[tuple[str, ...], ...] = ()
    """The numeric columns' names in each title that has one for every column, from the last up."""
    has_header_row: bool = False
    """Whether one of ``headings`` is a row of the table, as opposed to a comment."""
    first_line: int = 0

    @property
    def values(self) -> np.ndarray:
        """Rows by numeric columns, all finite."""
        return self._finite(self.numbers)

    @property
    def columns(self) -> str:
        """What to choose among, for messages."""
        if self.headings:
            return ", ".join(self.headings[0])
        places = f"0 to {self.numbers.shape[1] - 1}"
        return f"{places}, as no line has one name for each" if self.titles else places

    def index(self, key: int | str) -> int:
        """The place among the numeric columns, from 0, of a name or a place."""
        if isinstance(key, str):
            named = [pair for names in self.headings for pair in enumerate(names)]
            exact = {i for i, name in named if name == key}
            found = exact or {i for i, name in named if _folded(name) == _folded(key)}
        else:
            found = {key} & set(range(self.numbers.shape[1]))
        if len(found) != 1:
            many = "more than one" if found else "no"
            raise InputError(f"{self.path}: has {many} column {key!r}; choose from {self.columns}")
        return found.pop()

    def column(self, key: int | str) -> np.ndarray:
        """One finite column, by its name or its place."""
        return self._finite(self.numbers[:, [self.index(key)]])[:, 0]

    def place(self, row: int) -> str:
        """The file and line of a row, for messages."""
        if not self.first_line:
            return f"{self.path}, row {row + 1}"
        return (
            f"{self.path}, line {next(islice(rows_of(self.path, self.first_line), row, None))[0]}"
        )

    def _finite(self, numbers: np.ndarray) -> np.ndarray:
        if not (finite := np.isfinite(numbers).all(axis=1)).all():
            raise InputError(
                f"{self.place(int(finite.argmin()))}: a value is NaN, infinite, empty or no "
                "number; correct it, or begin the line with # if it holds no data"
            )
        return numbers


def read_text(path: Path) -> str:
    """A file's text."""
    with open_text(path) as file:
        return file.read()


def read_table(path: Path | str, *, counted: bool = False) -> TextTable:
    """Read a text table, or a ``.npy`` file of one or two dimensions. A vector is one column.

    With ``counted``, a line that holds only N may be followed by N² values in rows of any length.
    They come back as a square table.
    """
    path = Path(path)
    if path.suffix == ".npy":
        return _read_array(path)
    try:
        return _read_text_table(path, counted)
    except csv.Error as error:
        raise InputError(f"{path}: is not a table in plain text ({error})") from None


def _folded(name: str) -> str:
    return name.lower().replace(" ", "_")


def _read_array(path: Path) -> TextTable:
    try:
        values = np.load(path).astype(float, casting="same_kind", copy=False)
    except (OSError, ValueError, TypeError, EOFError, AttributeError) as error:
        raise InputError(f"{path}: not a NumPy array of real numbers ({error})") from None
    if values.ndim > 2 or not values.size:
        raise InputError(f"{path}: needs a vector or a matrix, but has the shape {values.shape}")
    return TextTable(path, values if values.ndim == 2 else values.reshape(-1, 1))


def _read_text_table(path: Path, counted: bool) -> TextTable:
    head = first_rows(path)
    layouts = Counter(filter(None, (layout_of(row) for _, row in head[:-6:-1])))
    if not layouts:
        raise InputError(f"{path}: holds no numbers; save it as plain text in UTF-8")
    layout = layouts.most_common()[0][0]
    start, top = next((line for line in head if not is_title(line[1], layout)), head[-1])
    # No whole number is written 05, so that is not two columns; but 1,5 may be.
    if doubtful := [row for _, row in head if re.fullmatch(r"\s*([+-]?\d+,0|-0,)\d+", row)]:
        raise InputError(f"{path}: {doubtful[0]} may be one number or two; use decimal points")
    titles = {line: text for line, text, _ in takewhile(lambda at: at[0] < start, lines_of(path))}
    if (
        counted
        and max(each.width for each in layouts) > 1
        and re.fullmatch(r"\s*[1-9]\d{0,5}[\s,;]*", top)
    ):
        return TextTable(
            path, counted_square(path, start, layout.separator), tuple(titles.values())
        )

    numbers, numeric = numbers_of(path, start, layout.separator)
    found = {line: _names(titles[line], numbers, numeric) for line in reversed(titles)}
    header_rows = [names for line, _ in head if (names := found.get(line))]
    if any(names[0] in UNNAMED for names in header_rows):
        numeric[0] = False  # pandas and R save the row numbers under an empty name
    if not numeric.any():
        raise InputError(f"{path}: holds no column of numbers")
    return TextTable(
        path=path,
        numbers=numbers if numeric.all() else numbers[:, numeric],
        titles=tuple(title.strip(' \t,;"') for title in titles.values()),
        headings=tuple(tuple(compress(names, numeric)) for names in found.values() if names),
        has_header_row=bool(header_rows),
        first_line=start,
    )


def _names(title: str, numbers: np.ndarray, numeric: np.ndarray) -> list[str]:
    """The name of each column, if the title has one for each."""
    for names in name_lists(title):
        while names and not names[-1]:
            names.pop()
        if not names or len(names) > len(numeric) or numeric[len(names) :].any():
            continue
        if names[0] in UNNAMED and not (numeric[0] and np.modf(numbers[:, 0])[0].any()):
            return names
        if all(name and number(name) is None for name in names) and any(map(is_name, names)):
            return names
    return []
