"""The amplitude at which a systematic first shifts a parameter by a given fraction of σ."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq

from fieldshift.dali.posterior import NoAnswer
from fieldshift.errors import InputError

__all__ = ["Requirement", "first_crossing"]

OBVIOUS = 100
"""No analysis would overlook a mismatch of this d_data, so the search ends there."""


@dataclass(frozen=True)
class Requirement:
    """For one sign of the amplitude. NaN if there is no crossing, and then ``note`` says why."""

    amplitude: float
    error: float = np.nan
    parameter: str = ""
    """The one that gets there first."""
    note: str = ""


def first_crossing(
    shifts: Callable[[float], tuple[np.ndarray, np.ndarray]],
    d_data: Callable[[float], float],
    names: list[str],
    *,
    fraction: float,
    start: float,
    limit: float = np.inf,
) -> Requirement:
    """March outward with the sign of ``start``, then refine the first crossing.

    ``shifts`` gives the named parameters' shifts and errors in σ.
    """

    def reach(amplitude: float) -> float:
        return float(np.abs(shifts(amplitude)[0]).max())

    below, level, short = 0.0, 0.0, f"no shift reaches {fraction:g}σ up to"
    try:
        # To first order no shift in σ exceeds d_data, so nothing is missed below this.
        above = np.copysign(min(abs(start), limit), start)
        for _ in range(60):
            if d_data(above) <= fraction:
                break
            above *= max(0.9 * fraction / d_data(above), 0.01)
        for _ in range(80):
            if (level := reach(above)) >= fraction:
                break
            if abs(above) >= limit or d_data(above) > OBVIOUS or abs(above) > 1e12 * abs(start):
                break
            # Strides overshoot the linear forecast a little, and lengthen while nothing happens.
            growth = np.clip(1.05 * fraction / max(level, 1e-300), 1.1, 2)
            growth = max(growth, min(0.5 * fraction / max(d_data(above), 1e-300), 100))
            below, above = above, np.copysign(min(abs(above) * growth, limit), start)
        if level < fraction:
            reached = f"amplitude {above:.3g}, where d_data = {d_data(above):.3g}"
            return Requirement(np.nan, note=f"{short} {reached}")
        root = brentq(lambda a: reach(a) - fraction, below, above, xtol=1e-4 * abs(above))
        values, errors = shifts(root)
    except (NoAnswer, InputError) as failure:
        so_far = f"{short} amplitude {below:.3g}; beyond it, " if below else ""
        return Requirement(np.nan, note=f"{so_far}{failure}")
    first = int(np.abs(values).argmax())
    miss = abs(abs(values[first]) - fraction)
    if miss > 0.02 * fraction + 4 * errors[first]:
        note = f"the maximum jumps past {fraction:g}σ here"
        return Requirement(root, 1e-4 * abs(above), names[first], note)
    slope = (level - reach(below)) / abs(above - below)
    return Requirement(root, float(np.hypot(miss, errors[first]) / slope), names[first])
