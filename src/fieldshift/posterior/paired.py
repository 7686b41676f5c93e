"""Ensemble means of the exact posterior, from mocks that share their linear field.

The gradient of ln 𝒫 has zero mean in mocks of the model itself. Subtracting it, for the same δ
and the same probe, changes no mean and removes nearly all the scatter.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from fieldshift.errors import InputError
from fieldshift.posterior.ascent import Ascent, NoMaximum
from fieldshift.posterior.forward import Coefficients, ForwardModel
from fieldshift.posterior.marginal import Posterior
from fieldshift.posterior.parameters import Parameters
from fieldshift.statistics import mean_and_error

__all__ = ["MeasuredShift", "mean_curvature", "measure_shift"]

FIELD_CHANGE = 3e-3
"""By how much of itself a finite difference changes the mock."""
ARRIVAL = 1e-3
"""How near to the root the search goes, as a fraction of the whole way."""
SHORTEST = 1e-4
"""The shortest finite difference, in σ."""


def mean_curvature(
    model: ForwardModel, truth: Coefficients, names: Sequence[str], *, seed: int, realization: int
) -> np.ndarray:
    """One draw's estimate of −⟨∂² ln 𝒫/∂b ∂b′⟩ at the truth: the exact Fisher matrix.

    ⟨∂ ln 𝒫/∂b⟩ vanishes whenever b is the truth, so its derivative in b is minus that in the
    truth. The second is taken here: in a weak direction it has far less noise.

    Args:
        model: The operators and the lattice.
        truth: The coefficients that make the mock.
        names: The operators of the matrix's rows and columns.
        seed: Decides the draw.
        realization: Does so too.
    """
    truth, linear = {"delta": 1.0, **truth}, model.linear_field(seed, realization)
    mock = model.at(truth).mock(linear)
    posterior = Posterior(model, mock, probes=1, seed=seed, realization=realization)
    sizes = np.sqrt(np.diag(posterior.data_term(truth, names)) / model.lattice.mode_count)

    def gradient(name: str, change: float) -> np.ndarray:
        changed = model(linear, truth | {name: truth.get(name, 0) + change})
        return posterior.with_field(changed).gradient(truth, names)

    steps = zip(names, FIELD_CHANGE / sizes, strict=True)
    response = np.array([(gradient(name, h) - gradient(name, -h)) / (2 * h) for name, h in steps])
    return (response + response.T) / 2


@dataclass(frozen=True, eq=False)
class MeasuredShift:
    names: tuple[str, ...]
    truth: np.ndarray
    shift: np.ndarray
    """Inferred minus true."""
    error: np.ndarray
    sigma: np.ndarray
    """For one box, from the exact Fisher matrix of the model that is fitted."""
    sigma_error: np.ndarray


class _Pair:
    """The mocks of δ and −δ."""

    def __init__(self, model: ForwardModel, truth: Coefficients, seed: int, number: int) -> None:
        self.model, self.linear = model, model.linear_field(seed, number)
        mocks = [model.at(truth).mock(sign * self.linear) for sign in (1, -1)]
        self.posteriors = [
            Posterior(model, mock, probes=1, seed=seed, realization=number) for mock in mocks
        ]

    def score(self, parameters: Parameters, point: np.ndarray) -> np.ndarray:
        controls = self.model.at(parameters.coefficients(parameters.named(point))).pair(self.linear)
        scores = []
        for posterior, control, sign in zip(self.posteriors, controls, (1, -1), strict=True):
            score = parameters.score(posterior, point)
            twin = posterior.with_field(control, guess=sign * self.linear)
            scores.append(score - parameters.score(twin, point))
        return np.mean(scores, axis=0)


def measure_shift(
    model: ForwardModel,
    truth: Coefficients,
    parameters: Parameters,
    *,
    realizations: int | Iterable[int] = 4,
    seed: int = 1,
) -> MeasuredShift:
    """How far the maximum of the mean posterior lies from the start of ``parameters``.

    Args:
        model: The operators and the lattice.
        truth: The coefficients that make the mocks, which may hold more operators than are fitted.
        parameters: Those of the analysis, starting at their true values.
        realizations: How many pairs of mocks to draw, or their numbers.
        seed: Decides the draws.
    """
    model.require_precision(truth)
    numbers = range(realizations) if isinstance(realizations, int) else realizations
    pairs = [_Pair(model, truth, seed, number) for number in numbers]
    if len(pairs) < 2:
        raise InputError("a measured shift needs two or more realizations, for its error")
    scores = np.zeros((len(pairs), len(parameters.start)))

    def each_score(point: np.ndarray) -> np.ndarray:
        return np.array([pair.score(parameters, point) for pair in pairs])

    def mean_score(point: np.ndarray) -> np.ndarray:
        scores[:] = each_score(point)
        return scores.mean(axis=0)

    start = parameters.origin
    rounding = model.tolerance * model.lattice.mode_count**0.5
    # At a small amplitude σ(α) is far above 1, so the differences are as short as rounding allows.
    difference = max(100 * rounding, SHORTEST)
    scale = parameters.scale(pairs[0].posteriors[0], start)
    ascent = Ascent(start, mean_score(start), scale, difference)
    try:
        ascent.adopt(ascent.differences(lambda at: pairs[0].score(parameters, at), scores[0]))
        ascent.climb(mean_score, max(ARRIVAL * ascent.distance, rounding))
        last_step, curvatures = ascent.step, ascent.differences(each_score, scores)
        if not ascent.adopt(curvatures.mean(axis=0)):
            raise NoMaximum("the mean posterior is flat in some direction")
    except NoMaximum as failure:
        raise NoMaximum(f"{failure}. Raise `box`, or lower the missing coefficients") from None
    true_values, true_slopes = parameters.report(start)
    values, slopes = parameters.report(ascent.point + ascent.step)
    true, covariance = np.array(list(true_values.values())), np.linalg.inv(ascent.curvature)
    axes = true_slopes @ covariance
    variance, variance_error = mean_and_error(np.einsum("ai,nij,aj->na", axes, curvatures, axes))
    return MeasuredShift(
        names=tuple(values),
        truth=true,
        shift=np.array(list(values.values())) - true,
        error=np.hypot(mean_and_error(scores @ covariance @ slopes.T)[1], slopes @ last_step),
        sigma=np.sqrt(variance),
        sigma_error=variance_error / (2 * np.sqrt(variance)),
    )
