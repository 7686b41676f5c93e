"""The true model's maximum in few calls, and how precise it is.

Each round measures the model's value and slopes at one point, and then maximizes a surrogate that
has the expansion's curvature. The end is set by slopes, not by values of χ², so a model's noise
stops it much later than a plain climb.
"""

from dataclasses import dataclass, replace

import numpy as np

from fieldshift.dali.maximizing.differences import LocalModel
from fieldshift.dali.maximizing.surrogate import Surrogate
from fieldshift.dali.posterior import NoAnswer

__all__ = ["Maximum", "refit"]

SETTLED = 5e-4
"""A last step, in σ, that is short enough. It is taken, and also counted as an error."""
TRUSTED = 2e-3
"""The error, in σ, up to which a bending model's noise may be carried through the curvature."""


@dataclass(frozen=True)
class Maximum:
    offset: np.ndarray
    chi2: float
    fisher: np.ndarray
    """The local Fisher matrix, in units of the fiducial σ."""
    errors: np.ndarray
    """Independent numerical errors of ``offset``, one a row."""
    boundaries: tuple[str, ...] = ()
    """The bounds and constraints that it lies on."""


def refit(local: LocalModel, rival: np.ndarray | None = None) -> Maximum | None:
    """A trust-region search from the anchor. None once it heads for the ``rival`` maximum."""
    sigma, radius, last = local.posterior.sigma, 1.0, np.inf
    central_rounds, escaped = 0, False
    for _ in range(50):
        anchor, stuck = local.surrogate.anchor, radius < SETTLED
        trial = local.surrogate.maximum(local.posterior, anchor, 0.1 if stuck else radius)
        step = np.abs(trial - anchor) / sigma
        if rival is not None and np.abs((trial - rival) / sigma).max() < 0.2:
            return None
        found, spread, downhill, firm = _described(local, trial)
        enough = SETTLED + np.maximum(3 * spread, firm * np.minimum(8 * spread, 0.02))
        settled = step.max() < 0.99 * radius and (step < enough).all()
        trusted = spread.max() < TRUSTED or firm or local.posterior.nearly_linear
        stalled = stuck or central_rounds > 5 or step.max() < 0.3 * (not trusted)
        stalled = stalled or 0.7 * last < step.max() < 0.03
        close = central_rounds or step.max() < min(100 * spread.max(), 0.2)
        if not local.central and (settled or stalled or close):
            local.make_central(thorough=not firm)
            radius, last, central_rounds = max(radius, 0.1), np.inf, central_rounds + 1
            continue
        if settled and downhill is not None and spread.max() < TRUSTED and not escaped:
            # A saddle, which a symmetric model can lead straight into.
            local.move(downhill)
            central_rounds, escaped = 0, True
        elif settled or stalled:
            return found if settled and trusted else _bracketed(local, found, settled=settled)
        else:
            radius = _try(local, trial, radius)
            last = np.inf if local.surrogate.anchor is anchor else step.max()
    raise _unsettled(local, local.surrogate.anchor)


def _try(local: LocalModel, trial: np.ndarray, radius: float) -> float:
    """Move to ``trial`` unless χ² is worse there, and return the next radius."""
    posterior, anchor = local.posterior, local.surrogate.anchor
    here, miss = local.chi2(anchor), local.miss(trial[None])[0]
    length = np.abs((trial - anchor) / posterior.sigma).max()
    noise = 3 * local.noise(anchor) + posterior.noise_size**2
    if (gain := here - posterior.chi2(local.residual(trial) - miss) + noise) > 0:
        good = gain > (here - local.chi2(trial)) / 2
        local.move(trial, miss)
        return max(radius, 2 * length) if good else max(length / 2, radius / 4)
    if local.shows_curvature(trial, miss):
        local.surrogate = local.surrogate.through(trial, miss)
        return 0.6 * length
    return length / 4


def _described(
    local: LocalModel, offset: np.ndarray
) -> tuple[Maximum, np.ndarray, np.ndarray | None, bool]:
    """The surrogate's maximum, and what decides whether to end there.

    That is its errors from noise in σ, for a saddle a point downhill, and whether it is firm: about
    as narrow in every direction as the fiducial posterior, so that no error is much amplified.
    """
    posterior, residual = local.posterior, local.residual(offset)
    space, sigma, root = posterior.space, posterior.sigma, posterior.root
    first, bend = local.surrogate.derivatives(offset, score := posterior.score(residual))
    curvature, truth = posterior.likelihood.curvature, posterior.mismatch
    hessian = curvature(truth, residual, root @ first) - root @ bend @ root.T
    values, vectors = np.linalg.eigh(hessian)
    inverse = (vectors / (np.abs(values) + 1e-12)) @ vectors.T @ root
    noisy, bent = (rows @ root.T @ inverse for rows in local.gradient_errors(residual, first))
    near = space.boundaries(offset, 1e-4 * sigma)
    # SLSQP goes by values, which leave half the digits to a Newton step.
    if np.abs((newton := root @ first @ score @ inverse) / sigma).max() < 1e-4 and not near:
        offset = offset + newton
    found = Maximum(
        offset=offset,
        chi2=float(posterior.chi2(residual)),
        fisher=curvature(truth - residual, 0 * residual, sigma[:, None] * first),
        errors=np.vstack([offset - local.surrogate.anchor, noisy, bent]),
        boundaries=near,
    )
    downhill = np.clip(offset + 0.3 * vectors[:, 0] @ root, space.lower, space.upper)
    saddle = values[0] < -1e-4 and not near
    firm = min(values[0], np.linalg.svd(root @ first, compute_uv=False)[-1] ** 2) > 0.25
    return found, np.linalg.norm(noisy, axis=0) / sigma, downhill if saddle else None, bool(firm)


