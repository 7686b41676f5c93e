"""The steps of the finite differences, from the model's own scales, curvature and noise.

Each starts at the parameter's conditional error. It then moves until the third difference along
that axis stands above the measured noise by the factor at which truncation and noise balance.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fieldshift.dali.covariance import Whitening
from fieldshift.dali.derivatives.stencil import axis_pattern, difference_weights
from fieldshift.dali.model import Evaluator
from fieldshift.dali.parameters import ParameterSpace
from fieldshift.errors import InputError

__all__ = ["Probes", "Steps", "choose_steps"]

EPSILON = np.finfo(float).eps
CHANGE = 0.3
"""The first steps change the prediction by about this many σ."""
NOISE_CALLS = 7


@dataclass(frozen=True)
class Steps:
    sizes: np.ndarray
    noise: np.ndarray
    """Three samples of the model's numerical noise, (3, data)."""


class Probes:
    """Changes of the prediction from its fiducial value. No point is evaluated twice."""

    def __init__(self, evaluate: Evaluator) -> None:
        self.evaluate = evaluate
        origin = np.zeros(evaluate.space.size)
        self.prediction = evaluate(origin[None])[0]
        self.known = {origin.tobytes(): np.zeros(evaluate.size)}

    def __call__(self, offsets: np.ndarray, *, strict: bool = True) -> np.ndarray:
        keys = [offset.tobytes() for offset in offsets + 0.0]  # adding 0 removes the sign of −0
        new = [row for row, key in enumerate(keys) if key not in self.known]
        fresh = self.evaluate(offsets[new], strict=strict)
        fresh -= self.prediction
        self.known |= {keys[row]: change for row, change in zip(new, fresh, strict=True)}
        changes = np.array([self.known[key] for key in keys])
        if strict and not np.isfinite(changes).all():
            self.evaluate(offsets[~np.isfinite(changes).all(axis=1)])
        return changes


def choose_steps(probe: Probes, whiten: Whitening, *, calls: int) -> Steps:
    """Steps for all free parameters, in about ``calls`` calls that the stencil can't reuse."""
    space = probe.evaluate.space
    automatic = np.isnan(space.steps)
    spent = probe.evaluate.calls

    def differences(steps: np.ndarray) -> np.ndarray:
        return whiten(_axis_differences(probe, steps))

    steps, ceiling = _conditional_steps(probe, whiten)
    steps, ceiling, slopes = _within_domain(differences, probe, steps, ceiling)
    first, second, third = np.linalg.norm(slopes, axis=2)

    # Close enough for a quartic to leave nothing but noise.
    with np.errstate(divide="ignore", invalid="ignore"):
        reach = np.fmin(first / second, np.sqrt(first / third))
    noise = _noise(probe, steps * np.clip(np.nan_to_num(5e-4 * reach, nan=1), 1e-4, 2e-3), steps)
    signal = max(float(np.linalg.norm(whiten(probe.prediction))), 1)
    level = max(float(np.sqrt((whiten(noise) ** 2).sum() / len(noise))), EPSILON * signal / 2)
    # Truncation, (h/L)², balances noise, 1/target, where target = (h/L)³ signal/level.
    target = 0.25 * (signal / level) ** 0.4
    ceiling = np.minimum(ceiling, _useful_ceiling(space, slopes[0], steps, signal, level))

    for _ in range(4):
        third_noise = np.sqrt(20) * level
        # A third difference that drowns in the noise is predicted from the first two.
        guess = np.minimum(np.maximum(second, third_noise) ** 2 / (first + level), third_noise)
        growth = (target * third_noise / np.where(third > 3 * third_noise, third, guess)) ** (1 / 3)
        wanted = np.minimum(steps * np.minimum(growth, 100), ceiling)
        moving = automatic & (np.abs(np.log(wanted / steps)) > np.log(1.5))
        if not moving.any() or probe.evaluate.calls - spent > calls:
            break
        steps = np.where(moving, wanted, steps)
        steps, ceiling, slopes = _within_domain(differences, probe, steps, ceiling)
        first, second, third = np.linalg.norm(slopes, axis=2)
    return Steps(steps, noise)


