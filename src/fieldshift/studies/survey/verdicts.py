"""Which numbers a verdict may rest on, and the cutoff up to which an operator can be left out."""

from itertools import dropwhile, takewhile
from typing import Any

import numpy as np
import pandas as pd

from fieldshift.campaign.job import Record
from fieldshift.likelihood import Analysis

__all__ = [
    "LARGE_SIGMA",
    "LINEAR",
    "NO_VERDICT",
    "is_sound",
    "safe_cutoffs",
    "shift_doubt",
    "sigma_doubt",
]

LINEAR = 0.2
"""The largest change of α for which R at the truth is taken to hold."""

NO_VERDICT = "no verdict"
UNCONVERGED = "the chains did not converge"
INACCURATE = "the mocks did not reach the accuracy"
LARGE_SIGMA = "σ(alpha) is too large for a linear answer"
LARGE_SHIFT = "the shift of alpha is too large for a linear answer"

COLUMNS = ["missing", "parameter", "threshold", "cutoff", "error", "note"]


def sigma_doubt(analysis: Analysis, forecast: Record) -> str:
    """Why nothing may be concluded from a forecast, or else nothing."""
    if not forecast["converged"]:
        return UNCONVERGED
    if "alpha" in analysis.fitted and forecast["sigma"][0] > LINEAR:
        return LARGE_SIGMA
    return "" if forecast["accurate"][0] else INACCURATE


def shift_doubt(analysis: Analysis, forecast: Record, place: int) -> str:
    """The same for one row of its shifts."""
    if "alpha" in analysis.fitted and abs(forecast["shifts"][place, 0]) > LINEAR:
        return LARGE_SHIFT
    return "" if forecast["accurate"][1 + place] else INACCURATE


def is_sound(rows: pd.DataFrame) -> pd.Series:
    """Whether a verdict may rest on each row of the errors or the shifts."""
    return rows.note.fillna("") == ""


def safe_cutoffs(shifts: pd.DataFrame, threshold: float) -> pd.DataFrame:
    """Where each missing operator first shifts each parameter by ``threshold`` σ."""
    rows = [
        {"missing": missing, "parameter": parameter, "threshold": threshold}
        | _verdict(list(curve.itertuples()), threshold)
        for (missing, parameter), curve in shifts.groupby(["missing", "parameter"], sort=False)
    ]
    return pd.DataFrame(rows, columns=COLUMNS)


def _verdict(points: list[Any], threshold: float) -> dict[str, float | str]:
    # Low cutoffs that hardly measure α are passed over. Any other doubt ends the range.
    measured = list(dropwhile(lambda point: point.note == LARGE_SIGMA, points)) or points[-1:]
    sound = list(takewhile(lambda p: not p.note and np.isfinite(p.shift_over_sigma), measured))
    safe = list(takewhile(lambda point: abs(point.shift_over_sigma) < threshold, sound))
    if len(safe) == len(measured):
        close = [p.cutoff for p in safe if abs(p.shift) + p.error > threshold * p.sigma]
        but = f", though only within its error at {close[0]:g}" if close else ""
        return {"note": f"safe up to {safe[-1].cutoff:g}, the highest cutoff tried{but}"}
    beyond = measured[len(safe)]
    if len(safe) == len(sound):
        doubt = f"{NO_VERDICT} at {beyond.cutoff:g}, because {beyond.note or 'R gives no σ'}"
        return {"note": f"safe up to {safe[-1].cutoff:g}; {doubt}" if safe else doubt}
    if not safe:
        lowest = "tried" if len(measured) == len(points) else "with a linear answer"
        return {"note": f"unsafe already at {beyond.cutoff:g}, the lowest cutoff {lowest}"}
    cutoff, error = _crossing(safe[-1], beyond, threshold)
    note = f"interpolated between {safe[-1].cutoff:g} and {beyond.cutoff:g}"
    return {"cutoff": cutoff, "error": error, "note": note}


def _crossing(below: Any, above: Any, threshold: float) -> tuple[float, float]:
    """Where shift/σ reaches the threshold, and the error of that.

    A shift that keeps its sign is taken as a power law, and one that changes it as a line. The gap
    between the two answers counts as error.
    """
    cutoffs = np.array([below.cutoff, above.cutoff])
    values = np.array([below.shift_over_sigma, above.shift_over_sigma]) * np.sign(above.shift)
    fraction = (threshold - values[0]) / (values[1] - values[0])
    line = cutoff = cutoffs @ [1 - fraction, fraction]
    if values[0] > 0:
        cutoff = np.exp(np.interp(np.log(threshold), np.log(values), np.log(cutoffs)))
    # The cutoffs share their random numbers, so their errors add.
    noise = (1 - fraction) * below.error / below.sigma + fraction * above.error / above.sigma
    slope = (values[1] - values[0]) / (cutoffs[1] - cutoffs[0])
    return float(cutoff), float(np.hypot(noise / slope, cutoff - line))
