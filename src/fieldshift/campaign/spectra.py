"""Power spectrum files, as CAMB and CLASS write them and people save them."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fieldshift.campaign.textfiles import TextTable, read_table
from fieldshift.errors import InputError

__all__ = ["PowerTable", "read_power", "read_power_table"]

Column = int | str | None

REDSHIFT = re.compile(
    r"(?<![a-z0-9])(?:z\s*[=:]|z_(?:pk|eff|out)\s*[=:]|redshifts?\s*[=:]?|at z\b|(?<=_)z(?=\d))"
    r"\s*\[?(\d+\.?\d*(?:e[+-]?\d+)?)"
)
# The labels that are understood, in lower case and without blanks, brackets and signs of powers.
K = r"(k|wavenumbers?k?)(/?h|overh|k|s|vals?)?"
KINDS = r"k|z|m|matter|tot|total|cb|dd|delta|spectrum|at"
LINEAR = r"lin|linear|l|11"
P = rf"({LINEAR})?(matter)?(p|power(spectrum)?p?)({KINDS}|{LINEAR})*"
OTHER_P = rf"({P})?(nl|nonlin|nonlinear|halofit|hmcode|nw|err|error|sigma)({KINDS})*"
UNIT = r"(1/|h-?\d?/?)?(inv)?[kmg]pc[-/h\d]*"
K_UNIT = r"h/mpc|h(inv)?mpc(-1)?|mpc-1h|mpc/h-1|1/mpc/h|k/h(1/mpc|mpc-1)"
P_UNIT = r"mpc3?/?h-?3|h-[13]mpc3|h/mpc-3"
# A subject and what follows it, up to the end of its clause or a value of h.
SENTENCE = re.compile(
    r"(?<!\w)(k|wavenumbers?|p ?\(k\)|pk?|power|units)(?!\w)(?=((?:(?!\bh ?=)[^,;]){0,60}))"
)


class PowerTable(NamedTuple):
    k: np.ndarray
    power: np.ndarray
    redshifts: list[float]
    """Those that the header gives: its P column's own, or else all that it mentions."""
    notes: list[str]


def read_power(path: Path | str, k: Column = None, p: Column = None) -> tuple[np.ndarray, ...]:
    """Ascending k in h/Mpc, and the linear P(k) in (Mpc/h)³, as in the file.

    ``k`` and ``p`` choose columns, by name or by place from 0. Otherwise they are those that the
    header calls k and P or, if it labels no columns, the first two.
    """
    return read_power_table(path, k, p)[:2]


def read_power_table(path: Path | str, k: Column = None, p: Column = None) -> PowerTable:
    """The same, with what the header says of it."""
    table = read_table(path)
    if (width := table.numbers.shape[1]) < 2:
        raise InputError(f"{path}: needs 2 columns of numbers, k and P, but has one")
    labels = _labels(table, is_chosen=p is not None)
    columns = _columns(table, labels, k, p)
    _require_units(table, labels, columns)
    z = [i for i, label in enumerate(labels) if label.lower() in ("z", "redshift")]
    own = REDSHIFT.findall(labels[columns[1]].lower()) if labels else []
    found = own or (table.column(z[0]) if z else REDSHIFT.findall("\n".join(table.titles).lower()))
    names = [labels[i] if labels else f"column {i}" for i in columns]
    notes = [f"In {table.path.name}, k is {names[0]} and P is {names[1]}."] * (width > 2)
    return PowerTable(*_sorted(table, columns), sorted(set(map(float, found))), notes)


def _squashed(label: str) -> str:
    label = re.sub(r"^\d+:|\\(mathrm|text|rm)", "", REDSHIFT.sub("", label[:200].lower()))
    return re.sub(r"[\s^{}()\[\]*$\\_,]", "", label).translate(str.maketrans("⁻¹³", "-13"))


def _is(quantity: str, label: str) -> bool:
    return bool(re.fullmatch(rf"({quantity})((in|/)?{UNIT})?", _squashed(label)))


def _labels(table: TextTable, is_chosen: bool) -> Sequence[str]:
    """The columns' labels. A comment with as many words is none, unless it speaks of k or units."""
    hints = [K, rf"(log|ln)\d*[kp].*|k.{{0,3}}|.*{UNIT}|{OTHER_P}"]
    hints += [".*"] * (table.has_header_row or is_chosen)
    found = (row for hint in hints for row in table.headings if any(_is(hint, at) for at in row))
    return next(found, ())


