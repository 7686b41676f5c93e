"""The tables of a forecast as the page shows them. The study's CSV files hold every row."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from fieldshift.report.content import Table
from fieldshift.studies.dali.answers import focus, notes
from fieldshift.studies.dali.inputs import DaliInputs
from fieldshift.studies.dali.tables import NONE

__all__ = ["tables"]

CASE = ["systematic", "cut", "amplitude", "estimator"]
MOST_AMPLITUDES = 5
ROUNDED = 8
"""Digits enough to show all of a number that was rounded to a thousandth of σ."""


def tables(study: DaliInputs, results: Mapping[str, pd.DataFrame]) -> list[Table]:
    few = {name: _few_amplitudes(frame) for name, frame in results.items()}
    summary, names = few["summary"], focus(study, results["summary"], 6)
    rest = (
        "" if len(names) == len(study.space.reported_names) else " summary.csv has all parameters."
    )
    if len(summary) < len(results["summary"]):
        rest += " The CSV files have all amplitudes."
    shown, symbols = [], {name: text for name, text in study.labels.items() if name not in CASE}
    symbols |= {
        ", ".join(pair): ", ".join(symbols[name] for name in pair)
        for pair in study.joined
        if {*pair} <= {*symbols}
    }

    def add(
        name: str,
        title: str,
        caption: str,
        frame: pd.DataFrame,
        lead: bool = False,
        digits: int = 3,
    ) -> None:
        frame = frame if study.cuts else frame.drop(columns="cut", errors="ignore")
        if len(frame):
            shown.append(Table(name, title, caption, frame, lead, digits, symbols))

    against = "It is against Fisher's σ, or the posterior's own if they differ by over 20%."
    if "safe_cut" in results and study.requirement:
        columns = ["systematic", "cut", "amplitude", "scale", "limit", "data_points", "level"]
        add(
            "safe_cut",
            "Safe scale cuts",
            f"The most generous cut at which the true model's best fit shifts by at most "
            f"{study.requirement.fraction:g}σ, and the shift there in σ. {against}",
            results["safe_cut"][[*columns, "parameter", "against"]].rename(
                columns={"data_points": "points", "level": "shift"}
            ),
            lead=True,
            digits=4,
        )
    unbiased = results["estimates"][results["estimates"]["systematic"] == NONE]
    if study.observed:
        add(
            "estimates",
            "The data's estimates",
            "With no systematic. σ is the Fisher error at the best fit, or the posterior's "
            "standard deviation about the mean.",
            unbiased[["cut", "estimator", "parameter", "value", "sigma"]].rename(
                columns={"sigma": "σ"}
            ),
            lead=True,
            digits=5,
        )
    if "requirements" in results and study.requirement:
        columns = ["systematic", "cut", "sign", "amplitude", "parameter", "against", "d_data"]
        add(
            "requirements",
            "Requirements",
            f"The amplitude at which the best fit first shifts by {study.requirement.fraction:g}σ, "
            f"and the size of the mismatch there. {against}",
            results["requirements"][columns],
            lead=True,
        )
    offsets = unbiased.rename(columns={"offset_over_sigma": "shift_over_sigma"})
    is_off = (offsets["estimator"] == "mean") | (offsets["offset"] != 0)
    rows = pd.concat([offsets[is_off & (not study.observed)], summary])
    caption = (
        "The true model's estimate with the systematic less that without, over the marginal "
        "Fisher error."
    )
    if len(rows) > len(summary):
        caption += f" The row “{NONE}” is the estimate without, less the truth."
    if summary["shift"].isna().any():
        caption += " An empty row could not be checked: see the notes."
    add(
        "shifts_in_sigma",
        "Shifts in σ",
        caption + rest,
        _wide(rows, "parameter", "shift_over_sigma", names),
        lead=True,
        digits=ROUNDED,
    )
    noted = pd.DataFrame(
        [(on, note) for note, on in notes(results).items()], columns=["on", "note"]
    )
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
        rows = rows[rows["method"].isin(summary["method"])]
        add(
            "nonadditive",
            "Non-additive part of the shifts, in σ",
            "The shift from a sum of systematics, less the sum of their shifts (Eq. 33).",
            _wide(rows, "parameter", "nonadditive_over_sigma", names),
            digits=ROUNDED,
        )
    width = ["width"] if results["parameters"]["width"].notna().any() else []
    add(
        "parameters",
        "Parameters",
        "σ is the marginal Fisher error, with the Gaussian priors but not the bounds. The step is "
        "that of the finite differences." + (" The width is the posterior's." if width else ""),
        results["parameters"][["parameter", "cut", "fiducial", "sigma", *width, "step"]].rename(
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
    if not {"systematic", "amplitude", "estimator"} <= set(frame) or frame.empty:
        return frame

    def chosen(amplitudes: pd.Series) -> pd.Series:
        values = np.unique(amplitudes)
        picks = np.linspace(0, len(values) - 1, MOST_AMPLITUDES).round().astype(int)
        return amplitudes.isin(values[picks]) & ((amplitudes != 0) | (len(values) == 1))

    return frame[frame.groupby("systematic")["amplitude"].transform(chosen).astype(bool)]


def _wide(rows: pd.DataFrame, columns: str, values: str, names: Sequence[str] = ()) -> pd.DataFrame:
    """One row a case, in the order of the config, to a thousandth of σ."""
    cases = rows[CASE].drop_duplicates()
    table = rows.drop_duplicates([*CASE, columns]).pivot(index=CASE, columns=columns, values=values)
    table = table.reindex(
        index=pd.MultiIndex.from_frame(cases), columns=names or rows[columns].unique()
    )
    # A parameter may be called "amplitude".
    return table.round(3).rename(columns=lambda n: f"Δ{n}" if n in CASE else n).reset_index()
