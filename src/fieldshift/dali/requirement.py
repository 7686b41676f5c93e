"""The amplitude at which a systematic first shifts a parameter by a given fraction of σ."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy

from fieldshift.dali.posterior import NoAnswer, OverBudget
from fieldshift.dali.yardsticks import Level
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
    """The one that gets there first, or the two of a pair."""
    against: str = ""
    """Whose σ that is measured in: ``fisher`` or ``posterior``."""
    note: str = ""


def first_crossing(
    shifts: Callable[[float], Level],
    d_data: Callable[[float], float],
    *,
    fraction: float,
    start: float,
    limit: float = np.inf,
) -> Requirement:
    """March outward with the sign of ``start``, then refine the first crossing.

    Args:
        shifts: Maps an amplitude to the largest shift, in σ.
        d_data: Maps an amplitude to the size of the mismatch.
        fraction: The shift that counts, in σ.
        start: A typical amplitude.
        limit: The largest |amplitude| to try.
    """

    def reach(amplitude: float) -> float:
        return shifts(amplitude).size

    below, level, short = 0.0, 0.0, f"no shift reaches {fraction:g}σ up to"
    above, undefined, failures = np.copysign(min(abs(start), limit), start), np.inf, []
    try:
        for _ in range(140):
            try:
                # To first order no shift in σ exceeds d_data, so nothing is missed below this.
                if not below and d_data(above) > fraction:
                    above *= max(0.9 * fraction / d_data(above), 0.01)
                    continue
                if (level := reach(above)) >= fraction:
                    break
            except (NoAnswer, InputError) as failure:
                # The crossing may still come before the systematic or the model ends.
                failures.append(failure)
                if len(failures) > 12 or isinstance(failure, OverBudget):
                    raise
                undefined, above = abs(above), (below + above) / 2 if below else above / 10
                continue
            if abs(above) >= limit or d_data(above) > OBVIOUS or abs(above) > 1e12 * abs(start):
                break
            if abs(above) > 0.999 * undefined:
                raise failures[-1]
            # Strides overshoot the linear forecast a little, and lengthen while nothing happens.
            growth = np.clip(1.05 * fraction / max(level, 1e-300), 1.1, 2)
            growth = max(growth, min(0.5 * fraction / max(d_data(above), 1e-300), 100))
            further = min(abs(above) * growth, limit, (abs(above) + undefined) / 2)
            below, above = above, np.copysign(further, start)
        if level < fraction:
            reached = f"amplitude {above:.3g}, where d_data = {d_data(above):.3g}"
            return Requirement(np.nan, note=f"{short} {reached}")
        root = scipy.optimize.brentq(
            lambda a: reach(a) - fraction, below, above, xtol=1e-4 * abs(above)
        )
        size, error, name, against, _ = shifts(root)
    except (NoAnswer, InputError) as failure:
        so_far = f"{short} amplitude {below:.3g}; beyond it, " if below else ""
        return Requirement(np.nan, note=f"{so_far}{failure}")
    if (miss := abs(size - fraction)) > 0.02 * fraction + 4 * error:
        note = f"the maximum jumps past {fraction:g}σ here"
        return Requirement(root, 1e-4 * abs(above), name, against, note)
    slope = (level - reach(below)) / abs(above - below)
    return Requirement(root, float(np.hypot(miss, error) / slope), name, against)
