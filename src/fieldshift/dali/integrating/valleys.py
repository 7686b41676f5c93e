"""Tracing a posterior's thin valleys, whose far ends neither a refit nor a sample would reach.

With BAO data and w0wa, one such arm runs to Ωm = 0. It holds no maximum and a few per cent of the
probability, and it moves the mean by 0.1σ.
"""

from dataclasses import replace

import numpy as np

from fieldshift.dali.integrating.mixture import Mixture
from fieldshift.dali.integrating.nodes import normalized, sobol
from fieldshift.dali.maximizing.ascent import climb, measure_slopes, scattered_starts
from fieldshift.dali.maximizing.refit import Maximum
from fieldshift.dali.posterior import ParameterPosterior

__all__ = ["trace_valleys"]

GENERATIONS = 16
DEPTH = 20
"""The Δχ² to which a valley is followed."""


def trace_valleys(
    posterior: ParameterPosterior, top: Maximum, core: Mixture, seed: int
) -> Mixture | None:
    """Components, in units of σ, on the valley floors that ``core`` leaves uncovered.

    Points are dropped to the floor. Those where the posterior most exceeds the mixture so far
    become components, shaped by the local Fisher matrix, and the next points start around them.
    """
    space, sigma, size = posterior.space, posterior.sigma, posterior.space.size
    count = int(min(np.clip(256 // size, 16, 64), posterior.budget.left / (400 * (size + 1))))
    if count < 8:
        return None
    generator = np.random.default_rng(seed)
    starts = scattered_starts(posterior, top.offset, count, seed)
    typical = -top.chi2 / 2 - core.log_density(top.offset[None] / sigma)[0]
    found: list[tuple[np.ndarray, np.ndarray, float]] = []
    valleys = None
    for _ in range(GENERATIONS):
        ends, chi2 = climb(posterior, starts, tolerance=0.5, iterations=3, friction=10)
        ends, chi2 = ends[chi2 < top.chi2 + DEPTH], chi2[chi2 < top.chi2 + DEPTH]
        known = len(found)
        while len(ends) and len(found) < known + 6:
            mixture = core if valleys is None else core.joined(valleys, 0.5)
            excess = -chi2 / 2 - mixture.log_density(ends / sigma) - typical
            if excess[row := excess.argmax()] < 1:
                break
            point = ends[row : row + 1]
            slopes = measure_slopes(posterior, point, posterior.residuals(point))[0]
            width = np.linalg.inv(np.nan_to_num(slopes @ slopes.T) + 2 * np.eye(size))
            found.append((point[0] / sigma, width, np.linalg.slogdet(width)[1] - chi2[row]))
            ends, chi2 = np.delete(ends, row, axis=0), np.delete(chi2, row)
            centres, widths, masses = (np.array(part) for part in zip(*found, strict=True))
            # The shares go with the root of the probability, which favours the far ends.
            valleys = replace(Mixture.of(centres, widths, 6 + size), shares=normalized(masses / 4))
        if len(found) == known or posterior.budget.spent > posterior.budget.left / 3:
            break
        newest = Mixture.of(centres[known:], 6 * widths[known:], 30)
        starts = newest.draw(sobol(size + 2, 4 * count, generator)) * sigma
        if not len(starts := starts[space.allows(starts)][:count]):
            break
    return valleys
