"""The tables of a ``mocks`` study. docs/mocks.md describes their columns."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import pandas as pd

from fieldshift.campaign.job import Record
from fieldshift.statistics import jackknife, mean_and_error
from fieldshift.studies.mocks.relations import Relation
from fieldshift.studies.mocks.settings import MocksSettings, label

__all__ = ["study_tables"]

Records = Mapping[str, Record]
Frames = dict[str, pd.DataFrame]

JACKKNIFE_GROUPS = 8
"""Each costs a DALI forecast."""


def study_tables(study: MocksSettings, records: Records) -> Frames:
    parts = defaultdict(list)
    for cutoff in study.cutoffs:
        for name, frame in _frames_at(study, records, cutoff).items():
            frame.insert(0, "cutoff", cutoff)
            parts[name].append(frame)
    return {name: pd.concat(frames, ignore_index=True) for name, frames in parts.items()}


def _frames_at(study: MocksSettings, records: Records, cutoff: float) -> Frames:
    relation = Relation(study, records, cutoff, study.analysis)
    frames = {"y": relation.y_frame(), "recovered": relation.recovered_frame()}
    if study.sweep:
        record = records[label("sweep", cutoff)]
        frames["sweep"] = _sweep(study, relation, record, frames["recovered"])
    if study.curvatures:
        frames |= _curvature(relation, records[label("curvature", cutoff)]["curvature"])
    if study.alpha_pairs:
        frames["alpha"] = _alpha(study, records, cutoff).assign(epsilon=relation.epsilon)
    if study.fits:
        frames |= _fits(study.fitted, records[label("fits", cutoff)])
    return frames


def _sweep(
    study: MocksSettings, relation: Relation, record: Record, recovered: pd.DataFrame
) -> pd.DataFrame:
    frames = []
    for growth, y in zip(study.growths, record["y"].swapaxes(0, 1), strict=True):
        factor, failed = growth / study.growth, np.isnan(y).any(axis=1).sum()
        value, error = relation.rescaled(y, factor)
        columns = {
            "growth": growth,
            "epsilon": relation.epsilon * factor**2,
            "operator": relation.kept,
            "value": value,
            "error": error,
            "truth": relation.truth,
            "expected": recovered["expected"],
            "sigma": recovered["sigma"] / factor ** (relation.order - 1),
            "note": f"no single inverse in {failed} of {len(y)} mocks" if failed else "",
            "sigma_error": recovered["sigma_error"] / factor ** (relation.order - 1),
        }
        frames.append(pd.DataFrame(columns))
    return pd.concat(frames)


def _curvature(relation: Relation, draws: np.ndarray) -> Frames:
    curvature, error = mean_and_error(draws)
    leading, names = relation.fisher.mean(axis=0), relation.kept
    entries = {
        "row": np.repeat(names, len(names)),
        "column": names * len(names),
        "curvature": curvature.ravel(),
        "error": error.ravel(),
        "leading_order": leading.ravel(),
    }
    axes = np.linalg.eigh(leading)[1].T
    axes *= np.sign(axes[:, -1:]) + (axes[:, -1:] == 0)

    def along(matrices: np.ndarray) -> np.ndarray:
        return np.einsum("ai,...ij,aj->...a", axes, matrices, axes)

    (exact, exact_error), (first, first_error) = (
        jackknife(along, matrices) for matrices in (draws, relation.fisher)
    )
    directions = {
        "direction": [
            ", ".join(f"{name} {x:+.2f}" for name, x in zip(names, axis, strict=True))
            for axis in axes
        ],
        "ratio": exact / first,
        "error": np.hypot(exact_error, exact * first_error / first) / first,
        "curvature": exact,
        "leading_order": first,
        "epsilon": relation.epsilon,
    }
    return {"curvature": pd.DataFrame(entries), "directions": pd.DataFrame(directions)}


def _alpha(study: MocksSettings, records: Records, cutoff: float) -> pd.DataFrame:
    # Only this table needs these, which are slow to import.
    from scipy.linalg import block_diag

    from fieldshift.posterior.prediction import predict_shift

    names = [name for each in study.alpha_analyses for name in study.of_order(each.order)]

    def predict(*blocks: np.ndarray) -> np.ndarray:
        fisher = block_diag(*blocks)
        return np.array(predict_shift(fisher, names, study.coefficients, study.physical))

    draws = [records[label(each.name, cutoff)]["fisher"] for each in study.alpha_analyses]
    (predicted, predicted_sigma), errors = jackknife(predict, *draws, groups=JACKKNIFE_GROUPS)
    measured = records[label("alpha_shift", cutoff)]
    truth = study.physical.report(study.physical.origin)[0]
    return pd.DataFrame(
        {
            "missing": " + ".join(study.missing),
            "parameter": list(truth),
            "truth": list(truth.values()),
            "shift": measured["shift"],
            "error": measured["error"],
            "sigma": measured["sigma"],
            "shift_over_sigma": measured["shift"] / measured["sigma"],
            "predicted": predicted,
            "predicted_error": errors[0],
            "predicted_sigma": predicted_sigma,
            "difference": measured["shift"] - predicted,
            "sigma_error": measured["sigma_error"],
            "predicted_sigma_error": errors[1],
        }
    )


def _fits(truth: Mapping[str, float], record: Record) -> Frames:
    count = len(record["note"])
    fits = pd.DataFrame(
        {
            "realization": np.repeat(np.arange(count), len(truth)),
            "parameter": list(truth) * count,
            **{name: record[name].ravel() for name in ("value", "error", "sigma")},
            "truth": list(truth.values()) * count,
            "note": np.repeat(record["note"], len(truth)),
        }
    )
    groups = fits.assign(variance=fits["sigma"] ** 2).groupby("parameter", sort=False)
    summary = pd.DataFrame(
        {
            "mean": groups["value"].mean(),
            "error": groups["value"].sem(),
            "truth": groups["truth"].first(),
            "scatter": groups["value"].std(),
            "sigma": np.sqrt(groups["variance"].mean()),
            "fits": groups["value"].count(),
        }
    )
    summary["failed"] = count - summary["fits"]
    summary["sigma_error"] = groups["variance"].sem() / (2 * summary["sigma"])
    summary.insert(5, "scatter_over_sigma", summary["scatter"] / summary["sigma"])
    return {"fits": fits, "fit_summary": summary.reset_index()}
