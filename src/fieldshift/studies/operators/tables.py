"""The tables of an ``operators`` study, from A at each method and cutoff."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from fieldshift.inference import FisherMatrix, omission_shifts
from fieldshift.inference.safe_cutoff import safe_cutoffs

__all__ = ["aggregate"]


def aggregate(
    matrices: Mapping[tuple[str, float], FisherMatrix],
    kept: Sequence[str],
    sizes: Mapping[str, float],
    threshold: float,
) -> dict[str, pd.DataFrame]:
    """``sizes`` holds the coefficient of every missing operator."""
    keys = ["method", "cutoff"]
    fisher = _stacked({key: matrix.frame() for key, matrix in matrices.items()}, keys)
    shifts = _stacked(
        {key: omission_shifts(a, kept=kept, missing=list(sizes)) for key, a in matrices.items()},
        keys,
    )
    tables = {"fisher": fisher, "shifts": shifts}
    if fisher.jacobian_term.notna().all():
        by_method = {
            method: safe_cutoffs(rows, coefficients=sizes, threshold=threshold)
            for method, rows in shifts.groupby("method")
        }
        tables["safe_cutoff"] = _stacked(by_method, ["method"])
    if fisher.method.nunique() > 1:
        tables["comparison"] = _comparison(fisher)
    return tables


def _stacked(frames: Mapping, keys: list[str]) -> pd.DataFrame:
    return pd.concat(frames, names=keys).reset_index(keys).reset_index(drop=True)


def _comparison(fisher: pd.DataFrame) -> pd.DataFrame:
    """Lattice minus quadrature, in units of √(data_ii data_jj)."""
    lattice, exact = (
        fisher[fisher.method == method].set_index(["cutoff", "row", "column"])
        for method in ("lattice", "quadrature")
    )
    data = exact.data_term
    unit = [np.sqrt(data[cutoff, i, i] * data[cutoff, j, j]) for cutoff, i, j in exact.index]
    return pd.DataFrame(
        {
            "lattice": lattice.total,
            "quadrature": exact.total,
            "difference": (lattice.total - exact.total) / unit,
            "error": np.hypot(lattice.error, exact.error) / unit,
        }
    ).reset_index()