def _conditional_steps(probe: Probes, whiten: Whitening) -> tuple[np.ndarray, np.ndarray]:
    """Steps of a fraction of 1/√F_aa, found with no idea of the units, and their upper limits."""
    space = probe.evaluate.space
    width, side = space.upper - space.lower, np.where(space.upper >= -space.lower, 1, -1)
    with np.errstate(divide="ignore"):
        ceiling = np.minimum(width / 8.001, 1 / np.linalg.norm(space.prior, axis=1))
    natural = np.where(space.fiducial == 0, 0.1, np.abs(space.fiducial))
    natural = np.where(np.isfinite(ceiling), np.maximum(natural, ceiling), natural)
    steps = np.minimum(1e-2 * natural, ceiling)
    if space.constraints:
        normals, distances = (part[2 * space.size :] for part in space.walls(0 * steps, steps))
        clear = distances > 0
        with np.errstate(divide="ignore"):
            room = distances[clear, None] / np.abs(normals[clear])
        ceiling = np.minimum(ceiling, steps * room.min(axis=0, initial=np.inf) / 6.001)
    searching = np.isnan(space.steps)
    steps = np.where(searching, np.minimum(steps, ceiling), space.steps)
    for attempt in range(9):
        axes = np.flatnonzero(searching)
        if not len(axes):
            break
        offsets = np.diag(side * steps)[axes]
        change = np.linalg.norm(whiten(probe(offsets, strict=False)), axis=1)
        factor = np.where(np.isnan(change), 1e-3, CHANGE / np.maximum(change, 1e-6 * CHANGE))
        wanted = np.minimum(steps[axes] * np.maximum(factor, 1e-6), ceiling[axes])
        if attempt > 1 and np.isnan(change).any():
            probe(offsets)
        # A change far from the aim may be noise, or far from linear: look again.
        searching[axes] = np.abs(np.log(wanted / steps[axes])) > np.log(30)
        steps[axes] = np.where(
            np.abs(np.log(wanted / steps[axes])) > np.log(3), wanted, steps[axes]
        )
        if attempt > 1 and not change.all():
            _refuse_unused(space, axes[(change == 0) & searching[axes]])
    return steps, ceiling


def _refuse_unused(space: ParameterSpace, axes: np.ndarray) -> None:
    if len(axes):
        raise InputError(
            f"{', '.join(space.names[axis] for axis in axes)} is unconstrained: the model does "
            "not depend on it; fix it or give it a prior_sigma"
        )


def _axis_differences(probe: Probes, steps: np.ndarray) -> np.ndarray:
    """hⁿ ∂ⁿm along each axis, (order, parameter, data), from points that the stencil shares."""
    space = probe.evaluate.space
    patterns = [axis_pattern(*axis) for axis in zip(steps, space.lower, space.upper, strict=True)]
    offsets = np.array(patterns)[:, :, None] * np.diag(steps)[:, None, :]
    changes = probe(offsets.reshape(-1, space.size), strict=False).reshape(space.size, 4, -1)
    weights = np.array([difference_weights(pattern)[1:] for pattern in patterns])
    return (weights @ changes).transpose(1, 0, 2)


def _within_domain(
    differences: Callable[[np.ndarray], np.ndarray],
    probe: Probes,
    steps: np.ndarray,
    ceiling: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The differences, after shortening for good the steps at which the model fails."""
    for _ in range(3):
        slopes = differences(steps)
        failed = ~np.isfinite(slopes).all(axis=(0, 2))
        if not failed.any():
            return steps, ceiling, slopes
        if not np.isnan(probe.evaluate.space.steps[failed]).all():
            break
        steps = np.where(failed, steps / 10, steps)
        ceiling = np.where(failed, steps, ceiling)
    raise InputError(f"{probe.evaluate.failure}; if it is undefined there, set bounds")


def _noise(probe: Probes, spacing: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """What a quartic leaves of the predictions along a short line through all parameters."""
    space = probe.evaluate.space
    side = np.where(space.upper >= -space.lower, 1, -1)
    # Uneven, so that rounding inside the model can't line up with the points.
    places = np.arange(NOISE_CALLS + 1) + 0.3 * np.sin(np.arange(NOISE_CALLS + 1) ** 2)
    moving = (np.abs(probe(np.diag(side * steps))) > 1e-9 * np.abs(probe.prediction)).any(axis=0)
    changes = probe(places[:, None] * side * spacing)
    # A model that rounds its results stands still along so short a line.
    if (np.diff(changes[:, moving], axis=0) == 0).sum() > NOISE_CALLS * moving.sum() / 10:
        changes = probe(places[:, None] * side * steps / 2)
    return np.linalg.svd(np.vander(places, 5))[0][:, 5:].T @ changes


def _useful_ceiling(
    space: ParameterSpace, first: np.ndarray, steps: np.ndarray, signal: float, level: float
) -> np.ndarray:
    """For axes that show no curvature: the step past which noise matters no more."""
    slopes = np.hstack([first / steps[:, None], space.prior])
    conditional = 1 / np.maximum(np.linalg.norm(slopes, axis=1), level / steps)
    unit = slopes * conditional[:, None]
    inflation = np.diag(np.linalg.inv(unit @ unit.T + 1e-5 * np.eye(space.size)))
    marginal = conditional * np.sqrt(inflation)
    # Rounding alone can need more than that, where the data are very precise.
    from_data = (unit[:, : first.shape[1]] ** 2).sum(axis=1)
    return np.maximum(
        np.clip(300 * level, level ** (1 / 6), 5) * marginal,
        2e-3 * signal * conditional * from_data,
    )
