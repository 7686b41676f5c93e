"""A table as LaTeX that needs no package, and fits the page of an ``article``."""

import re
import textwrap
import unicodedata
from collections.abc import Iterator, Mapping
from itertools import accumulate

from fieldshift.report.content import Table
from fieldshift.report.formats import Cells

__all__ = ["to_latex"]

PAGE_CHARACTERS, PAGE_LINES = 74, 40
"""What fits in 345 pt, and under a caption, in the footnotes' size."""
GAP = 2
"""Characters between two columns."""
WIDEST = 30
"""Longer text is set on several lines."""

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
COMMANDS = (
    "mathrm mathit mathbf mathcal rm log ln exp sqrt frac bar hat tilde dot ell star ast odot perp "
    "parallel prime times cdot langle rangle infty varepsilon varphi vartheta"
)
"""Those that a symbol may use, besides Greek letters."""


def to_latex(table: Table, cells: Cells, label: str) -> str:
    """One ``table`` environment, or several if the columns or the rows are too many for a page.

    Args:
        table: Gives the caption.
        cells: Its text.
        label: For ``\\ref``, after ``tab:``.
    """
    body = [[textwrap.wrap(cell, WIDEST) or [""] for cell in row] for row in cells.rows]
    widths = [
        max(map(_width, [*name.split(), *(line for row in body for line in row[i]), " " * 7]))
        for i, name in enumerate(cells.columns)
    ]
    header = [
        textwrap.wrap(n, min(w, WIDEST)) or [""] for n, w in zip(cells.columns, widths, strict=True)
    ]
    caption = f"{_text(table.title.rstrip('.'))}. {_text(table.caption)}"
    symbols = {name: f"${text}$" for name, text in table.symbols.items() if _is_harmless(text)}
    lines: list[str] = []
    for columns in _column_groups(widths, cells):
        sides = ["r" if cells.numeric[i] else "l" for i in columns]
        for rows in _row_groups([[row[i] for i in columns] for row in body]):
            is_first = not lines
            lines += [
                *([] if is_first else [r"\clearpage"] * (len(body) > 10 * PAGE_LINES)),
                r"\begin{table}[htbp]",
                r"\centering\footnotesize\setlength{\tabcolsep}{4pt}",
                rf"\caption{{{caption}}}\label{{tab:{label}}}"
                if is_first
                else rf"Table~\ref{{tab:{label}}}, continued\par",
                rf"\begin{{tabular}}{{{''.join(sides)}}}",
                r"\hline",
                _row([header[i] for i in columns], sides, "b", symbols),
                r"\hline",
                *(_row(row, sides, "t", symbols) for row in rows),
                r"\hline",
                r"\end{tabular}",
                r"\end{table}",
            ]
    return "\n".join(lines) + "\n"


def _is_harmless(symbol: str) -> bool:
    """Whether it has only known commands and plain signs, so can neither run nor end anything."""
    commands = "|".join([*COMMANDS.split(), *map(_greek, GREEK)])
    rest = re.sub(rf"\\({commands})(?![A-Za-z])|\\[,;! ]", " ", symbol)
    depths = [*accumulate((sign == "{") - (sign == "}") for sign in f" {rest}")]
    is_plain = re.fullmatch(r"[A-Za-z0-9 _^{}()\[\]+*/.,=|'-]+", rest) and "^^" not in rest
    return bool(is_plain) and min(depths) == depths[-1] == 0


def _greek(letter: str) -> str:
    name = unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    return name.title() if letter.isupper() else name


def _width(text: str) -> int:
    """In digits' widths. A power of ten, a minus and a capital each take more than one."""
    extra = 3 * bool(re.search(r"\de-?\d", text)) + len(re.findall("[A-Z+-]", text)) / 2
    return round(len(text) + extra)


def _column_groups(widths: list[int], cells: Cells) -> Iterator[list[int]]:
    """Each group repeats the first columns, as far as it takes them to tell the rows apart."""
    keys: list[int] = []
    while len(keys) < len(widths) - 1 and (
        not keys or len({tuple(row[: len(keys)]) for row in cells.rows}) < len(cells.rows)
    ):
        if sum(widths[: len(keys) + 1]) + GAP * len(keys) > PAGE_CHARACTERS - WIDEST - 2 * GAP:
            break
        keys.append(len(keys))
    group = list(keys)
    for column in range(len(keys), len(widths)):
        if group != keys and sum(widths[i] + GAP for i in (*group, column)) > PAGE_CHARACTERS:
            yield group
            group = list(keys)
        group.append(column)
    yield group


def _row_groups(rows: list[list[list[str]]]) -> Iterator[list[list[list[str]]]]:
    group: list[list[list[str]]] = []
    for row in rows:
        if group and sum(max(map(len, each)) for each in (*group, row)) > PAGE_LINES:
            yield group
            group = []
        group.append(row)
    yield group


def _row(cells: list[list[str]], sides: list[str], anchor: str, symbols: Mapping[str, str]) -> str:
    def stacked(lines: list[str], side: str) -> str:
        if len(lines) == 1:
            return symbols.get(lines[0]) or _cell(lines[0])
        inner = r"\\".join(map(_cell, lines))
        return rf"\begin{{tabular}}[{anchor}]{{@{{}}{side}@{{}}}}{inner}\end{{tabular}}"

    return " & ".join(map(stacked, cells, sides)) + r" \\"


def _cell(cell: str) -> str:
    if number := re.fullmatch(r"([-+]?\d+\.?\d*)(?:e(-?\d+))?", cell):
        return f"${number[1]}$" if number[2] is None else rf"${number[1]}\times10^{{{number[2]}}}$"
    return _text(cell)


def _text(text: str) -> str:
    def convert(match: re.Match[str]) -> str:
        sign = match[0]
        if match["bar"]:
            return rf"\={{{_text(sign[0])}}}"
        if match["above"]:
            return f"$^{{{''.join(map(SUPERSCRIPTS.__getitem__, sign))}}}$"
        if match["below"]:
            return f"$_{{{''.join(map(SUBSCRIPTS.__getitem__, sign))}}}$"
        if sign in GREEK:
            return f"$\\{_greek(sign)}$"
        return f"${MATHEMATICS[sign]}$" if sign in MATHEMATICS else ESCAPES.get(sign, sign)

    above, below = "".join(SUPERSCRIPTS), "".join(SUBSCRIPTS)
    signs = f"(?P<bar>.\N{COMBINING MACRON})|(?P<above>[{above}]+)|(?P<below>[{below}]+)|."
    return re.sub(signs, convert, text, flags=re.DOTALL)
