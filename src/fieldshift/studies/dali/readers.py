"""Covariances, templates, priors and scale cuts, from files or from lists in the config."""

import re
from math import isqrt
from pathlib import Path

import numpy as np

from fieldshift.campaign.textfiles import TextTable, read_table
from fieldshift.dali.covariance import checked_covariance
from fieldshift.errors import InputError, about
from fieldshift.studies.dali.blocks import CutSettings, PriorSettings

__all__ = ["read_covariance", "read_cut", "read_prior", "read_vector"]


def read_covariance(source: Path | list, size: int | None = None) -> np.ndarray:
    """A square table, N followed by N² values, or variances. ``size`` settles a doubt."""
    if not isinstance(source, Path):
        if len({np.size(row) for row in source}) > 1:
            raise InputError("covariance: its rows are not all of one length")
        return checked_covariance(source)
    table = _matrix_table(source)
    values = table.values
    with about(source):
        if 1 in values.shape:
            values = _unflattened(values.ravel(), size)
            # Errors in place of variances would give wrong numbers and no other sign.
            if values.ndim == 1 and re.fullmatch(r"(?i)sigma|std|err(or)?s?", "".join(table.names)):
                raise InputError(f"its column is named {table.names[0]!r}, but must hold variances")
        return checked_covariance(values)


def read_vector(source: Path | list[float], column: int | str | None = None) -> np.ndarray:
    """One column, or one row, of numbers."""
    if not isinstance(source, Path):
        return np.array(source, dtype=float)
    table = read_table(source)
    if column is not None:
        return table.column(column)
    if 1 not in table.numbers.shape:
        choices = ", ".join(table.names) or f"0 to {table.numbers.shape[1] - 1}"
        raise InputError(f"{source}: has several columns; choose one with `column` ({choices})")
    return table.values.ravel()


def read_prior(prior: PriorSettings) -> tuple[list[str], np.ndarray]:
    """A covariance with the names of its rows, from the config or from its header."""
    table = _matrix_table(prior.covariance)
    names = prior.names or list(table.names)
    covariance = read_covariance(prior.covariance, len(names) or None)
    if len(names) != len(covariance):
        raise InputError(
            f"{prior.covariance}: has {len(covariance)} rows but {len(names)} names; "
            "list them in a header line, or under `names`"
        )
    if stray := prior.rename.keys() - set(names):
        raise InputError(f"{prior.covariance}: has no {stray.pop()!r} to rename")
    return [prior.rename.get(name, name) for name in names], covariance


def read_cut(cut: CutSettings, size: int) -> np.ndarray:
    """Which data points a scale cut keeps."""
    kept = np.ones(size, dtype=bool)
    if cut.mask is not None:
        mask = read_vector(cut.mask)
        if len(mask) != size or not np.isin(mask, (0, 1)).all():
            where = cut.mask if isinstance(cut.mask, Path) else "mask"
            raise InputError(f"{where}: needs a 0 or a 1 for each of the {size} data points")
        kept = mask == 1
    if cut.keep is not None:
        kept &= _listed(cut.keep, size)
    kept &= ~_listed(cut.drop or [], size)
    if not kept.any():
        raise InputError("no data point is left")
    return kept


def _matrix_table(path: Path) -> TextTable:
    try:
        return read_table(path)
    except InputError:
        # Rows may differ in length only after a count, which shows that nothing is missing.
        table = read_table(path, ragged=True)
        if not _is_counted(table.values.ravel()):
            raise
        return table


def _is_counted(values: np.ndarray) -> bool:
    return values[0] >= 1 and values[0] ** 2 == len(values) - 1


def _unflattened(values: np.ndarray, size: int | None) -> np.ndarray:
    if len(values) == size:
        return values
    if _is_counted(values):
        return values[1:].reshape(isqrt(len(values) - 1), -1)
    if size and values[0] == size:
        raise InputError(f"N = {size} is followed by {len(values) - 1} values, not {size**2}")
    return values.reshape(size, size) if size and len(values) == size**2 else values


def _listed(items: list[int | str], size: int) -> np.ndarray:
    listed = np.zeros(size, dtype=bool)
    for item in items:
        found = re.fullmatch(r"(\d+)(?:\s*-\s*(\d+))?", str(item))
        first, last = (int(found[1]), int(found[2] or found[1])) if found else (0, -1)
        if not first <= last < size:
            raise InputError(f"{item!r} is no data point or range within 0-{size - 1}")
        listed[first : last + 1] = True
    return listed
