"""Making a maximum precise, and finding how precise it is.

This works on slopes, not on values of χ², so a model's noise stops it much later than a climb.
Steps and slopes are in units of the marginal Fisher errors.
"""

from dataclasses import dataclass, replace

import numpy as np

from fieldshift.dali.maximizing.ascent import Slopes, allowed_step, climb, measure_slopes, move
from fieldshift.dali.posterior import NoAnswer, Posterior

__all__ = ["Maximum", "polish"]

TRUSTED = 5e-3
"""The error, in σ, up to which noise may be propagated through the curvature at one point."""


@dataclass(frozen=True)
class Maximum:
    offset: np.ndarray
    chi2: float
    fisher: np.ndarray
    """The local Fisher matrix, in units of the fiducial σ."""
    scatter: np.ndarray
    """The covariance of the numerical error of ``offset``."""
    walls: tuple[str, ...] = ()
    """The bounds and constraints that it lies on."""


@dataclass(frozen=True)
class _Local:
    residual: np.ndarray
    slopes: Slopes
    fisher: np.ndarray
    gradient: np.ndarray
    shaking: np.ndarray
    """The covariance of the gradient's noise."""


def polish(posterior: Posterior, offset: np.ndarray, *, escape: bool = True) -> Maximum:
    """Newton's method with the full curvature, from a point near the maximum."""
    space, sigma = posterior.space, posterior.sigma
    second, centre, last = None, offset, np.inf
    for iteration in range(16):
        # Alternating steps make successive slopes independent, in noise and in truncation.
        stretch = 0.8 if iteration % 2 else 1
        here = _measure(posterior, offset, stretch)
        first = here.slopes.first[0]
        if second is None or np.abs((offset - centre) / sigma).max() > 0.1:
            second, centre = _second(posterior, offset, here.residual, here.slopes, stretch), offset
        # The curvature that counts is that on the floor of the valley.
        damped = here.fisher + 0.1 * np.eye(space.size)
        drop, touching = allowed_step(posterior, offset, damped, here.gradient)
        curvature = here.fisher - second @ (here.residual - drop @ first)
        curvature = _along_walls(posterior, offset, touching, curvature, here.gradient)
        step = allowed_step(posterior, offset, curvature, here.gradient)[0]

        inverse = np.linalg.pinv(curvature, rcond=1e-15, hermitian=True)
        scatter = inverse @ here.shaking @ inverse
        spread, length = np.sqrt(np.abs(np.diag(scatter))), np.abs(step).max()
        stalled = iteration > 2 and 0.8 * last < length < 0.03
        settled = stalled or (np.abs(step) < 1e-5 + 2 * spread).all()
        if spread.max() > 4 * TRUSTED or (iteration and settled):
            break
        offset, last = _moved(posterior, offset, step * min(1, 0.3 / (length + 1e-300))), length
    else:
        if length > 0.1 and spread.max() < TRUSTED:
            raise NoAnswer(_unsettled(posterior, offset))

    values, vectors = np.linalg.eigh(curvature)
    if values[0] < -1e-4 and spread.max() < TRUSTED and escape:
        # A saddle, which a symmetric model can lead straight into.
        aside = allowed_step(posterior, offset, np.eye(space.size), 0.3 * vectors[:, 0])[0]
        end = climb(posterior, _moved(posterior, offset, aside)[None])[0][0]
        return polish(posterior, end, escape=False)
    chi2 = float(np.sum((here.residual - drop @ first) ** 2))
    found = Maximum(offset, chi2, here.fisher, scatter * np.outer(sigma, sigma))
    if spread.max() > TRUSTED:
        found = _bracketed(posterior, found, vectors[:, 0], min(spread.max(), 0.1))
    else:
        # Where noise rules, the last two estimates are equally good.
        step *= 0.5 if spread.max() > 1e-5 else 1
        scatter = found.scatter + np.outer(step * sigma, step * sigma)
        found = replace(found, offset=_moved(posterior, offset, step), scatter=scatter)
    near = np.flatnonzero(space.walls(found.offset, sigma)[1] < 1e-4)
    return replace(found, walls=tuple(space.wall_names[wall] for wall in near))


def _along_walls(
    posterior: Posterior,
    offset: np.ndarray,
    touching: np.ndarray,
    curvature: np.ndarray,
    gradient: np.ndarray,
) -> np.ndarray:
    """The curvature for a point that is pressed against walls, and can only slide along them."""
    space, sigma = posterior.space, posterior.sigma
    normals, distances = space.walls(offset, sigma)
    held = touching[distances[touching] < 1e-3]
    if (held >= 2 * space.size).any():
        forces = np.linalg.lstsq(normals[held].T, gradient)[0]
        turned = [space.walls(offset + 1e-3 * probe, sigma)[0][held] for probe in np.diag(sigma)]
        bend = forces @ (np.array(turned) - normals[held]) / 1e-3
        curvature = curvature + np.nan_to_num(bend + bend.T) / 2
    # Across a wall the posterior may curve either way.
    return curvature + 1e4 * np.abs(curvature).max() * normals[held].T @ normals[held]


