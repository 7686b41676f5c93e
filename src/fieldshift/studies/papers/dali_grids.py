"""The two integration schemes of the paper's appendix B, for posteriors in two parameters."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import ndtr, roots_legendre

from fieldshift.dali.expansion import Expansion

__all__ = ["Moments", "domain_scan", "grid_estimates", "strip_hellinger", "strip_moments"]

Residuals = Callable[[np.ndarray], np.ndarray]
_legendre = cache(roots_legendre)


@dataclass(frozen=True)
class Moments:
    integral: float
    mean: np.ndarray
    deviation: np.ndarray


def strip_moments(residuals: Residuals, box: np.ndarray, nodes: int) -> Moments:
    """Appendix B.2: Gauss–Legendre in u, and closed forms in v, in which the model is linear.

    ``box`` holds the lower and the upper offsets.
    """
    abscissae, weights = _legendre(nodes)
    half = (box[1, 0] - box[0, 0]) / 2
    u, v = box[0, 0] + half * (1 + abscissae), np.zeros(nodes)
    for _ in range(2):  # the second time from the peak, where rounding is least
        v = np.clip(v, box[0, 1] + 0.1, box[1, 1] - 0.1)
        below, above = (residuals(np.column_stack([u, v + step])) for step in (-0.05, 0.05))
        middle, slope = (below + above) / 2, (above - below) / 0.1
        width = 1 / np.linalg.norm(slope, axis=1)
        to_peak = -(middle * slope).sum(axis=1) * width**2
        chi2 = ((middle + to_peak[:, None] * slope) ** 2).sum(axis=1)
        v = v + to_peak
    ends = (box[:, 1, None] - v) / width
    heights = np.exp(-(ends**2) / 2) / np.sqrt(2 * np.pi)
    mass, tilt = ndtr(ends[1]) - ndtr(ends[0]), heights[0] - heights[1]
    spread = mass + ends[0] * heights[0] - ends[1] * heights[1]
    weights = weights * half * np.exp(-chi2 / 2) * width * np.sqrt(2 * np.pi)
    integral = weights @ mass
    mean = np.array([u * mass, v * mass + width * tilt]) @ weights / integral
    u, v = u - mean[0], v - mean[1]
    squares = np.array([u**2 * mass, v**2 * mass + 2 * v * width * tilt + width**2 * spread])
    return Moments(float(integral), mean, np.sqrt(squares @ weights / integral))


def strip_hellinger(one: Residuals, other: Residuals, box: np.ndarray, nodes: int) -> float:
    """H² = 1 − ∫√(pq), where √(pq) is again the exponential of a sum of squares."""

    def both(offsets: np.ndarray) -> np.ndarray:
        return np.hstack([one(offsets), other(offsets)]) / np.sqrt(2)

    p, q, overlap = (strip_moments(each, box, nodes).integral for each in (one, other, both))
    return abs(1 - overlap / np.sqrt(p * q))


def grid_estimates(
    expansion: Expansion, mismatch: np.ndarray, centre: np.ndarray, *, radius: float, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """Appendix B.3: the mean and the highest point of a size² grid in z = Lᵀ(δ − centre)."""
    total, first, top, peak = 0.0, np.zeros(2), -np.inf, centre
    for _, offsets, density in _grid(expansion, mismatch, centre, radius, size):
        total, first = total + density.sum(), first + density @ offsets
        if density.max(initial=-np.inf) > top:
            top, peak = density.max(), offsets[density.argmax()]
    return first / total, peak


def domain_scan(
    expansion: Expansion, mismatch: np.ndarray, centre: np.ndarray, radii: np.ndarray, step: float
) -> np.ndarray:
    """The mean on the grid of each of the rising ``radii``, (radii, 2), all from the largest."""
    size = round(2 * radii[-1] / step) + 1
    sums = np.zeros((3, len(radii)))
    for places, offsets, density in _grid(expansion, mismatch, centre, radii[-1], size):
        ring = np.searchsorted(radii, np.abs(places).max(axis=1) - step / 4)
        sums += [np.bincount(ring, density * x, len(radii)) for x in (1, *offsets.T)]
    sums = sums.cumsum(axis=1)
    return (sums[1:] / sums[0]).T


def _grid(
    expansion: Expansion, mismatch: np.ndarray, centre: np.ndarray, radius: float, size: int
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Blocks of z, δ and the density, without the points at which that is zero to rounding."""
    axis = np.linspace(-radius, radius, size)
    unwhiten = np.linalg.inv(np.linalg.cholesky(expansion.fisher))
    # The model is a cubic in each coordinate, so 4 × 4 values fix it on the whole grid.
    knots = np.linspace(-radius, radius, 4)
    lagrange = np.vander(axis / radius, 4) @ np.linalg.inv(np.vander(knots / radius))
    lattice = np.stack(np.meshgrid(knots, knots, indexing="ij"), axis=-1).reshape(-1, 2)
    values = (expansion.predict(centre + lattice @ unwhiten) - mismatch).T.reshape(-1, 4, 4)
    floor = -2 * expansion.log_likelihood(centre[None], mismatch)[0]
    for rows in np.array_split(np.arange(size), 1 + size**2 // 100_000):
        chi2 = ((lagrange[rows] @ values @ lagrange.T) ** 2).sum(axis=0) - floor
        i, j = np.nonzero(chi2 < 100)
        places = np.column_stack([axis[rows[i]], axis[j]])
        yield places, centre + places @ unwhiten, np.exp(-chi2[i, j] / 2)
