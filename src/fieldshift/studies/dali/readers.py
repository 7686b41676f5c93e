"""Covariances, templates, priors and scale cuts, from files or from lists in the config."""

import re
from collections.abc import Collection, Sequence
from math import isqrt
from pathlib import Path

import numpy as np

from fieldshift.campaign.textfiles import TextTable, read_table
from fieldshift.dali.covariance import checked_covariance, inverted
from fieldshift.errors import InputError, about
from fieldshift.studies.dali.blocks import CovarianceSettings, CutSettings, Numbers, PriorSettings
from fieldshift.studies.dali.contents import require_contents

__all__ = ["read_covariance", "read_cut", "read_prior", "read_vector"]

STATED = {
    "matrix": "covariance",
    "variances": "covariance",
    "errors": "errors",
    "inverse": "inverse",
}
VECTOR_KEYS = "`covariance: {errors: FILE}`, `{variances: FILE}` or `{inverse: FILE}`"
MATRIX_KEYS = "`covariance: {matrix: FILE}` or `{inverse: FILE}`"
PRIOR_KEYS = "`{covariance: FILE}` or `{fisher: FILE}` under `priors`"


def read_covariance(given: Numbers | CovarianceSettings, size: int | None = None) -> np.ndarray:
    """A matrix, or a vector of variances. ``size``, the number of data points, settles a doubt."""
    block = given if isinstance(given, CovarianceSettings) else None
    key, source = block.source if block else (None, given)
    column = block.column if block else None
    is_vector = key in ("errors", "variances")
    if not isinstance(source, Path):
        if len({np.size(row) for row in source}) > 1:
            raise InputError("covariance: its rows are not all of one length")
        return _converted(np.array(source, dtype=float), key)
    if source.suffix in (".sacc", ".fits", ".hdf5", ".h5"):
        raise InputError(f"{source}: give a SACC file under `sacc`, in place of `covariance`")
    table = read_table(source, counted=not is_vector)
    values = table.values if column is None else table.column(column)
    with about(source):
        if 1 in values.shape:
            values = values.ravel() if is_vector else _unflattened(values.ravel(), size)
        elif values.ndim == 2 and (is_vector or len(values := _matrix(values)) != values.shape[1]):
            raise InputError(
                f"has {len(values)} rows and the columns {table.columns:.200}, so it is "
                f"{'no vector' if is_vector else 'not square'}. Choose a column, as in "
                "`covariance: {errors: FILE, column: NAME}`"
            )
        titles = table.titles
        if values.ndim == 1 and (key or column is not None):
            titles = tuple(names[table.index(column or 0)] for names in table.headings[:1])
        remedy = VECTOR_KEYS if values.ndim == 1 else MATRIX_KEYS
        stated = STATED[key] if key else None
        require_contents(titles, stated=stated, is_vector=values.ndim == 1, remedy=remedy)
        return _converted(values, key)


def read_vector(source: Path | list[float], column: int | str | None = None) -> np.ndarray:
    """One column, or one row, of numbers."""
    if not isinstance(source, Path):
        return np.array(source, dtype=float)
    table = read_table(source)
    if column is not None:
        return table.column(column)
    if 1 not in table.numbers.shape:
        raise InputError(
            f"{source}: has several columns; choose one with `column` ({table.columns})"
        )
    return table.values.ravel()


def read_prior(
    prior: PriorSettings | Path, parameters: Collection[str]
) -> tuple[list[str], np.ndarray]:
    """The names of a prior's rows, as the study's ``parameters`` are called, and its covariance."""
    block = prior if isinstance(prior, PriorSettings) else PriorSettings(covariance=prior)
    table = read_table(block.path, counted=True)
    values = table.values
    with about(block.path):
        if 1 in values.shape:
            values = _unflattened(values.ravel(), len(block.names or ()) or values.shape[1])
        else:
            values = _matrix(values)
        written = block.names or _prior_heading(table, {*parameters, *block.rename})
        if len(written) != len(values):
            raise InputError(
                f"has {len(values)} rows but {len(written)} names; "
                "list one for each row in a header line, or under `names`"
            )
        a_name = rf"(?<!\w)({'|'.join(map(re.escape, written))})(?!\w)"
        titles = [re.sub(a_name, "", title) for title in table.titles]
        stated = None if block is not prior else "inverse" if block.fisher else "covariance"
        require_contents(titles, stated=stated, is_vector=False, remedy=PRIOR_KEYS)
        names = _renamed(written, block.rename, parameters)
        if not block.fisher:
            return names, checked_covariance(values)
        # A row of zeros says nothing of its parameter.
        rows = np.flatnonzero(values.reshape(len(values), -1).any(axis=1))
        covariance = inverted(values[np.ix_(*[rows] * values.ndim)], may_be_singular=True)
        return [names[row] for row in rows], covariance


