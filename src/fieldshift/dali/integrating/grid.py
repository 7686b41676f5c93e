"""Direct integration of a posterior in a few dimensions, on grids that find their own extent."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import scipy

from fieldshift.dali.integrating.nodes import Nodes, failure_note, normalized
from fieldshift.dali.maximizing.refit import Maximum
from fieldshift.dali.posterior import NoAnswer, ParameterPosterior

__all__ = ["integrate", "local_covariance"]

MAX_NODES = 1_500_000
_legendre = cache(lambda count: scipy.special.roots_legendre(count))


def local_covariance(posterior: ParameterPosterior, maximum: Maximum) -> np.ndarray:
    """The inverse Fisher matrix at a maximum, kept from reaching far past the bounds."""
    sigma, space = posterior.sigma, posterior.space
    confinement = np.diag(12 * (sigma / (space.upper - space.lower)) ** 2 + 1e-2)
    return np.linalg.inv(maximum.fisher + confinement) * np.outer(sigma, sigma)


def integrate(
    posterior: ParameterPosterior,
    maxima: Sequence[Maximum],
    *,
    depth: float = 18,
    tolerance: float = 1e-3,
) -> Nodes | None:
    """Gauss–Legendre nodes over all points within ``depth`` of the highest log-density.

    Grids are refined until the mean moves by under ``tolerance`` standard deviations. Returns
    None if half the budget doesn't get there.
    """
    size, top = posterior.space.size, min(maxima, key=lambda maximum: maximum.chi2)
    root = np.linalg.cholesky(local_covariance(posterior, top))
    peaks = np.linalg.solve(root, np.array([each.offset - top.offset for each in maxima]).T).T
    # Unequal, so that no row of nodes lies along a diagonal constraint.
    reach = (1.15 + 0.043 * np.arange(size)) * np.sqrt(2 * depth)
    box = np.array([peaks.min(axis=0) - reach, peaks.max(axis=0) + reach])
    # A grid must not step over a narrow maximum, however well two coarse ones agree.
    narrowest = min(
        np.linalg.svd(np.linalg.solve(root, np.linalg.cholesky(local_covariance(posterior, each))))[
            1
        ].min()
        for each in maxima
    )
    reserve, count, coarse, best = posterior.budget.left / 2, 16, None, None
    while count**size < min(MAX_NODES, posterior.budget.left - reserve) and count < 3000:
        offsets, places, volumes = _grid(posterior, top.offset, root, box, count)
        density = posterior.log_density(offsets)
        held = density > np.fmax.reduce(density, initial=-np.inf) - depth
        if not held.any():
            count = int(1.5 * count)
            continue
        margin = 0.03 * (box[1] - box[0])
        touched = np.array(
            [places[held].min(axis=0) < box[0] + margin, places[held].max(axis=0) > box[1] - margin]
        )
        if touched.any():
            box += np.array([[-0.5], [0.5]]) * touched * (box[1] - box[0])
            if np.abs(box).max() > 1e5:
                raise NoAnswer("the posterior has no end; give the parameters bounds or priors")
            coarse = best = None
            continue
        fine = offsets[held], density[held] + np.log(volumes[held])
        if coarse is not None:
            nodes = _paired(fine, coarse)
            change = max(
                nodes.precision,
                abs(scipy.special.logsumexp(fine[1]) - scipy.special.logsumexp(coarse[1])),
            )
            resolved = len(maxima) == 1 or (box[1] - box[0]).max() < count * narrowest
            if change < 1e-2 and resolved:
                best = nodes, offsets[np.isnan(density)]
                # The change is the coarser grid's error, so one more is worth having if cheap.
                cheap = 100 * count**size < posterior.budget.limit
                if change < (tolerance if cheap else max(tolerance, 1e-3)):
                    break
        coarse, count = fine, int(1.5 * count)
    return None if best is None else replace(best[0], note=failure_note(posterior, *best))


def _grid(
    posterior: ParameterPosterior, centre: np.ndarray, root: np.ndarray, box: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Offsets δ = centre + root z, their z, and their weights.

    ``root`` is triangular, so each inner rule can end exactly on its parameter's bounds.
    """
    space = posterior.space
    abscissae, weights = _legendre(count)
    places, volumes = np.zeros((1, 0)), np.ones(1)
    for axis in range(space.size):
        middle = centre[axis] + places @ root[axis, :axis]
        low = np.maximum(box[0, axis], (space.lower[axis] - middle) / root[axis, axis])
        high = np.minimum(box[1, axis], (space.upper[axis] - middle) / root[axis, axis])
        room = high > low
        half = (high - low)[room, None] / 2
        inner = low[room, None] + half * (1 + abscissae)
        places = np.column_stack([np.repeat(places[room], count, axis=0), inner.ravel()])
        volumes = (volumes[room, None] * half * weights).ravel()
    return centre + places @ root.T, places, volumes


def _paired(fine: tuple[np.ndarray, np.ndarray], coarse: tuple[np.ndarray, np.ndarray]) -> Nodes:
    weights = np.zeros((2, len(fine[0]) + len(coarse[0])))
    weights[0, : len(fine[0])] = normalized(fine[1])
    weights[1, len(fine[0]) :] = normalized(coarse[1])
    return Nodes(np.vstack([fine[0], coarse[0]]), weights, "quadrature")
