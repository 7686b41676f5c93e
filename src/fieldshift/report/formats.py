"""A table's cells as text, and that text as LaTeX."""

import re
import unicodedata
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from fieldshift.report.content import Table

__all__ = ["Cells", "flat", "to_cells", "to_latex"]

SUPERSCRIPTS = dict(zip("⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁽⁾ᵀ", "0123456789+-()T", strict=True))
SUBSCRIPTS = dict(zip("₀₁₂₃₄₅₆₇₈₉ᵢⱼ", "0123456789ij", strict=True))
MATHEMATICS = {
    **{sign: sign for sign in "<>|"},
    **{"−": "-", "±": r"\pm", "×": r"\times", "·": r"\cdot", "≈": r"\approx", "≠": r"\neq"},
    **{"≤": r"\leq", "≥": r"\geq", "→": r"\to", "∞": r"\infty", "∝": r"\propto", "√": r"\surd"},
    **{"⟨": r"\langle", "⟩": r"\rangle", "∂": r"\partial", "∇": r"\nabla", "µ": r"\mu"},
}
ESCAPES = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},  # at the start of a row these would belong to \\
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    "\n": " ",
}
# LaTeX has no commands for the Greek capitals that look like Latin ones.
GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"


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
    return Cells(
        columns=list(frame.columns),
        numeric=[all(re.match(r"[-+<>]?\s?\d|$", cell) for cell in column) for column in columns],
        rows=[list(row) for row in zip(*columns, strict=True)],
    )


def to_latex(table: Table, cells: Cells) -> str:
    """A ``table`` environment that needs no package."""

    def line(row: list[str]) -> str:
        return " & ".join(map(_latex_cell, row)) + r" \\"

    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{_latex_text(table.title.rstrip('.'))}. {_latex_text(table.caption)}}}",
        rf"\begin{{tabular}}{{{''.join('r' if numeric else 'l' for numeric in cells.numeric)}}}",
        r"\hline",
        line(cells.columns),
        r"\hline",
        *map(line, cells.rows),
        r"\hline",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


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
        number = f"{float(value) + 0.0:{'' if exact or not value else '#'}.{digits}g}"
        if 10**digits <= abs(float(number)) < 1e6:
            return f"{float(number):.0f}"
        return re.sub(r"\.?e\+?(-?)0*", r"e\1", number).removesuffix(".")

    return [text(value) for value in values]


def _latex_cell(cell: str) -> str:
    if number := re.fullmatch(r"([-+]?\d+\.?\d*)(?:e(-?\d+))?", cell):
        return f"${number[1]}$" if number[2] is None else rf"${number[1]}\times10^{{{number[2]}}}$"
    return _latex_text(cell)


def _latex_text(text: str) -> str:
    def convert(match: re.Match[str]) -> str:
        sign = match[0]
        if match["bar"]:
            return rf"\={{{_latex_text(sign[0])}}}"
        if match["above"]:
            return f"$^{{{''.join(map(SUPERSCRIPTS.__getitem__, sign))}}}$"
        if match["below"]:
            return f"$_{{{''.join(map(SUBSCRIPTS.__getitem__, sign))}}}$"
        if sign in GREEK:
            name = unicodedata.name(sign).split()[-1].lower().replace("lamda", "lambda")
            return f"$\\{name.title() if sign.isupper() else name}$"
        return f"${MATHEMATICS[sign]}$" if sign in MATHEMATICS else ESCAPES.get(sign, sign)

    above, below = "".join(SUPERSCRIPTS), "".join(SUBSCRIPTS)
    signs = f"(?P<bar>.\N{COMBINING MACRON})|(?P<above>[{above}]+)|(?P<below>[{below}]+)|."
    return re.sub(signs, convert, text, flags=re.DOTALL)
