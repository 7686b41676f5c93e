"""A model's derivatives through third order at the fiducial point, in the units of the data."""

from dataclasses import dataclass, replace
from math import comb

import numpy as np

from fieldshift.dali.derivatives.stencil import Stencil, call_limit
from fieldshift.dali.derivatives.steps import Axes
from fieldshift.dali.derivatives.validation import undetermined, unexplained_miss
from fieldshift.dali.expansion import Expansion, principal_axes
from fieldshift.dali.likelihood import Likelihood
from fieldshift.dali.monomials import monomials
from fieldshift.dali.parameters import ParameterSpace
from fieldshift.dali.probes import Probes
from fieldshift.errors import InputError

__all__ = ["Derivatives", "differentiate", "plan_stencil"]

ATTEMPTS = 3


@dataclass(frozen=True)
class Derivatives:
    """All that a forecast needs of the model, whatever the systematic or the scale cut."""

    prediction: np.ndarray
    packed: np.ndarray
    """(terms, data), in the order of ``Monomials``."""
    errors: np.ndarray
    """Of the unmixed derivatives, (order, parameter, data)."""
    steps: np.ndarray
    slope_steps: np.ndarray
    """For slopes alone."""
    noise: np.ndarray
    """Samples of the model's numerical noise, (samples, data)."""
    checked: np.ndarray
    """The marginal errors at which the expansion predicted the model, or zeros if it did not."""
    calls: int
    seconds: float
    """The cost of one call."""

    def tensor(self, order: int) -> np.ndarray:
        """∂ⁿm/∂θᵃ…, with the data on the first axis."""
        return np.moveaxis(self.packed[monomials(len(self.steps)).index[order]], -1, 0)

    def expansion(self, space: ParameterSpace, whiten: Likelihood) -> Expansion:
        """Whitened, and with the rows of the Gaussian priors."""
        packed = space.padded(whiten(self.packed))
        packed[: space.size, whiten.rows :] = space.prior
        return Expansion(space.size, packed)


def plan_stencil(probes: Probes) -> tuple[Stencil, Axes]:
    """The search for the steps, which must come before the calls that can all run at once."""
    axes, space, size = Axes(probes), probes.space, probes.space.size
    axes.refine(call_limit(size) - 2 * (size + comb(size + 2, 3)) - 3 * (size + 2))
    steps = axes.steps(3)
    # Along a narrow, curved degeneracy, no steps on the parameters' own axes may be long enough.
    amplified = axes.each("noise") * (axes.sigma / steps) ** 3
    turned = _turned(axes, 1) if amplified.max() > 0.1 and np.isnan(space.steps).all() else None
    return turned or Stencil(steps, axes.lower, axes.upper), axes


def differentiate(probes: Probes) -> Derivatives:
    """Finite differences, or the model's own derivatives, checked against the model a σ away.

    After a failed check the stencil turns to the posterior's own axes, where neither a glitch nor
    a degeneracy amplifies its errors. If it can't, or has already, its steps change.
    """
    supplied = any(each.model.derivatives for each in probes.evaluators)
    if supplied and (len(probes.evaluators) > 1 or len(probes.counts)):
        raise InputError("exact derivatives need a single probe, with a fixed covariance")
    stencil, axes = plan_stencil(probes)
    space, whiten = probes.space, axes.whiten
    adjustable, stretch = np.isnan(space.steps).all() and not supplied, 1.0
    found = _supplied(axes) if supplied else _differences(stencil, axes)
    for attempt in range(ATTEMPTS):
        expansion = found.expansion(space, whiten)
        if undetermined(expansion, whiten(found.errors[0]), space.names):
            break
        miss = unexplained_miss(
            expansion,
            lambda offsets: space.with_priors(whiten(axes.explore(offsets)), offsets),
            space.padded(whiten(found.noise)),
            (axes.lower, axes.upper),
        )
        if miss is None:
            found = replace(found, checked=expansion.sigma)
        if miss is None or not adjustable or attempt == ATTEMPTS - 1:
            break
        # Noise shows first in the cubic term, and steps that are too long in the quadratic one.
        factor = max((100 * miss.size) ** (1 / 3), 2) if miss.power > 2.6 else 0.5
        stretch *= factor
        stencil = _turned(axes, min(factor, 4) if stencil.is_turned else 1) or Stencil(
            axes.steps(3, stretch), axes.lower, axes.upper
        )
        found = _differences(stencil, axes)
    return replace(found, calls=axes.evaluate.calls, seconds=axes.evaluate.seconds)


