"""The one reader of tables of numbers, as programs write them and people save them."""

import csv
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fieldshift.errors import InputError

__all__ = ["TextTable", "read_table", "read_text"]

COMMENT_MARKS = ("#", "%", "!", "//")
# Fortran writes 1.5D-04, and drops the letter when the exponent has three digits.
FORTRAN = re.compile(r"(?<=[\d.])(?:[dD](?=[+-]?\d+$)|(?=[+-]\d{3}$))")
SPREADSHEET_ERROR = re.compile(r"#(N/A|(DIV/0|NULL|NUM|REF|VALUE)!|NAME\?)")
GROUPED_DIGITS = re.compile(r"[+-]?\d[\d\s.,']*")
THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+")


@dataclass(frozen=True)
class TextTable:
    """The numeric columns of a file, with its words kept apart."""

    path: Path
    numbers: np.ndarray
    """Rows by numeric columns, unchecked: NaN where a cell holds no number."""
    header: str = ""
    """The titles, the header row and every comment line, in the file's order."""
    names: tuple[str, ...] = ()
    """The header's name for each numeric column, or nothing if it doesn't name them all."""
    labels: tuple[tuple[str, ...], ...] = ()
    """The columns of text."""
    lines: Sequence[int] = ()
    """The line of the file that each row came from."""

    @property
    def values(self) -> np.ndarray:
        """Rows by numeric columns, all finite."""
        return self._finite(self.numbers)

    def column(self, key: int | str) -> np.ndarray:
        """One finite column, by name or by its place, from 0, among the numeric ones."""
        width = self.numbers.shape[1]
        if isinstance(key, str):
            if key not in self.names:
                known = ", ".join(self.names) or "none"
                raise InputError(f"{self.path}: no column is named {key!r} (names: {known})")
            key = self.names.index(key)
        if not -width <= key < width:
            raise InputError(f"{self.path}: needs {key + 1} columns of numbers, but has {width}")
        return self._finite(self.numbers[:, [key]])[:, 0]

    def place(self, row: int) -> str:
        """The file and line of a row, for messages."""
        where = f"line {self.lines[row]}" if self.lines else f"row {row + 1}"
        return f"{self.path}, {where}"

    def _finite(self, numbers: np.ndarray) -> np.ndarray:
        bad = np.flatnonzero(~np.isfinite(numbers).all(axis=1))
        if bad.size:
            raise InputError(f"{self.place(bad[0])}: a value is NaN, infinite, empty or no number")
        return numbers


def read_text(path: Path) -> str:
    """A file's text. Bytes that are not UTF-8 are replaced, so they are harmless in comments."""
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def read_table(path: Path | str, *, ragged: bool = False) -> TextTable:
    """Read a text table, or a ``.npy`` file of one or two dimensions. A vector is one column.

    Rows of unequal length are an error unless ``ragged``, when all their numbers make one column.
    """
    path = Path(path)
    if path.suffix == ".npy":
        return _read_array(path)
    comments, lines, body = _split_comments(read_text(path))
    sample = next((row for row in reversed(body) if re.search(r"\d", row)), "")
    separator = _separator(sample)
    start = next((i for i, row in enumerate(body) if not _is_title(row, separator, sample)), None)
    if start is None:
        raise InputError(f"{path}: holds no numbers, as plain text in UTF-8")
    titles = comments | dict(zip(lines[:start], body[:start], strict=True))
    heading = body[start - 1] if start else titles.get(lines[0] - 1, "")
    lines, body = lines[start:], body[start:]
    header = "\n".join(titles[line] for line in sorted(titles))

    numbers, rows = _plain_numbers(body, separator), []
    if numbers is None:
        rows = [_cells(row, separator) for row in body]
        if ragged and len({len(row) for row in rows}) > 1:
            lines = [line for line, row in zip(lines, rows, strict=True) for cell in row if cell]
            cells, heading = [cell for row in rows for cell in row if cell], ""
            numbers = _plain_numbers(cells, ";")
            rows = [[cell] for cell in cells] if numbers is None else []
    if numbers is None:
        numbers, numeric = _parse(rows, path, lines)
    else:
        numeric = np.ones(numbers.shape[1], bool)
    if separator == "," and all(re.fullmatch(r"[+-]?\d+,\d+", row) for row in body):
        _refuse_decimal_commas("\n".join(body), path)

    names = _names(heading, separator, len(numeric))
    texts = [j for j in np.flatnonzero(~numeric) if any(row[j] for row in rows)]
    if names and not names[0]:
        numeric[0] = False  # pandas and R save the row numbers under an empty name
    return TextTable(
        path=path,
        numbers=numbers if numeric.all() else numbers[:, numeric],
        header=header,
        names=tuple(name for name, keep in zip(names, numeric, strict=False) if keep),
        labels=tuple(tuple(row[j] for row in rows) for j in texts),
        lines=lines,
    )


def _read_array(path: Path) -> TextTable:
    try:
        array = np.load(path).astype(float, casting="same_kind")
    except (OSError, ValueError, TypeError, EOFError) as error:
        raise InputError(f"{path}: not a NumPy array of real numbers ({error})") from None
    if array.ndim > 2 or not array.size:
        raise InputError(f"{path}: needs a vector or a matrix, but has the shape {array.shape}")
    return TextTable(path, array if array.ndim == 2 else array.reshape(-1, 1))


