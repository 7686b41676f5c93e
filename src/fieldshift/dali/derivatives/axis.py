"""A model along one parameter's axis, as a power series plus noise.

The term of order k ≥ 2 is taken to be random, of the size ``height`` (x/``scale``)ᵏ, and every
point to have the same noise. Points that agree only because they lie between the same two jumps
then count for little.
"""

from dataclasses import dataclass

import numpy as np

from fieldshift.dali.likelihood import Likelihood

__all__ = ["AxisFit", "fit_within_scale"]

POWERS = np.arange(2, 18)
SCALES = 2.0 ** np.arange(-5, 11)
"""Those tried, in units of the furthest point."""
NOISES = 10.0 ** np.arange(-18, 1.1)
"""Those tried, in units of the height."""
SAMPLES = 4
INNER = 6
"""The points closest to the fiducial one, which show how far out the series can hold."""
JUMP = 0.1
"""The most that is put down to a jump without clear evidence, in σ of one data point."""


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


def fit_within_scale(
    offsets: np.ndarray, changes: np.ndarray, whiten: Likelihood, floor: float, peak: float
) -> AxisFit:
    """The fit of those points that the series can reach.

    Args:
        offsets: At least three distances from the fiducial point, by rising size and not zero.
        changes: The prediction at each, less the fiducial one.
        whiten: Sets the weight of each data point.
        floor: The least size of the noise.
        peak: The size of a change that matters, or of the largest that this parameter can make.
    """
    count, sizes = min(INNER, len(offsets)), np.abs(offsets)
    while True:
        fit = _fit(offsets[:count], changes[:count], whiten, floor)
        # Where a smooth model levels off or oscillates, the points beyond would pass for noise.
        smooth = fit.noise < 1e-3 * np.linalg.norm(whiten(changes[count - 1]))
        line = fit.scale * np.linalg.norm(whiten(fit.derivatives[0]))
        reach = fit.scale / 4 if smooth and max(line, fit.height) > 0.3 * peak else np.inf
        if count == len(offsets) or sizes[count] > reach:
            break
        count = int(
            np.searchsorted(sizes, min(reach, 8 * sizes[count]) if smooth else reach, "right")
        )
    # A series that breaks down while it is still too small to matter is fitting a jump.
    small = fit.height < min(0.2 * line, 0.3 * peak, JUMP * np.sqrt(whiten.rows))
    if small and count == len(offsets) and fit.scale < 4 * sizes[-1]:
        jump = min(_scatter(offsets, whiten(changes)), fit.height)
        return _fit(offsets, changes, whiten, max(floor, jump))
    return fit


def _fit(offsets: np.ndarray, changes: np.ndarray, whiten: Likelihood, floor: float) -> AxisFit:
    """Gaussian-process regression, with the most likely scale, height and noise."""
    reach, count = abs(offsets[-1]), len(offsets) - 1
    x = offsets / reach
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


def _scatter(offsets: np.ndarray, changes: np.ndarray) -> float:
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