def _turned(axes: Axes, stretch: float) -> Stencil | None:
    """Along the principal axes of the Fisher ellipsoid, if bounds and constraints leave room."""
    basis = principal_axes(axes.root)
    room = (np.minimum(axes.upper, -axes.lower) / (np.abs(basis) + 1e-300)).min(axis=1) / 3
    step = stretch * max(0.4, 2 * axes.each("noise").max() ** (1 / 3))
    stencil = Stencil.turned(np.minimum(step, room)[:, None] * basis) if room.min() > 0.1 else None
    return stencil if stencil and axes.space.allows(stencil.offsets).all() else None


def _differences(stencil: Stencil, axes: Axes) -> Derivatives:
    """The stencil's, but for the slopes, which the many points on each axis give better."""
    automatic = np.isnan(axes.space.steps)
    for attempt in range(4):
        changes = axes.changes(stencil.offsets)
        if np.isfinite(changes).all():
            break
        if attempt == 3 or not automatic.any():
            raise axes.undefined()
        stencil = Stencil(axes.steps(3, 0.25 ** (attempt + 1)), axes.lower, axes.upper)
    axes.learn(stencil.offsets, changes)
    packed, fitted = stencil.differentiate(changes), axes.each("derivatives").transpose(1, 0, 2)
    size, index = axes.space.size, monomials(axes.space.size).index
    packed[:size] = fitted[0]
    errors = packed[np.array([index[n][(np.arange(size),) * n] for n in (1, 2, 3)])] - fitted
    direction = axes.each("samples")[:, 0]
    lengths = np.linalg.norm(axes.whiten(direction), axis=1) + 1e-100
    errors[0] = (axes.each("slope_error") / lengths)[:, None] * direction
    return _described(axes, packed, errors, stencil.steps)


def _described(axes: Axes, packed: np.ndarray, errors: np.ndarray, step: np.ndarray) -> Derivatives:
    noise = axes.each("noise")[:, None, None] * axes.each("samples")
    noise = noise.reshape(-1, noise.shape[2])
    return Derivatives(axes.prediction, packed, errors, step, axes.steps(1), noise, 0 * step, 0, 0)


def _supplied(axes: Axes) -> Derivatives:
    space, model, points = axes.space, axes.evaluate.evaluators[0].model, len(axes.prediction)
    assert model.derivatives
    where = f"at {space.describe(0 * space.fiducial, digits=10)}"
    try:
        tensors = [np.asarray(t, dtype=float) for t in model.derivatives(space.centre.copy())]
    except Exception as error:
        raise InputError(
            f"the derivatives raised {type(error).__name__} ({error}) {where}"
        ) from error
    shapes = [(points, *[len(space.argument_names)] * order) for order in (1, 2, 3)]
    if (found := [tensor.shape for tensor in tensors]) != shapes:
        raise InputError(f"the derivatives have the shapes {found} instead of {shapes}")
    columns = np.array([space.argument_names.index(name) for name in space.names])
    terms = monomials(space.size).axes
    packed = np.vstack([t[:, *columns[terms[order]]].T for order, t in enumerate(tensors, 1)])
    if not np.isfinite(packed).all():
        raise InputError(f"the derivatives hold a NaN or an infinity {where}")
    measured = axes.each("derivatives")[:, 0]
    wrong = np.linalg.norm(axes.whiten(packed[: space.size] - measured), axis=1)
    for name in np.array(space.names)[wrong > 10 * axes.each("slope_error") + 0.03 / axes.sigma]:
        raise InputError(f"the derivatives' slope in {name} is not the model's, {where}")
    return _described(axes, packed, np.zeros((3, space.size, points)), axes.steps(3))
