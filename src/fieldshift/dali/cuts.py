"""The most generous scale cut at which a systematic meets a requirement."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from fieldshift.dali.bias import Bias
from fieldshift.dali.posterior import NoAnswer
from fieldshift.dali.shifts import joined
from fieldshift.dali.yardsticks import Goal, Level
from fieldshift.errors import InputError

__all__ = ["Cut", "SafeCut", "find_safe_cut"]

SAME = 1e-3
"""Scales within this fraction are one, as the same bin of several tracers is."""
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
    note: str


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
    edges = _edges(scales[whole.kept], sign)

    @cache
    def at(place: int, true: bool) -> Cut:
        keep = whole.kept & ~(sign * scales > sign * edges[place])
        return _fitted(bias, amplitude, edges[place], keep, goal, true=true)

    def meets(place: int) -> bool:
        scan[place] = at(place, True)
        return scan[place].level.size <= goal.fraction

    scan = [at(place, False) for place in range(len(edges))]
    sizes = np.array([cut.level.size for cut in scan])
    # The uncut data show by how much a wide posterior or a poor expansion can overstate a shift.
    meets(len(edges) - 1)
    sizes *= np.fmin(1, scan[-1].level.size / (sizes[-1] + 1e-300))
    sizes[-1] = scan[-1].level.size
    padded = np.pad(sizes, 1, constant_values=np.inf)
    dips = ~(sizes > np.minimum(padded[:-2], padded[2:]))
    ceiling = max(NEAR * goal.fraction, np.nanmin(padded))
    hopeful = ~(sizes > np.where(dips, ceiling, goal.fraction))
    best = next((int(place) for place in np.flatnonzero(hopeful)[::-1] if meets(place)), None)
    while best is not None and best + 1 < len(edges) and meets(best + 1):
        best += 1
    return SafeCut(None if best is None else scan[best], scan, _note(scan, best, goal.fraction))


def _edges(scales: np.ndarray, sign: int) -> list[float]:
    """The last scale that each cut keeps, from the strictest."""
    edges: list[float] = []
    for value in np.unique(sign * scales[~np.isnan(scales)])[::-1].tolist():
        if not edges or edges[-1] - value > SAME * abs(value):
            edges.append(value)
    if not edges:
        raise InputError("no data point that is kept has a scale")
    return [sign * edge for edge in edges[::-1]]


def _fitted(
    bias: Bias, amplitude: float, scale: float, keep: np.ndarray, goal: Goal, *, true: bool
) -> Cut:
    whole = bias.forecast
    nothing = np.nan * whole.sigma
    level = Level(np.nan, np.nan, "", "", np.nan)
    cut = Cut(scale, int(keep.sum()), nothing, nothing, nothing, level, "refit" if true else "dali")
    try:
        if (keep != whole.kept).any():
            forecast = whole.cut(keep)
            if not true:
                forecast.expansion_holds = whole.expansion_holds  # a check would cost calls
            bias = Bias(forecast, bias.effect)
        cut = replace(cut, sigma=bias.forecast.sigma)
        shift = bias.checked(amplitude, true=true)
        cut = replace(cut, shift=shift.value, error=shift.error)
        goal = goal if true else replace(goal, sigma="fisher")
        return replace(cut, level=goal.level(bias.forecast, shift))
    except (NoAnswer, InputError) as failure:
        return replace(cut, note=str(failure))


def _note(scan: list[Cut], best: int | None, fraction: float) -> str:
    """What the answer alone would not tell."""
    beyond = scan if best is None else scan[best + 1 :]
    unjudged = [cut for cut in beyond if cut.note and np.isfinite(cut.sigma).all()]
    notes = ["no cut is found to meet the requirement"] if best is None else []
    if unjudged:
        notes.append(
            f"the cut at {unjudged[-1].scale:g} may meet it too, but could not be judged, since "
            f"{unjudged[-1].note}"
        )
    if failing := [cut for cut in scan[: best or 0] if cut.level.size > fraction]:
        notes.append(
            f"a stricter cut, at {failing[-1].scale:g}, does not meet it, so shifts may cancel by "
            "chance"
        )
    return joined(*notes)
