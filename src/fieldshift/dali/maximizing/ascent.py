"""Climbing toward a posterior's maxima, from many points at once and never outside the bounds.

Steps and slopes are in units of the marginal Fisher errors.
"""

import numpy as np
import scipy

from fieldshift.dali.integrating.nodes import sobol
from fieldshift.dali.posterior import ParameterPosterior

__all__ = ["climb", "measure_slopes", "scattered_starts"]


def scattered_starts(
    posterior: ParameterPosterior, centre: np.ndarray, count: int, seed: int
) -> np.ndarray:
    """Half along the Fisher ellipsoid about ``centre``, out to several σ, and half all over."""
    space, sigma = posterior.space, posterior.sigma
    uniform = sobol(space.size, 4 * count, seed)[: 4 * count]
    along = centre + 3 * scipy.special.ndtri(uniform) @ posterior.root
    reach = np.maximum(5 * sigma, np.abs(space.fiducial))
    bounded = np.isfinite(space.upper - space.lower)
    lower = np.where(bounded, space.lower, np.maximum(space.lower, centre - reach))
    upper = np.where(bounded, space.upper, np.minimum(space.upper, centre + reach))
    half = np.arange(len(uniform))[:, None] // 2 % 2 == 0
    points = np.where(half, along, lower + uniform * (upper - lower))
    for _ in range(30):
        outside = ~space.allows(points)
        points[outside] *= 0.8
    return points[space.allows(points)][:count]


def measure_slopes(
    posterior: ParameterPosterior, offsets: np.ndarray, residuals: np.ndarray
) -> np.ndarray:
    """∂μ, (points, parameters, rows), by forward differences that keep inside the bounds."""
    space, steps = posterior.space, posterior.steps
    signed = np.where(offsets + steps <= space.upper, steps, -steps)
    points = offsets[:, None] + signed[:, :, None] * np.eye(space.size)
    nearby = posterior.residuals(points.reshape(-1, space.size)).reshape(*signed.shape, -1)
    slopes = (residuals[:, None] - nearby) * (posterior.sigma / signed)[:, :, None]
    # An overflow excludes the point.
    return np.where(np.abs(slopes) < 1e50, slopes, np.nan)


@np.errstate(all="ignore")
def climb(
    posterior: ParameterPosterior,
    starts: np.ndarray,
    *,
    tolerance: float = 1e-3,
    iterations: int = 60,
    friction: float = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """Levenberg–Marquardt from each start. Returns the ends and their χ², ∞ if the model failed.

    It stops where the next step would be ``tolerance`` long in the local Fisher metric. With
    ``friction``, points drop to the floor of a valley but hardly slide along it.
    """

    def _chi2(residuals: np.ndarray) -> np.ndarray:
        values = posterior.chi2(residuals)
        return np.where(values < 1e100, values, np.inf)

    offsets, size = starts.copy(), posterior.space.size
    residuals = posterior.residuals(offsets)
    chi2 = _chi2(residuals)
    slopes = np.zeros((len(offsets), size, residuals.shape[1]))
    damping = np.full(len(offsets), 1e-3)
    active = np.isfinite(chi2)
    moved, noise = active.copy(), posterior.noise_size / np.sqrt(residuals.shape[1])
    for _ in range(iterations):
        if (stale := moved & active).any():
            slopes[stale] = measure_slopes(posterior, offsets[stale], residuals[stale])
            active &= np.isfinite(slopes).all(axis=(1, 2))
        rows = np.flatnonzero(active)
        if not len(rows):
            break
        here, slope, score = offsets[rows], slopes[rows], posterior.score(residuals[rows])
        # A parameter that presses against its bound stays there.
        pull = np.einsum("kpr,kr->kp", slope, score)
        slope[here == np.where(pull > 0, posterior.space.upper, posterior.space.lower)] = 0
        curvature = slope @ slope.mT
        floor = friction + 1e-14 * np.trace(curvature, axis1=1, axis2=2)
        curvature += (damping[rows] + floor)[:, None, None] * np.eye(size)
        steps = _steps(curvature, slope, score)
        change = np.einsum("kp,kpr->kr", steps, slope)
        promised = np.einsum("kr,kr->k", change, 2 * score - change)
        # Nothing is gained by steps that change χ² by less than its noise.
        going = promised > tolerance**2 + noise * np.linalg.norm(score, axis=1)
        active[rows] = going
        if not going.any():
            break
        rows, here, slope, curvature = rows[going], here[going], slope[going], curvature[going]
        trial, found = _try(posterior, here, steps[going])
        gain = (chi2[rows] - _chi2(found)) / promised[going]
        # In a curved valley, a second step aimed with the first one's miss lands on the floor.
        if (again := np.isfinite(gain) & (gain < 0.75)).any():
            aim = (posterior.score(found) + change[going])[again]
            bent = _steps(curvature[again], slope[again], aim)
            second, better = _try(posterior, here[again], bent)
            wins = _chi2(better) < _chi2(found[again])
            winners = np.flatnonzero(again)[wins]
            trial[winners], found[winners] = second[wins], better[wins]
            gain = (chi2[rows] - _chi2(found)) / promised[going]
        damping[rows] *= np.select([gain > 0.75, gain > 0.25, gain > 0], [0.2, 1, 3], 10)
        damping[rows] = np.where(gain > 0, damping[rows], np.maximum(damping[rows], 0.03))
        moved[rows] = kept = gain > 0
        offsets[rows[kept]], residuals[rows[kept]] = trial[kept], found[kept]
        chi2 = _chi2(residuals)
    return offsets, chi2


def _steps(curvatures: np.ndarray, slopes: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    return np.linalg.solve(curvatures, slopes @ residuals[:, :, None])[:, :, 0]


def _try(
    posterior: ParameterPosterior, offsets: np.ndarray, steps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    trial = np.clip(offsets + posterior.sigma * steps, posterior.space.lower, posterior.space.upper)
    residuals = np.full((len(trial), len(posterior.mismatch)), np.nan)
    if (allowed := posterior.space.allows(trial)).any():
        residuals[allowed] = posterior.residuals(trial[allowed])
    return trial, residuals