def read_cut(
    cut: CutSettings, size: int, scales: np.ndarray | None = None, *, may_be_empty: bool = False
) -> np.ndarray:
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
    if cut.scales and scales is not None:
        low, high = np.array(cut.scales, dtype=float)
        kept &= ~((scales < low) | (scales > high))
    if not (kept.any() or may_be_empty):
        raise InputError("no data point is left")
    return kept


def _converted(values: np.ndarray, key: str | None) -> np.ndarray:
    if key in ("errors", "variances") and values.ndim > 1:
        raise InputError(f"`{key}` needs one number for each data point, not a matrix")
    if key == "errors":
        if (values <= 0).any():
            raise InputError(f"error {values.argmin() + 1} is {values.min():g}, not positive")
        with np.errstate(over="ignore"):
            values = values**2
    return inverted(values) if key == "inverse" else checked_covariance(values)


def _matrix(values: np.ndarray) -> np.ndarray:
    """Without the row of column numbers that pandas writes above it."""
    rows, columns = values.shape
    return values[1:] if rows == columns + 1 and (values[0] == range(columns)).all() else values


def _unflattened(values: np.ndarray, size: int | None) -> np.ndarray:
    if len(values) == size:
        return values
    if values[0] == (count := isqrt(len(values) - 1)) and count**2 == len(values) - 1 > 0:
        return values[1:].reshape(count, count)
    if size and size > 1 and values[0] == size:
        raise InputError(f"N = {size} is followed by {len(values) - 1} values, not {size**2}")
    return values.reshape(size, size) if size and len(values) == size**2 else values


def _prior_heading(table: TextTable, known: Collection[str]) -> Sequence[str]:
    """The one line that names the columns. A comment may have as many words by chance."""
    wanted = set(map(_plain, known))
    found = {names for names in table.headings if wanted & set(map(_plain, names))}
    if len(found) > 1:
        lines = " and ".join(sorted(repr(" ".join(names)) for names in found))
        raise InputError(f"both {lines} could name its rows; list them under `names`")
    return next(iter(found or table.headings), ())


def _renamed(written: Sequence[str], rename: dict[str, str], known: Collection[str]) -> list[str]:
    """Other names are marginalized over, so one that is nearly a parameter's must not pass."""
    # CosmoSIS puts a section before each name.
    kept = {*known, *rename}
    names = [name if name in kept or _short(name) not in kept else _short(name) for name in written]
    if stray := rename.keys() - set(names):
        raise InputError(f"has no {stray.pop()!r} to rename; it has {', '.join(names)}")
    renamed = [rename.get(name, name) for name in names]
    absent = {_plain(name): name for name in known if name not in renamed}
    for name in names:
        if name not in kept and (near := absent.get(_plain(name))):
            raise InputError(
                f"its {name!r} may or may not be your {near!r}; settle it with "
                f"`rename: {{{name}: {near}}}`, or rename it to something else"
            )
    return renamed


def _short(name: str) -> str:
    return name.rpartition("--")[2]


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", _short(name).lower())


def _listed(items: list[int | str], size: int) -> np.ndarray:
    listed = np.zeros(size, dtype=bool)
    for item in items:
        found = re.fullmatch(r"(\d+)(?:\s*-\s*(\d+))?", str(item))
        first, last = (int(found[1]), int(found[2] or found[1])) if found else (0, -1)
        if not first <= last < size:
            raise InputError(f"{item!r} is no data point or range within 0-{size - 1}")
        listed[first : last + 1] = True
    return listed
