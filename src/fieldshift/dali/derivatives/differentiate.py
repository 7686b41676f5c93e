"""A model's derivatives through third order at the fiducial point, in the units of the data."""

from dataclasses import dataclass

import numpy as np

from fieldshift.dali.covariance import Whitening
from fieldshift.dali.derivatives.stencil import Stencil
from fieldshift.dali.derivatives.steps import Probes, Steps, choose_steps
from fieldshift.dali.model import Evaluator, Model
from fieldshift.dali.monomials import monomials
from fieldshift.dali.parameters import ParameterSpace
from fieldshift.errors import InputError

__all__ = ["Derivatives", "differentiate", "plan_stencil"]


@dataclass(frozen=True)
class Derivatives:
    """All that a forecast needs of the model, whatever the systematic or the scale cut."""

    prediction: np.ndarray
    packed: np.ndarray
    """(terms, data), in the order of ``Monomials``."""
    errors: np.ndarray
    """Of the unmixed derivatives, (order, parameter, data)."""
    steps: np.ndarray
    noise: np.ndarray
    """Samples of the model's numerical noise, (3, data)."""
    calls: int
    seconds: float
    """The cost of one call."""

    def tensor(self, order: int) -> np.ndarray:
        """∂ⁿm/∂θᵃ…, with the data on the first axis."""
        return np.moveaxis(self.packed[monomials(len(self.steps)).index[order]], -1, 0)


def plan_stencil(
    model: Model, space: ParameterSpace, whiten: Whitening
) -> tuple[Stencil, Steps, Probes]:
    """The search for the steps, which must come before the calls that can all run at once."""
    probe = Probes(Evaluator(model, space, whiten.size))
    steps = choose_steps(probe, whiten, calls=11 * max(space.size, 2))
    return Stencil(steps.sizes, space.lower, space.upper), steps, probe


def differentiate(model: Model, space: ParameterSpace, whiten: Whitening) -> Derivatives:
    """Take the model's own derivatives if it has them, and finite differences if not."""
    if model.derivatives is not None:
        return _supplied(model, space, whiten)
    stencil, steps, probe = plan_stencil(model, space, whiten)
    changes = probe(stencil.offsets)
    probe.known.clear()
    packed, errors = stencil.differentiate(changes)
    calls, seconds = probe.evaluate.calls, probe.evaluate.seconds
    return Derivatives(probe.prediction, packed, errors, steps.sizes, steps.noise, calls, seconds)


def _supplied(model: Model, space: ParameterSpace, whiten: Whitening) -> Derivatives:
    assert model.derivatives is not None
    evaluate, origin = Evaluator(model, space, whiten.size), np.zeros((1, space.size))
    prediction = evaluate(origin)[0]
    where = f"at {space.describe(origin[0], digits=10)}"
    try:
        tensors = [
            np.asarray(t, dtype=float) for t in model.derivatives(space.arguments(origin)[0])
        ]
    except Exception as error:
        raise InputError(
            f"the derivatives raised {type(error).__name__} ({error}) {where}"
        ) from error
    shapes = [(whiten.size, *[len(space.argument_names)] * order) for order in (1, 2, 3)]
    if (found := [tensor.shape for tensor in tensors]) != shapes:
        raise InputError(f"the derivatives have the shapes {found} instead of {shapes}")
    columns = np.array([space.argument_names.index(name) for name in space.names])
    axes = monomials(space.size).axes
    packed = np.vstack([t[:, *columns[axes[order]]].T for order, t in enumerate(tensors, 1)])
    if not np.isfinite(packed).all():
        raise InputError(f"the derivatives hold a NaN or an infinity {where}")

    # Refits away from the fiducial point still need steps: a tenth of the conditional error.
    slopes = np.linalg.norm(np.hstack([whiten(packed[: space.size]), space.prior]), axis=1)
    steps = np.minimum(0.1 / np.maximum(slopes, 1e-100), (space.upper - space.lower) / 8.001)
    steps = np.where(np.isnan(space.steps), steps, space.steps)
    errors, noise = np.zeros((3, space.size, whiten.size)), 1e-15 * prediction[None]
    return Derivatives(prediction, packed, errors, steps, noise, evaluate.calls, evaluate.seconds)
