"""The most generous scale cut at which a systematic meets a requirement."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from fieldshift.dali.bias import Bias
from fieldshift.dali.posterior import NoAnswer
from fieldshift.dali.yardsticks import Goal, Level
from fieldshift.errors import InputError

__all__ = ["Cut", "SafeCut", "find_safe_cut"]

NEAR = 3
"""A dip of the expansion's shift to this many times the requirement is tried on the model."""


@dataclass(frozen=True)
class Cut:
    """The data points up to one scale. The arrays are for each of ``Forecast.names``."""

    scale: float
    points: int
    sigma: np.ndarray
    shift: np.ndarray
    error: np.ndarray
    level: Level
    method: str
    """``refit`` for the true model's shift, or ``dali`` for its expansion's, in Fisher's σ."""
    note: str = ""
    """Why there is no shift."""


@dataclass(frozen=True)
class SafeCut:
    cut: Cut | None
    """The most generous that meets the requirement on the true model, if any does."""
    scan: list[Cut]
    """Every cut, from the strictest."""


def find_safe_cut(
    bias: Bias, amplitude: float, scales: np.ndarray, sign: int, goal: Goal
) -> SafeCut:
    """Scan the cuts on the expansion, and settle on the true model each that may be the answer.

    Args:
        bias: The systematic, on the data that the cuts start from.
        amplitude: Of the systematic.
        scales: Of each data point. One with NaN is never cut.
        sign: 1 if a cut is a largest scale, such as ℓ, and −1 if it is a smallest one, such as θ.
        goal: The requirement.
    """
    whole = bias.forecast
    # A fault in these is the caller's, and no cut's.
    goal.columns(whole)
    bias.mismatch(amplitude)
    edges = sign * np.unique(sign * scales[whole.kept & ~np.isnan(scales)])

    @cache
    def at(place: int, true: bool) -> Cut:
        keep, nothing = whole.kept & ~(sign * scales > sign * edges[place]), np.nan * whole.sigma
        level, method = Level(np.nan, np.nan, "", "", np.nan), "refit" if true else "dali"
        cut = Cut(float(edges[place]), int(keep.sum()), nothing, nothing, nothing, level, method)
        try:
            forecast = whole if (keep == whole.kept).all() else whole.cut(keep)
            cut = replace(cut, sigma=forecast.sigma)
            if not true:
                forecast.expansion_holds = whole.expansion_holds
            shift = (bias if forecast is whole else Bias(forecast, bias.effect)).checked(
                amplitude, true=true
            )
            cut = replace(cut, shift=shift.value, error=shift.error)
            return replace(cut, level=(goal if true else fisher).level(forecast, shift))
        except (NoAnswer, InputError) as failure:
            return replace(cut, note=str(failure))

    def meets(place: int) -> bool:
        scan[place] = at(place, True)
        return scan[place].level.size <= goal.fraction

    fisher = replace(goal, sigma="fisher")
    scan = [at(place, False) for place in range(len(edges))]
    sizes = np.array([np.inf, *(cut.level.size for cut in scan), np.inf])
    dips = ~(sizes[1:-1] > np.minimum(sizes[:-2], sizes[2:]))
    ceiling = max(NEAR * goal.fraction, np.nanmin(sizes))
    hopeful = ~(sizes[1:-1] > np.where(dips, ceiling, goal.fraction))
    best = next((int(place) for place in np.flatnonzero(hopeful)[::-1] if meets(place)), None)
    while best is not None and best + 1 < len(edges) and meets(best + 1):
        best += 1
    return SafeCut(None if best is None else scan[best], scan)