def _bracketed(posterior: Posterior, found: Maximum, along: np.ndarray, stride: float) -> Maximum:
    """In a valley too flat for its noise: walk each way until the slope clearly points back."""
    sigma, path, passed, lowest = posterior.sigma, [found.offset], False, np.inf
    for direction in (along, -along):
        offset = found.offset
        for count in range(30):
            stretch = min(1.5 * stride * 1.2**count, 0.15)
            ahead = allowed_step(posterior, offset, np.eye(len(along)), stretch * direction)[0]
            offset = _moved(posterior, offset, ahead)
            for _ in range(2):
                here = _measure(posterior, offset, 0.7)
                across = here.fisher + 1e4 * here.fisher.max() * np.outer(along, along)
                drop = allowed_step(posterior, offset, across, here.gradient)[0]
                offset = _moved(posterior, offset, drop)
            path.append(offset)
            slope = direction @ (here.gradient - here.fisher @ drop)
            doubt = np.sqrt(along @ here.shaking @ along)
            # Slopes are noisier over a long way than χ² itself.
            chi2 = np.sum((here.residual - drop @ here.slopes.first[0]) ** 2)
            lowest = min(lowest, chi2)
            risen = chi2 > lowest + 15 * posterior.noise * np.sqrt(lowest)
            if slope < -2.5 * doubt or risen or ahead @ direction < 1e-3:
                break
            if slope > 3 * doubt:
                path, passed = [offset], True
        else:
            raise NoAnswer(_unsettled(posterior, found.offset))
        if passed:
            break
    points = np.array(path)
    places = points / sigma @ along
    order = np.argsort(places)
    centre = (places.min() + places.max()) / 2
    middle = np.array([np.interp(centre, places[order], column) for column in points[order].T])
    # The maximum may be anywhere in the bracket.
    scatter = np.diag(((points - middle) ** 2).max(axis=0) / 3)
    inverse = sigma[:, None] * np.linalg.inv(across)
    scatter += inverse @ here.shaking @ inverse.T
    return replace(found, offset=middle, chi2=lowest, scatter=scatter)


def _measure(posterior: Posterior, offset: np.ndarray, stretch: float) -> _Local:
    residuals = posterior.residuals(offset[None])
    slopes = measure_slopes(posterior, offset[None], residuals, order=4, stretch=stretch)
    first, residual = _defined(posterior, slopes.first[0]), residuals[0]
    gains = np.where(slopes.sides[0] == 0, 1, 6) * posterior.sigma / (stretch * posterior.steps)
    fisher = first @ first.T
    # Twice the noise's variance: the fiducial prediction has noise too, and the steps are such that
    # truncation is about as large.
    shaking = 2 * posterior.noise**2 * (fisher + np.diag(residual @ residual * gains**2))
    return _Local(residual, slopes, fisher, first @ residual, shaking)


def _moved(posterior: Posterior, offset: np.ndarray, step: np.ndarray) -> np.ndarray:
    trial = move(posterior, offset, step)
    return trial if posterior.space.allows(trial[None])[0] else offset


def _defined(posterior: Posterior, values: np.ndarray) -> np.ndarray:
    if not np.isfinite(values).all():
        raise NoAnswer(f"{posterior.failure()}, next to the maximum; set bounds that exclude it")
    return values


def _unsettled(posterior: Posterior, offset: np.ndarray) -> str:
    return (
        f"the maximum near {posterior.space.describe(offset)} does not settle: the posterior is "
        "too flat there for the model's precision; add priors, or make the model more precise"
    )


def _second(
    posterior: Posterior, offset: np.ndarray, residual: np.ndarray, slopes: Slopes, stretch: float
) -> np.ndarray:
    """∂²μ, (parameters, parameters, rows), from two more calls for each pair of parameters."""
    size, sides = len(offset), slopes.sides[0]
    first, unmixed = slopes.first[0], slopes.second[0]
    second = np.zeros((size, size, len(residual)))
    second[np.arange(size), np.arange(size)] = unmixed
    a, b = np.triu_indices(size, 1)
    lengths = stretch * posterior.steps / posterior.sigma
    for sign in (1, -1) if size > 1 else ():
        moves = np.where(sides == 0, sign, sides) * lengths
        along = moves[:, None] * first + moves[:, None] ** 2 * unmixed / 2
        points = move(posterior, offset, np.diag(moves)[a] + np.diag(moves)[b])
        mixed = residual - posterior.residuals(points) - along[a] - along[b]
        second[a, b] += mixed / (2 * moves[a] * moves[b])[:, None]
    second[b, a] = second[a, b]
    return _defined(posterior, second)
