"""Power spectrum files, as CAMB and CLASS write them and people save them."""

import re
from pathlib import Path

import numpy as np

from fieldshift.campaign.textfiles import TextTable, read_table
from fieldshift.errors import InputError

__all__ = ["power_notes", "read_power"]

REDSHIFT = re.compile(
    r"(?<![a-z0-9])(?:z\s*[=:]|z_(?:pk|eff|out)\s*[=:]|redshifts?\s*[=:]?|at z\b|(?<=_)z(?=\d))"
    r"\s*\[?(\d+\.?\d*(?:e[+-]?\d+)?)"
)
# These see the header in lower case, with blanks, brackets and signs of powers taken out.
WITH_H = re.compile(r"km/s/mpc|kms-1mpc-1|h/mpc|hmpc-1|hinvmpc|mpc/h3?|h-[13]mpc3?|mpc3/?h-?3")
WITHOUT_H = re.compile(r"/mpc|mpc-1|invmpc|mpc3")
NOT_POWER = re.compile(r"log|ln\b|ln[_(]?[kp]|delta\W*2|delta_?sq|Δ|k\W*3", re.IGNORECASE)


def read_power(path: Path | str, *, growth: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
    """Ascending k in h/Mpc, and P(k) in (Mpc/h)³, as in the file.

    The columns are those that the header calls k and P, or else the first two. ``growth`` is not
    applied: it is here to refuse a spectrum that has been grown to its redshift already.
    """
    table = read_table(path)
    _check_units(table)
    if growth != 1 and (z := _redshift(table)):
        raise InputError(
            f"{path} says that it is at z = {z:g}, so `growth: {growth:g}` would scale it a second "
            "time. Drop `growth`, or use a spectrum at z = 0."
        )
    k, power = (table.column(column) for column in _columns(table))
    if len(k) < 4:
        raise InputError(f"{path}: a spectrum needs at least 4 rows of k and P, not {len(k)}")
    for name, values in (("k", k), ("P(k)", power)):
        if (bad := np.flatnonzero(values <= 0)).size:
            raise InputError(f"{table.place(bad[0])}: {name} is {values[bad[0]]:g}, not positive")
    rows = np.unique(np.column_stack([k, power]), axis=0)
    if (twice := np.flatnonzero(np.diff(rows[:, 0]) == 0)).size:
        row = np.flatnonzero(k == rows[twice[0], 0])[-1]
        raise InputError(
            f"{table.place(row)}: k = {k[row]:g} comes twice, with different P; "
            "the file must hold one spectrum, at one redshift"
        )
    return rows[:, 0].copy(), rows[:, 1].copy()


def power_notes(path: Path | str) -> list[str]:
    """What a user should know about how a file was read."""
    table = read_table(path)
    notes = []
    if z := _redshift(table):
        notes.append(f"{table.path.name} is at z = {z:g}, and so are the results.")
    if (width := table.numbers.shape[1]) > 2:
        k, power = (table.names[i] if table.names else i + 1 for i in _columns(table))
        notes.append(f"Of {width} columns in {table.path.name}, k is {k} and P is {power}.")
    return notes


def _columns(table: TextTable) -> tuple[int, int]:
    names = [re.sub(r"^\d+:", "", name).lower() for name in table.names]
    k = next((i for i, name in enumerate(names) if re.match(r"k(_?h|\b|_)", name)), None)
    powers = [i for i, name in enumerate(names) if re.match(r"p(k|ower|lin|nl|m|\b|_)", name)]
    linear = [i for i in powers if "lin" in names[i] and "non" not in names[i]]
    columns = (k, (linear or powers)[0]) if k is not None and powers else (0, 1)
    for column in columns:
        if column < len(names) and NOT_POWER.match(table.names[column]):
            raise InputError(
                f"{table.path}: the header calls a column {table.names[column]}, "
                "but k and P(k) themselves are needed"
            )
    return columns


def _redshift(table: TextTable) -> float:
    for name in {"z", "redshift"} & set(table.names):
        return float(table.column(name).max())
    found = REDSHIFT.search(table.header.lower())
    return float(found[1]) if found else 0.0


def _check_units(table: TextTable) -> None:
    for line in table.header.splitlines():
        # The primordial pivot scale is given in 1/Mpc whatever the units of the table.
        text = re.sub(r"pivot[^,;]*", "", line.lower())
        text = re.sub(r"[\s^{}()\[\]*$\\_]", "", text).translate(str.maketrans("⁻¹³", "-13"))
        if WITHOUT_H.search(WITH_H.sub(" ", text)):
            raise InputError(
                f"{table.path}: the header gives units of Mpc, without h ({line.strip()!r}). "
                "Divide k in 1/Mpc by h and multiply P in Mpc³ by h³, then correct the header."
            )
