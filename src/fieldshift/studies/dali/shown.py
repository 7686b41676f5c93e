"""The tables of a forecast as the page shows them. The study's CSV files hold every row."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from fieldshift.report.content import Table
from fieldshift.studies.dali.answers import focus
from fieldshift.studies.dali.settings import DaliSettings

__all__ = ["tables"]

CASE = ["systematic", "cut", "amplitude", "estimator"]
MOST_AMPLITUDES = 5
ROUNDED = 8
"""Digits enough to show all of a number that was rounded to a thousandth of σ."""


def tables(study: DaliSettings, results: Mapping[str, pd.DataFrame]) -> list[Table]:
    few = {name: _few_amplitudes(frame) for name, frame in results.items()}
    summary, names = few["summary"], focus(study, results["summary"], 6)
    rest = (
        "" if len(names) == len(study.space.reported_names) else " summary.csv has all parameters."
    )
    if len(summary) < len(results["summary"]):
        rest += " The CSV files have all amplitudes."
    shown = []

    def add(
        name: str,
        title: str,
        caption: str,
        frame: pd.DataFrame,
        lead: bool = False,
        digits: int = 3,
    ) -> None:
        frame = frame if study.cuts else frame.drop(columns="cut", errors="ignore")
        shown.append(Table(name, title, caption, frame, lead, digits))

    if "requirements" in results and study.requirement:
        add(
            "requirements",
            "Requirements",
            f"The amplitude at which the best fit of {' or '.join(study.requirement.parameters)} "
            f"first shifts by {study.requirement.fraction:g}σ, and the size of the mismatch there.",
            results["requirements"][
                ["systematic", "cut", "sign", "amplitude", "parameter", "d_data"]
            ],
            lead=True,
        )
    add(
        "shifts_in_sigma",
        "Shifts in σ",
        "Inferred minus true, from the true model, over the marginal Fisher error. An empty row "
        f"could not be checked: see the notes.{rest}",
        _wide(summary[summary["parameter"].isin(names)], "parameter", "shift_over_sigma"),
        lead=True,
        digits=ROUNDED,
    )
    noted = summary.loc[summary["note"] != "", [*CASE, "note"]].drop_duplicates()
    if len(noted):
        add("notes", "Notes", "What the checks found besides the shift.", noted)
    shifts = few["shifts"]
    add(
        "approximations",
        "How far the approximations are off",
        "The distance from the true model's shift, in σ, for the parameter that is furthest off. "
        "Up to 0.1 is reliable. An empty cell is a method of the other estimator, or one that has "
        "no value there.",
        _wide(shifts[~shifts["method"].isin(summary["method"])], "method", "distance"),
        digits=ROUNDED,
    )
    fits = few["fits"].assign(
        error=(summary["error"] / summary["sigma"])
        .groupby([summary[key] for key in CASE], sort=False)
        .max()
        .to_numpy()
    )
    add(
        "fits",
        "Would the mismatch be noticed?",
        "d_data is the size of the mismatch in σ of the data, and χ² what the best fit leaves of "
        "its square. Then come the shift's largest numerical error, and the model calls that the "
        "check took.",
        fits[[*CASE, "d_data", "chi2", "error", "calls"]]
        .round({"chi2": 6})
        .rename(columns={"chi2": "χ²", "error": "error / σ"}),
    )
    if "joint" in few:
        joint = few["joint"].assign(pair=few["joint"]["first"] + ", " + few["joint"]["second"])
        add(
            "joint",
            "Joint shifts",
            "√(δᵀΣ⁻¹δ) of each pair, with Σ its marginal Fisher covariance. The 68% contour is "
            "at 1.52.",
            _wide(joint, "pair", "shift_over_sigma"),
            digits=ROUNDED,
        )
    if "nonadditive" in few:
        rows = few["nonadditive"]
        rows = rows[rows["method"].isin(summary["method"]) & rows["parameter"].isin(names)]
        add(
            "nonadditive",
            "Non-additive part of the shifts, in σ",
            "The shift from a sum of systematics, less the sum of their shifts (Eq. 33).",
            _wide(rows, "parameter", "nonadditive_over_sigma"),
            digits=ROUNDED,
        )
    add(
        "parameters",
        "Parameters",
        "σ is the marginal Fisher error, with the Gaussian priors but not the bounds. The step is "
        "that of the finite differences.",
        results["parameters"][["parameter", "cut", "fiducial", "sigma", "step"]].rename(
            columns={"sigma": "σ"}
        ),
    )
    add(
        "derivatives",
        "Accuracy of the derivatives",
        "Frobenius norms of the model's derivatives and of their estimated error, with the data "
        "whitened and the parameters in units of σ.",
        results["derivatives"],
    )
    add(
        "calls",
        "Model calls",
        "The derivatives' calls serve every systematic and cut. The budget is for each check, and "
        "the noise is the model's own, in σ of one data point.",
        results["calls"].rename(columns=lambda name: name.replace("_", " ")),
    )
    return shown


def _few_amplitudes(frame: pd.DataFrame) -> pd.DataFrame:
    """Of a long scan, some evenly spaced amplitudes of each systematic."""
    if not {"systematic", "amplitude", "estimator"} <= set(frame):
        return frame

    def chosen(amplitudes: pd.Series) -> pd.Series:
        values = np.unique(amplitudes)
        picks = np.linspace(0, len(values) - 1, MOST_AMPLITUDES).round().astype(int)
        return amplitudes.isin(values[picks]) & ((amplitudes != 0) | (len(values) == 1))

    return frame[frame.groupby("systematic")["amplitude"].transform(chosen).astype(bool)]


def _wide(rows: pd.DataFrame, columns: str, values: str) -> pd.DataFrame:
    """One row a case, in the order of the config, to a thousandth of σ."""
    cases = rows[CASE].drop_duplicates()
    table = rows.drop_duplicates([*CASE, columns]).pivot(index=CASE, columns=columns, values=values)
    table = table.reindex(index=pd.MultiIndex.from_frame(cases), columns=rows[columns].unique())
    # A parameter may be called "amplitude".
    return table.round(3).rename(columns=lambda n: f"Δ{n}" if n in CASE else n).reset_index()
