"""The tables of a ``survey`` study, from the forecast at each cutoff."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from fieldshift.campaign.job import Record
from fieldshift.likelihood.analysis import ALL
from fieldshift.studies.survey.settings import SurveySettings
from fieldshift.studies.survey.verdicts import safe_cutoffs, shift_doubt, sigma_doubt

__all__ = ["aggregate"]

SHIFTS = ["cutoff", "missing", "parameter", "shift", "error", "sigma", "shift_over_sigma", "note"]


def aggregate(
    study: SurveySettings, forecasts: Mapping[float, Record], tree: np.ndarray
) -> dict[str, pd.DataFrame]:
    """``tree`` holds the tree-level σ, with a row for each cutoff."""
    errors = pd.concat(
        [_errors(study, *each, row) for each, row in zip(forecasts.items(), tree, strict=True)],
        ignore_index=True,
    )
    rows = [row for each in forecasts.items() for row in _shifts(study, *each)]
    shifts = pd.DataFrame(rows, columns=SHIFTS)
    return {
        "errors": errors,
        "shifts": shifts,
        "safe_cutoff": safe_cutoffs(shifts, study.threshold),
        "chains": pd.DataFrame([_chains(study, *each) for each in forecasts.items()]),
    }


def _errors(study: SurveySettings, cutoff: float, record: Record, tree: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "cutoff": cutoff,
            "parameter": list(study.analysis.reported),
            "sigma": record["sigma"],
            "error": record["sigma_error"],
            "sigma_tree": tree,
            "note": sigma_doubt(study.analysis, record),
        }
    )


def _shifts(study: SurveySettings, cutoff: float, record: Record) -> list[tuple]:
    analysis, rows = study.analysis, []
    for name in [*study.missing, ALL] if study.missing else []:
        place = [*analysis.missing, ALL].index(name)
        note = sigma_doubt(analysis, record) or shift_doubt(analysis, record, place)
        values = record["shifts"][place], record["shift_errors"][place], record["sigma"]
        for parameter, shift, error, sigma in zip(analysis.reported, *values, strict=True):
            rows.append((cutoff, name, parameter, shift, error, sigma, shift / sigma, note))
    return rows


def _chains(study: SurveySettings, cutoff: float, record: Record) -> dict[str, float]:
    return {
        "cutoff": cutoff,
        "epsilon": study.spectrum.variance(study.cutoff_ratio * cutoff),
        "simulation_box": study.simulated_side(cutoff),
        **{key: record[key].item() for key in ("modes", "step", "burn_in", "steps", "converged")},
        "mocks_all_rows": record["mocks"][0],
        "mocks_one_row": record["mocks"][1],
    }
