"""The tables of an ``operators`` study, from A at each method and cutoff."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from fieldshift.campaign.job import Record
from fieldshift.inference import FisherMatrix, omission_shifts
from fieldshift.inference.safe_cutoff import safe_cutoffs
from fieldshift.studies.operators.settings import OperatorsSettings, label

__all__ = ["matrix", "stacked", "study_tables"]


def matrix(study: OperatorsSettings, record: Record) -> FisherMatrix:
    """One job's A at the study's b1, with the operators in the order of the config."""
    names = (*study.kept, *study.missing)
    places = [list(study.operators).index(name) for name in names]

    def term(name: str) -> np.ndarray:
        return record[name][:, places][:, :, places] / study.b1**2

    jacobian_term = term("jacobian_term") if study.jacobian else None
    return FisherMatrix(names, term("data_term"), jacobian_term, float(record["epsilon"][0]))


def study_tables(
    study: OperatorsSettings, records: Mapping[str, Record]
) -> dict[str, pd.DataFrame]:
    matrices = {
        (method, cutoff): matrix(study, records[label(method, cutoff)])
        for method in study.chosen_methods
        for cutoff in study.cutoffs
    }
    keys, kept, missing = ["method", "cutoff"], study.kept, study.missing
    fisher = stacked({key: a.frame() for key, a in matrices.items()}, keys)
    shifts = stacked(
        {key: omission_shifts(a, kept=kept, missing=missing) for key, a in matrices.items()}, keys
    )
    tables = {"fisher": fisher, "shifts": shifts}
    if study.jacobian:
        by_method = {
            method: safe_cutoffs(rows, coefficients=study.sizes, threshold=study.threshold)
            for method, rows in shifts.groupby("method")
        }
        tables["safe_cutoff"] = stacked(by_method, ["method"])
    if len(study.chosen_methods) > 1:
        tables["comparison"] = _comparison(fisher)
    return tables


def stacked(frames: Mapping, keys: list[str]) -> pd.DataFrame:
    """The frames one under another, with their keys as the first columns."""
    return pd.concat(frames, names=keys).reset_index(keys).reset_index(drop=True)


def _comparison(fisher: pd.DataFrame) -> pd.DataFrame:
    """Lattice minus quadrature, in units of √(data_ii data_jj)."""
    lattice, exact = (
        fisher[fisher.method == method].set_index(["cutoff", "row", "column"])
        for method in ("lattice", "quadrature")
    )
    data = exact.data_term
    unit = [data[cutoff, i, i] ** 0.5 * data[cutoff, j, j] ** 0.5 for cutoff, i, j in exact.index]
    return pd.DataFrame(
        {
            "lattice": lattice.total,
            "quadrature": exact.total,
            "difference": (lattice.total - exact.total) / unit,
            "error": np.hypot(lattice.error, exact.error) / unit,
        }
    ).reset_index()
