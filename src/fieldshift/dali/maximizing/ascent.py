"""Climbing to a posterior's maximum, from many points at once and never outside the bounds.

Steps and slopes are in units of the marginal Fisher errors.
"""

import numpy as np
from scipy.special import ndtri

from fieldshift.dali.integrating.nodes import sobol
from fieldshift.dali.posterior import ParameterPosterior

__all__ = ["climb", "measure_slopes", "scattered_starts"]

INSIDE = 1e-9
"""How far inside a constraint a step aims, so that rounding leaves it allowed."""


def scattered_starts(
    posterior: ParameterPosterior, centre: np.ndarray, count: int, seed: int
) -> np.ndarray:
    """Half along the Fisher ellipsoid about ``centre``, out to several σ, and half all over."""
    space, sigma = posterior.space, posterior.sigma
    uniform = sobol(space.size, 4 * count, seed)[: 4 * count]
    along = centre + 3 * ndtri(uniform) @ posterior.root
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


def _allowed_step(
    posterior: ParameterPosterior, offset: np.ndarray, curvature: np.ndarray, gradient: np.ndarray
) -> np.ndarray:
    """The allowed step s that maximizes g·s − ½ s·Hs."""
    from scipy.optimize import nnls  # slow to import

    space, sigma = posterior.space, posterior.sigma
    values, vectors = np.linalg.eigh(curvature)
    root = vectors / np.sqrt(np.maximum(np.abs(values), 1e-15 * values.max() + 1e-12))
    step = root @ (root.T @ gradient)
    around = np.zeros_like(step)
    # Rounds after the first only bring the step back onto a curved constraint.
    for attempt in range(8):
        if space.allows(_move(posterior, offset, step)[None])[0] and (
            attempt or space.allows((offset + sigma * step)[None])[0]
        ):
            break
        normals, distances = space.boundaries(offset + sigma * around, sigma)
        distances[2 * space.size :] -= INSIDE
        near = np.flatnonzero((distances < 1e12) & np.isfinite(normals).all(axis=1))
        # Lawson and Hanson's dual of the least-distance problem.
        excess = normals[near] @ (step - around) - distances[near]
        system = np.vstack([-(normals[near] @ root).T, excess])
        lengths = np.linalg.norm(system, axis=0) + 1e-300
        goal = np.eye(len(system))[-1]
        weights = nnls(system / lengths, goal, maxiter=1000)[0] if len(near) else excess
        miss = system / lengths @ weights - goal
        if not miss[-1] < 0:
            return np.zeros_like(step)
        around = step = step - root @ miss[:-1] / miss[-1]
        root = np.eye(len(step))
    return step


def _move(posterior: ParameterPosterior, offsets: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The points after the steps, with rounding past a bound undone."""
    space = posterior.space
    return np.clip(offsets + posterior.sigma * steps, space.lower, space.upper)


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
        here, slope, residual = offsets[rows], slopes[rows], residuals[rows]
        curvature = slope @ slope.mT
        floor = friction + 1e-14 * np.trace(curvature, axis1=1, axis2=2)
        curvature += (damping[rows] + floor)[:, None, None] * np.eye(size)
        steps = _steps(posterior, here, curvature, slope, residual)
        change = np.einsum("kp,kpr->kr", steps, slope)
        promised = chi2[rows] - _chi2(residual - change)
        # Nothing is gained by steps that change χ² by less than its noise.
        going = promised > tolerance**2 + noise * np.sqrt(chi2[rows])
        active[rows] = going
        if not going.any():
            break
        rows, here, slope, curvature = rows[going], here[going], slope[going], curvature[going]
        trial, found = _try(posterior, here, steps[going])
        gain = (chi2[rows] - _chi2(found)) / promised[going]
        # In a curved valley, a second step aimed with the first one's miss lands on the floor.
        if (again := np.isfinite(gain) & (gain < 0.75)).any():
            aim = (found + change[going])[again]
            bent = _steps(posterior, here[again], curvature[again], slope[again], aim)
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


def _chi2(residuals: np.ndarray) -> np.ndarray:
    values = np.einsum("kr,kr->k", residuals, residuals)
    return np.where(values < 1e100, values, np.inf)


def _steps(
    posterior: ParameterPosterior,
    offsets: np.ndarray,
    curvatures: np.ndarray,
    slopes: np.ndarray,
    residuals: np.ndarray,
) -> np.ndarray:
    gradients = slopes @ residuals[:, :, None]
    steps = np.linalg.solve(curvatures, gradients)[:, :, 0]
    for k in np.flatnonzero(~posterior.space.allows(offsets + posterior.sigma * steps)):
        steps[k] = _allowed_step(posterior, offsets[k], curvatures[k], gradients[k, :, 0])
    return steps


def _try(
    posterior: ParameterPosterior, offsets: np.ndarray, steps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    trial = _move(posterior, offsets, steps)
    residuals = np.full((len(trial), len(posterior.mismatch)), np.nan)
    if (allowed := posterior.space.allows(trial)).any():
        residuals[allowed] = posterior.residuals(trial[allowed])
    return trial, residuals
