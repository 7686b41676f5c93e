"""One line of a text table: how it is parted, and which of its cells are numbers or names."""

import csv
import re
from collections.abc import Iterator
from typing import NamedTuple

__all__ = ["is_label", "is_name", "is_title", "layout_of", "name_lists", "number", "split"]

# Fortran writes 1.5D-04, and drops the letter when the exponent has three digits.
FORTRAN = re.compile(r"(?<=[\d.])(?:[dD](?=[+-]?\d+$)|(?=[+-]\d{3}$))")
# A name begins with a letter, or as in 1:k and 100*theta. O.5 and N/A are damaged values.
NAME = re.compile(r"\W*(\d+[:*/-])?(?!.\d*[.,]\d|(n/?a|null|none)\W*$)[^\W\d]", re.IGNORECASE)
# Such as 1 234,5 and (0.5) and 5% and 0.5 mag.
DRESSED_NUMBER = re.compile(r"\W*(\d[\d\s.,']*([eE][+-]?\d+)?\W*|\d*\.\d+\D*)?")
ENCLOSED = r'\([^()]*\)|\[[^\[\]]*\]|\{[^{}]*\}|"[^"]*"'
# "k  [h/Mpc]", "2:P (Mpc/h)^3", "k h/Mpc" and "[value at z]" each name one column.
UNIT = rf"(?:\s+in\b)?\s*(?:{ENCLOSED})\S*|\s+(?:in\s+)?(?:h[-^{{}}\d]*\s+)?[-h1/^{{}}\d]*Mpc\S*"
WORD = re.compile(rf"\[[^\[\]]*\]|[^\s(\[]+(?:{UNIT})*")
# What follows the names in "k P, z = 0.5" and "k P at z=0.5".
REMARK = re.compile(r"([,;]|\sat)\s+\w+\s*=(?![^(\[]*[)\]])")


class Layout(NamedTuple):
    separator: str | None
    """None for blanks."""
    width: int
    first: int
    """The place of the first number."""


def number(cell: str) -> float | None:
    """The value of a cell, which may have a decimal comma, or None if it is no number."""
    if "_" in cell:  # Python would read the label 1_2 as twelve
        return None
    try:
        return float(cell)
    except ValueError:
        cell = FORTRAN.sub("e", cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    try:
        return float(cell)
    except ValueError:
        return None


def is_name(cell: str) -> bool:
    """Whether a cell could name a column."""
    return bool(NAME.match(cell)) and number(cell) is None


def is_label(cell: str) -> bool:
    """Whether a cell that is no number is text, as opposed to a number that can't be read."""
    return len(cell) > 100 or not DRESSED_NUMBER.fullmatch(cell)


def layout_of(row: str) -> Layout | None:
    """That of a row of data, or None if it holds no number."""
    cells = split(row, separator := _separator(row))
    first = next((i for i, cell in enumerate(cells) if number(cell) is not None), None)
    return None if first is None else Layout(separator, len(cells), first)


def is_title(row: str, layout: Layout) -> bool:
    """Whether a line above the data is words. If it may be a damaged row of data, it is not."""
    cells = split(row, layout.separator)
    counts_columns = [*filter(None, cells)] == [*map(str, range(layout.width - 1))]
    if (counts_columns and row[0] in ' \t,;"') or re.fullmatch(r"[-=_+|,;\s]{3,}", row):
        return True
    if len(cells) == layout.width:
        has_name = any(map(is_name, cells[layout.first :])) or not any(cells[1:] or cells)
        return has_name and all(number(cell) is None for cell in cells)
    if layout.width == 1 and re.fullmatch(r"\s*\w+\s+[+-]?\d*\.\d\S*\s*", row):
        return False  # such as "about 0.5"
    # A sentence may hold a number, but not where the rows of data have their first.
    leading = cells[: layout.first + 1]
    return any(map(is_name, cells)) and all(number(cell) is None for cell in leading)


def split(row: str, separator: str | None) -> list[str]:
    """The cells of a row, without their quotes."""
    if '"' not in row:
        return [cell.strip().strip("'") for cell in row.split(separator)]
    row = row if separator else " ".join(row.split())
    cells = next(csv.reader([row], delimiter=separator or " ", skipinitialspace=True))
    return [cell.strip() for cell in cells]


def name_lists(title: str) -> Iterator[list[str]]:
    """Each way to read a line as a list of names. It need not be parted as the data are."""
    title = re.sub(r"(?i)^columns?\s*:\s*", "", title)
    if remark := REMARK.search(title):
        yield from name_lists(title[: remark.start()])
    outside = re.sub(ENCLOSED, "", title)
    for mark in ";|\t,":
        if mark in outside:
            # The comma in P(k, z) parts nothing.
            cells = re.findall(rf"[{mark}]((?:{ENCLOSED}|[^{mark}])*)", mark + title)
            yield [cell.strip().strip("\"'") for cell in cells]
    if not re.search(r"[;|,]", outside):
        words = split(title, None) if '"' in title else WORD.findall(title)
        yield from (words, re.split(r"\s{2,}", title.strip()))
        if title.startswith(" "):
            yield ["", *words]


def _separator(row: str) -> str | None:
    for mark in ";|,":
        # In "0,1 448,0" the blank parts the numbers, and the commas are decimal marks.
        if mark in row and (mark != "," or max(map(_numbers_in, split(row, mark))) < 2):
            return mark
    # Tabs are blanks like any other, unless there are labels, which may have blanks in them.
    return "\t" if "\t" in row and _numbers_in(row) < len(row.split()) else None


def _numbers_in(text: str) -> int:
    return sum(number(word) is not None for word in text.split())
