"""Climbing to a posterior's maximum, from many points at once and never outside the bounds.

Steps and slopes are in units of the marginal Fisher errors.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from fieldshift.dali.derivatives.stencil import difference_weights
from fieldshift.dali.posterior import Posterior

__all__ = ["Slopes", "allowed_step", "climb", "measure_slopes", "move"]

# Multiples of a step, central and one-sided, for slopes of second and of fourth order.
NODES = {2: np.array([[-1, 1], [1, 2]]), 4: np.array([[-1, 1, -2, 2], [1, 2, 3, 4]])}
WEIGHTS = {
    order: np.array([difference_weights([0, *row])[1:3, 1:] for row in nodes])
    for order, nodes in NODES.items()
}
INSIDE = 1e-9
"""How far inside a constraint a step aims, so that rounding leaves it allowed."""


@dataclass(frozen=True)
class Slopes:
    first: np.ndarray
    """∂μ/∂x, (points, parameters, rows)."""
    second: np.ndarray
    """The unmixed second derivatives."""
    sides: np.ndarray
    """0 where the differences are central, and else the side that they keep to."""


def measure_slopes(
    posterior: Posterior,
    offsets: np.ndarray,
    residuals: np.ndarray,
    *,
    order: int = 2,
    stretch: float = 1,
) -> Slopes:
    """Finite differences along each axis, one-sided near a bound or a constraint."""
    space, steps = posterior.space, stretch * posterior.steps
    count, size = offsets.shape
    reach = np.diag(steps * order / 2)
    above, below = (
        space.allows((offsets[:, None] + sign * reach).reshape(-1, size)).reshape(count, size)
        for sign in (1, -1)
    )
    # The bounds come first: a model may be called beyond a constraint, but never beyond them.
    fits_above = offsets + order * steps <= space.upper
    fits_below = offsets - order * steps >= space.lower
    sides = np.where(above & below, 0, np.where(fits_above & (above | ~fits_below), 1, -1))
    signed = np.where(sides == 0, 1, sides) * steps
    nodes = NODES[order][np.abs(sides)] * signed[:, :, None]
    points = offsets[:, None, None] + nodes[..., None] * np.eye(size)[:, None]
    nearby = posterior.residuals(points.reshape(-1, size)).reshape(count, size, order, -1)
    differences = WEIGHTS[order][np.abs(sides)] @ (residuals[:, None, None] - nearby)
    scale = (posterior.sigma / signed)[:, :, None]
    return Slopes(differences[:, :, 0] * scale, differences[:, :, 1] * scale**2, sides)


def allowed_step(
    posterior: Posterior, offset: np.ndarray, curvature: np.ndarray, gradient: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The allowed step s that maximizes g·s − ½ s·Hs, and the walls that it ends against."""
    space, sigma = posterior.space, posterior.sigma
    values, vectors = np.linalg.eigh(curvature)
    root = vectors / np.sqrt(np.maximum(np.abs(values), 1e-15 * values.max() + 1e-12))
    step = root @ (root.T @ gradient)
    around = np.zeros_like(step)
    touching = np.zeros(0, dtype=int)
    # Rounds after the first only bring the step back onto a curved constraint.
    for _ in range(8):
        if space.allows(move(posterior, offset, step)[None])[0] and (
            touching.size or space.allows((offset + sigma * step)[None])[0]
        ):
            break
        normals, distances = space.walls(offset + sigma * around, sigma)
        distances[2 * space.size :] -= INSIDE
        walls = np.flatnonzero((distances < 1e12) & np.isfinite(normals).all(axis=1))
        # Lawson and Hanson's dual of the least-distance problem.
        excess = normals[walls] @ (step - around) - distances[walls]
        system = np.vstack([-(normals[walls] @ root).T, excess])
        lengths = np.linalg.norm(system, axis=0) + 1e-300
        goal = np.eye(len(system))[-1]
        weights = nnls(system / lengths, goal)[0] if len(walls) else excess
        miss = system / lengths @ weights - goal
        if not miss[-1] < 0:
            return np.zeros_like(step), touching
        around = step = step - root @ miss[:-1] / miss[-1]
        touching, root = np.union1d(touching, walls[weights > 0]), np.eye(len(step))
    return step, touching


def move(posterior: Posterior, offsets: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The points after the steps, with rounding past a bound undone."""
    space = posterior.space
    return np.clip(offsets + posterior.sigma * steps, space.lower, space.upper)


def climb(
    posterior: Posterior,
    starts: np.ndarray,
    *,
    tolerance: float = 1e-3,
    iterations: int = 100,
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
    moved = active.copy()
    for _ in range(iterations):
        if (stale := moved & active).any():
            slopes[stale] = measure_slopes(posterior, offsets[stale], residuals[stale]).first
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
        going = promised > tolerance**2 + posterior.noise * np.sqrt(chi2[rows])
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
    with np.errstate(over="ignore"):
        values = np.einsum("kr,kr->k", residuals, residuals)
    return np.where(values < 1e100, values, np.inf)


def _steps(
    posterior: Posterior,
    offsets: np.ndarray,
    curvatures: np.ndarray,
    slopes: np.ndarray,
    residuals: np.ndarray,
) -> np.ndarray:
    gradients = slopes @ residuals[:, :, None]
    steps = np.linalg.solve(curvatures, gradients)[:, :, 0]
    for k in np.flatnonzero(~posterior.space.allows(offsets + posterior.sigma * steps)):
        steps[k] = allowed_step(posterior, offsets[k], curvatures[k], gradients[k, :, 0])[0]
    return steps


def _try(
    posterior: Posterior, offsets: np.ndarray, steps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    trial = move(posterior, offsets, steps)
    residuals = np.full((len(trial), len(posterior.mismatch)), np.nan)
    if (allowed := posterior.space.allows(trial)).any():
        residuals[allowed] = posterior.residuals(trial[allowed])
    return trial, residuals