def _bracketed(local: LocalModel, found: Maximum, *, settled: bool) -> Maximum:
    """Where the curvature is in doubt: walk the valley each way until χ² has clearly risen.

    The parameter that moves most along it is held at each stop, and the others are refitted.
    """
    posterior, start = local.posterior, local.surrogate
    space, sigma, root = posterior.space, posterior.sigma, posterior.root
    held = int(np.abs(np.linalg.eigh(found.fisher)[1][:, 0]).argmax())
    noise = local.noise(found.offset) + 1e-8
    width = np.linalg.inv(found.fisher + 1e-2 * np.eye(space.size))[held, held]
    stride = np.clip(np.sqrt(15 * noise * width), 0.06, 0.2) * root[:, held] @ root / sigma[held]
    stops = [_floor(local, found.offset, held, noise)]
    for move in (stride, -stride):
        offset = stops[0][0]
        for _ in range(20):
            ahead = np.clip(offset + move, space.lower, space.upper)
            if abs(ahead - offset)[held] < 1e-6 * sigma[held]:
                break
            ahead = start.maximum(posterior, ahead, 0.3, held) if offset is stops[0][0] else ahead
            ahead, chi2 = _floor(local, ahead, held, noise)
            if (space.excess(ahead[None]) > 1e-6).any():
                break
            stops.append((ahead, chi2))
            if chi2 > min(value for _, value in stops) + 8 * noise:
                break
            move, offset = ahead - offset, ahead
            move *= np.clip(0.2 * sigma[held] / abs(move[held]), 1, 1.5)
        else:
            raise _unsettled(local, found.offset)
    points, values = map(np.array, zip(*sorted(stops, key=lambda stop: stop[0][held]), strict=True))
    if settled and len(stops) == 3 and values.argmin() == 1:
        # The slopes were right, and more precise, but for how far χ² leans to one side.
        lean = (points[2] - points[0]) * (values[0] - values[2]) / (values @ [4, -8, 4])
        return replace(found, errors=np.vstack([found.errors, lean]))
    # The maximum may be anywhere that χ² is within its noise of the lowest.
    places = np.union1d(np.linspace(points[0, held], points[-1, held], 400), points[:, held])
    low = places[np.interp(places, points[:, held], values) <= values.min() + 4 * noise]
    nearest = np.sort(np.abs(points[:, held] - low.mean()))[:2].max()
    span = np.append(low.mean() + np.array([0, -0.7, 0.7]) * nearest, low)
    valley = np.array([np.interp(span, points[:, held], column) for column in points.T]).T
    # Across the valley, the errors are those of the last stop.
    residual = local.residual(local.surrogate.anchor)
    first = local.surrogate.derivatives(local.surrogate.anchor, residual)[0]
    free = np.delete(np.diag(sigma), held, axis=0)
    inverse = np.linalg.pinv(free @ first).T
    across = np.vstack(local.gradient_errors(residual, first)) @ free.T @ inverse @ inverse.T @ free
    errors = np.vstack([np.diag(np.abs(valley - valley[0]).max(axis=0) / 2), across])
    return replace(found, offset=valley[0], chi2=float(values.min()), errors=errors)


def _floor(
    local: LocalModel, offset: np.ndarray, held: int, noise: float
) -> tuple[np.ndarray, float]:
    """The best fit with one parameter held, and its χ². Gauss–Newton steps need no curvature."""
    linear = Surrogate.of(local.surrogate.expansion.truncated(1))
    radius, last = 0.3, np.inf
    for _ in range(10):
        local.surrogate = replace(linear, anchor=offset)
        local.move(offset)
        local.make_central(thorough=True)
        local.surrogate = replace(local.surrogate, curvature=linear.curvature)
        before = local.chi2(offset)
        radius, last = radius / 3 if before > last else radius, before
        offset = local.surrogate.maximum(local.posterior, offset, radius, held)
        if before - (chi2 := local.chi2(offset)) < 2 * noise + 1e-5:
            return offset, chi2
    raise _unsettled(local, offset)


def _unsettled(local: LocalModel, offset: np.ndarray) -> NoAnswer:
    return NoAnswer(
        f"the maximum near {local.posterior.space.describe(offset)} does not settle: the posterior "
        "has no end there, or is too flat for the model's precision; add bounds or priors, or make "
        "the model more precise"
    )