def _split_comments(text: str) -> tuple[dict[int, str], list[int], list[str]]:
    """The comment lines by number, then the numbers and the contents of the other lines."""
    comments, lines, body = {}, [], []
    text = SPREADSHEET_ERROR.sub("nan", text).replace("\N{MINUS SIGN}", "-")
    for line, row in enumerate(text.split("\n"), 1):
        if row.lstrip(' \t"').startswith(COMMENT_MARKS):
            comments[line] = row.strip()
        elif (row := row.partition("#")[0]).strip(' \t,;"\N{NO-BREAK SPACE}'):
            lines.append(line)
            body.append(row)
    return comments, lines, body


def _separator(row: str) -> str | None:
    """What parts the cells of a row of data; None for blanks."""
    if ";" in row:
        return ";"
    # In "0,1 448,0" the blank parts the numbers, and the commas are decimal marks.
    if "," in row and not any(_several_numbers(cell) for cell in _cells(row, ",")):
        return ","
    # Tabs are blanks like any other, unless there are labels, which may have blanks in them.
    return "\t" if "\t" in row and any(_number(word) is None for word in row.split()) else None


def _several_numbers(cell: str) -> bool:
    return sum(_number(word) is not None for word in cell.split()) > 1


def _cells(row: str, separator: str | None) -> list[str]:
    if separator is None:
        return [cell.strip("\"'") for cell in row.split()]
    cells = next(csv.reader([row], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _number(cell: str) -> float | None:
    if "_" not in cell:  # Python would read the label 1_2 as twelve
        with suppress(ValueError):
            return float(cell)
        with suppress(ValueError):
            return float(FORTRAN.sub("e", cell.replace(",", ".")))
    return None


def _is_title(row: str, separator: str | None, sample: str) -> bool:
    """Whether a line above the data is words, as opposed to a damaged row of data."""
    cells = _cells(row, separator)
    found = [_number(cell) is not None for cell in cells]
    counts_columns = cells == ["", *map(str, range(len(cells) - 1))]
    # A sentence may hold a number, but not where the rows of data have their first.
    data = [_number(cell) is not None for cell in _cells(sample, separator)]
    first = data.index(True) if any(data) else 0
    sentence = len(found) != len(data) and not any(found[: first + 1])
    return not any(found) or counts_columns or sentence


def _plain_numbers(body: list[str], separator: str | None) -> np.ndarray | None:
    """Most files hold nothing else, and NumPy reads those twenty times faster."""
    with suppress(ValueError):
        return np.loadtxt(body, delimiter=separator, comments=None, ndmin=2)
    return None


def _parse(rows: list[list[str]], path: Path, lines: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """Every cell as a number or NaN, and which columns are mostly numbers."""
    width = len(rows[0])
    for line, row in zip(lines, rows, strict=True):
        if len(row) != width:
            raise InputError(
                f"{path}, line {line}: has {len(row)} values, but line {lines[0]} has {width}"
            )
    parsed = [[_number(cell) for cell in row] for row in rows]
    found = np.array([[value is not None for value in row] for row in parsed])
    for i, j in np.argwhere(~found):  # 1 234,5 is a damaged number, and not a label to pass over
        found[i, j] = bool(GROUPED_DIGITS.fullmatch(rows[i][j]))
    numeric = found.any(axis=0) & (2 * found.sum(axis=0) >= (np.array(rows) != "").sum(axis=0))
    cells = [
        (line, cell)
        for line, row in zip(lines, rows, strict=True)
        for cell in row
        if "," in cell and _number(cell.replace(",", "")) is not None
    ]
    doubtful = [(line, cell) for line, cell in cells if THOUSANDS.fullmatch(cell.partition(".")[0])]
    if doubtful and (len(doubtful) == len(cells) or any("." in cell for _, cell in doubtful)):
        line, cell = doubtful[0]
        raise InputError(
            f"{path}, line {line}: the comma in {cell} may mark decimals or thousands; "
            "save the numbers with decimal points and no thousands separators"
        )
    return np.array(parsed, dtype=float), numeric


def _refuse_decimal_commas(text: str, path: Path) -> None:
    """Rows such as ``0,05`` look like two columns of integers, but no integer is written 05."""
    if found := re.search(r"^(.*,0\d+|-0,\d+)$", text, re.MULTILINE):
        raise InputError(
            f"{path}: {found[0]} may be one number or two; save the numbers with decimal points"
        )


def _names(heading: str, separator: str | None, width: int) -> list[str]:
    """The column names in a header row or a comment, if it has one for each column."""
    heading = heading.lstrip("".join(COMMENT_MARKS) + " ")
    if separator and separator in heading:
        names = _cells(heading, separator)
    else:
        # "k [h/Mpc]", "2:P (Mpc/h)^3" and "[value at z]" each name one column.
        bracket = r"(?:\[[^\]]*\]|\([^)]*\))\S*"
        names = re.findall(rf"\[[^\]]*\]|[^\s(\[]+(?:\s?{bracket})*", heading)
    return [name.strip("\"'") for name in names] if len(names) == width else []
