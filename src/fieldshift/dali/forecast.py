"""A model, its parameters and a covariance: all that a systematic's effect is measured against."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from fieldshift.dali.bias import Bias
from fieldshift.dali.covariance import Whitening, checked_covariance
from fieldshift.dali.derivatives.accuracy import derivative_accuracy, refuse_unconstrained
from fieldshift.dali.derivatives.differentiate import Derivatives, differentiate
from fieldshift.dali.distances import joint_shift
from fieldshift.dali.expansion import Expansion
from fieldshift.dali.formulas import find_name
from fieldshift.dali.integrating.nodes import Nodes
from fieldshift.dali.model import SLOW, Evaluator, Model
from fieldshift.dali.parameters import GaussianPrior, Parameter, ParameterSpace
from fieldshift.dali.posterior import Budget, NoAnswer, Posterior
from fieldshift.dali.shifts import Estimate, Shift
from fieldshift.dali.solver import Effort, Solver
from fieldshift.dali.systematics import Systematic, mismatch_function
from fieldshift.errors import InputError

__all__ = ["Forecast"]

CHECK_SECONDS = 300
"""By default each check may call the model for about this long."""
FLOPS = 2e10
"""A second's worth of matrix products, for budgets that don't vary from run to run."""
LIKELIHOODS = ("fisher", "doublet", "triplet")


class Forecast:
    """Takes the model's derivatives once, and then answers for any systematic.

    ``covariance`` is a matrix or a vector of variances, and ``simulations`` the number that it was
    estimated from, for the Hartlap factor. ``keep`` is a scale cut: indices, or a mask.
    ``derivatives`` are those of another forecast of the same model and parameters.
    ``check_calls`` is the budget of each check, which by default follows the model's cost.
    """

    def __init__(
        self,
        model: Model | Callable[[np.ndarray], ArrayLike],
        parameters: Mapping[str, Parameter | float],
        covariance: ArrayLike,
        *,
        priors: Sequence[GaussianPrior] = (),
        constraints: Sequence[str] = (),
        derived: Mapping[str, str] | None = None,
        simulations: int | None = None,
        keep: ArrayLike | None = None,
        derivatives: Derivatives | None = None,
        check_calls: int | None = None,
        series_order: int = 5,
        response_order: int = 6,
        seed: int = 1,
    ) -> None:
        model = model if isinstance(model, Model) else Model(model)
        space = ParameterSpace(parameters, priors=priors, constraints=constraints, derived=derived)
        covariance = checked_covariance(covariance, factorize=False)
        self.space, self.names = space, space.reported_names
        self.series_order, self.response_order, self.seed = series_order, response_order, seed
        self.whiten = Whitening(covariance, keep=keep, simulations=simulations)
        if derivatives is None:
            # Steps come from all the data, so that every scale cut shares them.
            whole = self.whiten if keep is None and not simulations else Whitening(covariance)
            derivatives = differentiate(model, space, whole)
        self.derivatives = derivatives

        packed = self._with_priors(self.whiten(derivatives.packed))
        packed[: space.size, self.whiten.rows :] = space.prior
        self.expansion = Expansion(space.size, packed)
        refuse_unconstrained(self.expansion, self.whiten(derivatives.errors[0]), space.names)
        self.fisher = self.expansion.fisher
        probes = np.diag(1e-4 * self.expansion.sigma)
        changes = (space.reported(probes) - space.reported(-probes)) / 2
        self.gradients = changes / np.diag(probes)[:, None]
        """Of the free and derived parameters with respect to the free ones."""
        self.covariance = self.gradients.T @ self.expansion.covariance @ self.gradients
        self.sigma = np.sqrt(np.diag(self.covariance))
        """The marginal Fisher error of each of ``names``, Gaussian priors included."""
        for name in np.array(self.names)[~(self.sigma > 0)]:
            raise InputError(f"the derived parameter {name} has no slope at the fiducial point")

        self._evaluate = Evaluator(model, space, self.whiten.size, seconds=derivatives.seconds)
        self.seconds_per_call = derivatives.seconds + self.whiten.flops / FLOPS
        """The cost of the true posterior at one point."""
        self.check_calls = self._default_budget() if check_calls is None else check_calls

    def shift(
        self, systematic: Systematic, amplitude: float = 1, *, estimator: str = "map"
    ) -> Shift:
        """The checked shift of the ``map`` or the ``mean``, with the approximations beside it."""
        return self.bias(systematic).shift(amplitude, estimator=estimator)

    def bias(self, systematic: Systematic) -> Bias:
        """A systematic's effect, to ask at many amplitudes or for samples and requirements."""
        mismatch = mismatch_function(systematic, self.derivatives.prediction, self.whiten)
        return Bias(self, lambda amplitude: self._with_priors(mismatch(amplitude)))

    def joint(self, shift: Shift, names: Sequence[str]) -> float:
        """The shift of some parameters together, in σ of their marginal Fisher ellipse."""
        columns = [find_name(name, self.names) for name in names]
        return joint_shift(shift.value[columns], self.covariance[np.ix_(columns, columns)])

    @property
    def checking_calls(self) -> int:
        """Model calls so far, apart from those for the derivatives."""
        return self._evaluate.calls

    @property
    def accuracy(self) -> dict[int, tuple[float, float]]:
        """By order, the norm of the derivatives and of their error, in units of σ."""
        errors = self.whiten(self.derivatives.errors)
        return derivative_accuracy(self.expansion, errors, self.derivatives.steps)

    @cached_property
    def noise(self) -> float:
        """The model's measured numerical noise, in σ of one data point."""
        return float(np.sqrt(np.mean(self.whiten(self.derivatives.noise) ** 2)))

    @cached_property
    def unbiased(self) -> Bias:
        """No systematic at all."""
        return self.bias(np.zeros(self.whiten.size))

    @cached_property
    def unbiased_mean(self) -> Estimate:
        """What every shift of the mean is counted from, Eq. 21."""
        try:
            return self.unbiased.mean(0)
        except NoAnswer as failure:
            return Estimate.missing(len(self.names), str(failure))

    @property
    def reference_nodes(self) -> Nodes:
        """The unbiased DALI posterior, far into the tails that high orders of the response feel."""
        if isinstance(self._reference, NoAnswer):
            raise self._reference
        return self._reference

    def solver(self, mismatch: Callable[[float], np.ndarray], likelihood: str) -> Solver:
        """For the ``true`` posterior, or the ``fisher``, ``doublet`` or ``triplet`` one."""
        size, first = self.space.size, self.expansion.first
        starts = int(np.clip(320 // size, 16, 64))
        if likelihood == "true":
            predict, noise = self._predict, self.noise
            effort = Effort(self.check_calls, starts, 2, 0.01, True, self.seed)
        else:
            order = 1 + find_name(likelihood, LIKELIHOODS, "likelihood")
            expansion = self.expansion if order == 3 else self.expansion.truncated(order)
            predict, noise = expansion.predict, 0
            calls = np.clip(FLOPS / expansion.packed.size, 2e4, 3e6 if size <= 3 else 3e5)
            effort = Effort(calls, starts // 4 if calls > 1e5 else 0, 3, 0.02, False, self.seed)
        unbiased = Posterior(
            space=self.space,
            predict=predict,
            mismatch=np.zeros(first.shape[1]),
            covariance=self.expansion.covariance,
            steps=self.derivatives.steps,
            noise=noise,
            budget=Budget(),
            failure=lambda: self._evaluate.failure,
        )
        return Solver(unbiased, mismatch, first, effort)

    @cached_property
    def _reference(self) -> Nodes | NoAnswer:
        try:
            return self.unbiased.dali.nodes(0, depth=50, tolerance=1e-6)
        except NoAnswer as failure:
            return failure

    def _predict(self, offsets: np.ndarray) -> np.ndarray:
        slow = self.derivatives.seconds > SLOW
        changes = self._evaluate(offsets, strict=False, store=slow)
        changes -= self.derivatives.prediction
        with np.errstate(over="ignore", invalid="ignore"):
            whitened = self.whiten(changes)
        if not self.space.prior.size:
            return whitened
        return np.hstack([whitened, offsets @ self.space.prior])

    def _with_priors(self, whitened: np.ndarray) -> np.ndarray:
        """Zeros in the priors' rows."""
        if not self.space.prior.size:
            return whitened
        zeros = np.zeros((*whitened.shape[:-1], self.space.prior.shape[1]))
        return np.concatenate([whitened, zeros], axis=-1)

    def _default_budget(self) -> int:
        """The calls that fit the time, in steps of 2, and never too few for a refit."""
        affordable = 2 ** min(round(np.log2(CHECK_SECONDS / (self.seconds_per_call + 1e-9))), 24)
        size = self.space.size
        return int(max(affordable, 200 + 150 * size + 4 * size**2))
