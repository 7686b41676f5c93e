"""A model along one parameter's axis, as a power series plus noise.

The term of order k ≥ 2 is taken to be random, of the size ``height`` (x/``scale``)ᵏ, and every
point to have the same noise. Points that agree only because they lie between the same two jumps
then count for little, and so do points too far out for the series.
"""

from dataclasses import dataclass

import numpy as np

from fieldshift.dali.covariance import Whitening

__all__ = ["AxisFit", "fit_axis", "scatter"]

POWERS = np.arange(2, 18)
SCALES = 2.0 ** np.arange(-5, 11)
"""Those tried, in units of the furthest point."""
NOISES = 10.0 ** np.arange(-18, 1.1)
"""Those tried, in units of the height."""
SAMPLES = 4


@dataclass(frozen=True)
class AxisFit:
    """Vectors are in the units of the data. Sizes are norms of whitened vectors."""

    derivatives: np.ndarray
    """The first three, (order, data)."""
    slope_error: float
    scale: float
    height: float
    noise: float
    """Of a smooth model, this is the most that the points could hide."""
    samples: np.ndarray
    """Of the noise, (SAMPLES, data), with a mean square size of 1."""


def fit_axis(offsets: np.ndarray, changes: np.ndarray, whiten: Whitening, floor: float) -> AxisFit:
    """Gaussian-process regression, with the most likely scale, height and noise.

    Args:
        offsets: At least three distances from the fiducial point, none of them zero.
        changes: The prediction at each, less the fiducial one.
        whiten: Sets the weight of each data point.
        floor: The least size of the noise.
    """
    order, reach = np.argsort(np.abs(offsets)), np.abs(offsets).max()
    x, changes, count = offsets[order] / reach, changes[order], len(offsets) - 1
    # The first row is a chord's slope. The others are blind to straight lines, so need no prior.
    contrasts = np.eye(len(x))
    contrasts[:, 0] = np.append(1, -x[1:]) / x[0]
    series = contrasts @ (x[:, None] / SCALES[:, None, None]) ** POWERS
    white = np.column_stack([contrasts, -contrasts.sum(axis=1)])
    mixing = np.empty((len(SCALES), len(NOISES), len(x), len(POWERS) + len(x) + 1))
    mixing[..., : len(POWERS)] = series[:, None]
    mixing[..., len(POWERS) :] = NOISES[:, None, None] * white

    observed = contrasts @ changes
    compressed = np.linalg.qr(whiten(observed[1:]).T, mode="r").T
    roots = np.linalg.qr(mixing[..., 1:, :].mT, mode="r").mT
    with np.errstate(all="ignore"):
        innovations = _solve_lower(roots, np.hstack([compressed, floor * white[1:]]))
        heights = np.sqrt((innovations**2).sum(axis=(2, 3)) / count)
        score = -count * np.log(heights) - np.log(np.abs(np.einsum("...ii->...i", roots))).sum(-1)
        # Where the points can't tell, assume more noise and less curvature.
        score += 0.5 * np.log(heights * NOISES) + 0.3 * np.log(SCALES)[:, None]
    best = np.unravel_index(np.nanargmax(score), score.shape)
    scale, height = reach * SCALES[best[0]], heights[best]

    basis, root = np.linalg.qr(mixing[best][1:].T)
    latent = basis @ _solve_lower(root.T, observed[1:])
    chord = mixing[best][0]
    slope = (observed[0] - chord @ latent) / reach
    error = height * np.linalg.norm(chord - basis @ (chord @ basis)) / reach
    residuals = latent[len(POWERS) :]
    weights = np.cos(np.outer(np.arange(1, SAMPLES + 1), np.arange(len(residuals)) ** 2))
    samples = weights @ residuals
    if not (size := np.linalg.norm(whiten(samples))):
        size = np.linalg.norm(whiten(samples := np.ones_like(samples)))
    return AxisFit(
        derivatives=np.array([slope, 2 * latent[0] / scale**2, 6 * latent[1] / scale**3]),
        slope_error=float(error),
        scale=float(scale),
        height=float(height),
        noise=float(max(height * NOISES[best[1]], floor)),
        samples=samples * np.sqrt(SAMPLES) / size,
    )


def scatter(offsets: np.ndarray, changes: np.ndarray) -> float:
    """The typical size of what a cubic leaves of the ``changes`` at ``offsets``."""
    blind = np.linalg.svd(np.vander(np.append(offsets, 0) / np.abs(offsets).max(), 4))[0][:-1, 4:]
    return float(np.linalg.norm(blind.T @ changes) / np.sqrt(blind.shape[1]))


def _solve_lower(lower: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Forward substitution, for a stack of matrices whose rows differ too much in size to pivot."""
    solution = np.empty((*lower.shape[:-1], right.shape[1]))
    for i, row in enumerate(right):
        known = (lower[..., i, None, :i] @ solution[..., :i, :])[..., 0, :]
        solution[..., i, :] = (row - known) / lower[..., i, i, None]
    return solution