def _columns(table: TextTable, labels: Sequence[str], k: Column, p: Column) -> tuple[int, int]:
    wavenumbers, powers = [0], [1]
    if labels:
        wavenumbers, powers = ([i for i, at in enumerate(labels) if _is(q, at)] for q in (K, P))
        linear = [i for i in powers if not _is(rf"({KINDS}|p|power)*", labels[i])]
        # Beside another spectrum that is not understood, a plain P may be the nonlinear one.
        strangers = [
            at for at in labels if _is("p.*|.*lin.*", at) and not _is(f"{P}|{OTHER_P}", at)
        ]
        powers = linear or ([] if strangers or _says_nonlinear(table) else powers)
    elif _says_nonlinear(table) or any(map(_has_stray_labels, table.titles)):
        powers = []
    wavenumbers = wavenumbers if k is None else [table.index(k)]
    powers = powers if p is None else [table.index(p)]
    if len(wavenumbers) != 1 or len(powers) != 1 or wavenumbers == powers:
        shown = ", ".join(f"{i}: {at}" for i, at in enumerate(labels)) or table.columns
        said = f", under {table.titles[0]!r:.80}" if len(table.titles) > bool(labels) else ""
        raise InputError(
            f"{table.path}: the header does not plainly give one k and one linear P(k). Its "
            f"columns are {shown:.300}{said}. If two of them are, choose them with "
            "`power: {file: FILE, k: COLUMN, p: COLUMN}`"
        )
    return wavenumbers[0], powers[0]


def _says_nonlinear(table: TextTable) -> bool:
    """Whether a title says which spectrum this is, and not that it is the linear one."""
    kinds = re.findall(r"(?i)(non.?)?linear (?:matter )?(?:power|p ?\(k)", "\n".join(table.titles))
    return bool(kinds) and all(kinds)


def _has_stray_labels(title: str) -> bool:
    """Whether a line that begins "k P" is more than those two, though not one label a column."""
    text = _squashed(re.sub(r"\b(is|in|and|vs|units|of)\b|[:;|]", "", title))
    k = rf"{K}(/?{UNIT})?"
    is_understood = re.fullmatch(rf"{k}{P}({UNIT})?", text)
    return bool(re.match(r"k[\s,(\[]", title) and re.match(rf"{k}p", text) and not is_understood)


def _require_units(table: TextTable, labels: Sequence[str], columns: tuple[int, int]) -> None:
    """From a column's label or a row of units, or else from a sentence about that column."""
    for column, wanted in zip(columns, (K_UNIT, P_UNIT), strict=True):
        own = [row[column] for row in table.headings if row == labels or _is("", row[column])]
        own = [label for label in own if re.search(UNIT, _squashed(label))]
        wrong = [label for label in own if not re.search(rf"({wanted})$", _squashed(label))]
        if not own:
            wrong = [title for title in table.titles if _gives_other_units(title, wanted)]
        if wrong:
            raise InputError(
                f"{table.path}: the header says {wrong[0]!r:.100}, but k must be in h/Mpc and P in "
                "(Mpc/h)³. For units without h, divide k by h and multiply P by h³, then correct "
                "the header"
            )


def _gives_other_units(title: str, wanted: str) -> bool:
    """As "k is in 1/Mpc" does for k, and "Units: Mpc" for both columns."""
    for subject, rest in SENTENCE.findall(title.lower()):
        unit = re.match(rf"(?:is|are|given|in|units|of|:|=)*({UNIT})", _squashed(rest))
        if unit and subject == "units":
            if not re.match(f"{K_UNIT}|{P_UNIT}|mpc/h|h-1mpc", unit[1]):
                return True
        elif unit and _is(K, subject) == (wanted == K_UNIT) and not re.match(wanted, unit[1]):
            return True
    return False


def _sorted(table: TextTable, columns: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    k, power = map(table.column, columns)
    for name, values in (("k", k), ("P(k)", power)):
        if (bad := np.flatnonzero((values <= 0) & (k != 0))).size:
            raise InputError(f"{table.place(bad[0])}: {name} is {values[bad[0]]:g}, not positive")
    rows = np.unique(np.column_stack([k, power])[k != 0], axis=0)  # no mode has k = 0
    if (twice := np.flatnonzero(np.diff(rows[:, 0]) == 0)).size:
        row = np.flatnonzero(k == rows[twice[0], 0])[-1]
        raise InputError(
            f"{table.place(row)}: k = {k[row]:g} comes twice, with different P; "
            "the file must hold one spectrum, at one redshift"
        )
    if len(rows) < 4:
        raise InputError(f"{table.path}: a spectrum needs at least 4 rows, not {len(rows)}")
    return rows[:, 0].copy(), rows[:, 1].copy()
