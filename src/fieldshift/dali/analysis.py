"""A model, its parameters and a covariance: all that a systematic's effect is measured against."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from fieldshift.dali.covariance import Whitening, checked_covariance
from fieldshift.dali.derivatives.accuracy import derivative_accuracy, undetermined
from fieldshift.dali.derivatives.differentiate import Derivatives, differentiate
from fieldshift.dali.derivatives.validation import unexplained_miss
from fieldshift.dali.formulas import find_name
from fieldshift.dali.integrating.nodes import Nodes
from fieldshift.dali.model import SLOW, Evaluator, Model
from fieldshift.dali.parameters import GaussianPrior, Parameter, ParameterSpace
from fieldshift.dali.posterior import Budget, NoAnswer, ParameterPosterior
from fieldshift.dali.shifts import Estimate
from fieldshift.dali.solver import Effort, Solver
from fieldshift.errors import InputError

__all__ = ["FAILED_CHECK", "FLOPS", "Analysis"]

FLOPS = 2e10
"""A second's worth of matrix products, for budgets that don't vary from run to run."""
LIKELIHOODS = ("fisher", "doublet", "triplet")
FAILED_CHECK = (
    "the DALI expansion does not predict the model one σ away, so nothing is taken from it; make "
    "the model more precise, or narrow the posterior with priors"
)


class Analysis:
    """The model's expansion and Fisher errors, and its posterior without any systematic.

    Args:
        model: Maps the parameters, as one array in their order, to the data vector.
        parameters: By name, each a ``Parameter`` or just its fiducial value.
        covariance: Of the data: a matrix, or a vector of variances.
        priors: Correlated Gaussian priors about the fiducial point.
        constraints: Inequalities, such as ``"w0 + wa < 0"``.
        derived: Formulae by name, which are reported like parameters.
        simulations: How many the covariance was estimated from, for the Hartlap factor.
        keep: A scale cut: the indices of the data points that count, or a mask.
        derivatives: Those of another forecast of the same model and parameters.
        check_calls: The most model calls for each refit, search or mean. Giving it also asks for
            the full search for other maxima, which a vectorized model and a mean always get.
        series_order: Of the series for the maximum.
        response_order: Of the series for the mean.
        seed: Of the searches and samples.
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

        self.expansion = derivatives.expansion(space, self.whiten)
        if fault := undetermined(self.expansion, self.whiten(derivatives.errors[0]), space.names):
            raise InputError(fault)
        self.fisher = self.expansion.fisher
        probes = np.diag(1e-4 * self.expansion.sigma)
        changes = (space.reported(probes) - space.reported(-probes)) / 2
        self.gradients = changes / np.diag(probes)[:, None]
        """Of the free and derived parameters with respect to the free ones."""
        root = self.expansion.root @ self.gradients
        self.covariance = root.T @ root
        self.sigma = np.sqrt(np.diag(self.covariance))
        """The marginal Fisher error of each of ``names``, Gaussian priors included."""
        for name in np.array(self.names)[~(self.sigma > 0)]:
            raise InputError(f"the derived parameter {name} has no slope at the fiducial point")

        self._evaluate = Evaluator(model, space, self.whiten.size, seconds=derivatives.seconds)
        self._noise = space.padded(self.whiten(derivatives.noise))
        self.full_search = model.vectorized or check_calls is not None
        default = 2**24 if model.vectorized else 2**21
        self.check_calls = default if check_calls is None else check_calls

    @cached_property
    def expansion_holds(self) -> bool:
        """Whether the expansion predicts the true model a σ away, as well as a cubic can."""
        checked, limits = self.derivatives.checked, (self.space.lower, self.space.upper)
        if not checked.any() or (self.expansion.sigma < 1.3 * checked).all():
            return bool(checked.any())
        # A scale cut has larger errors, and so uses the expansion further out.
        return not unexplained_miss(self.expansion, self._predict, self._noise, limits)

    @property
    def checking_calls(self) -> int:
        """Model calls so far, apart from those for the derivatives."""
        return self._evaluate.calls

    @property
    def accuracy(self) -> dict[int, tuple[float, float]]:
        """By order, the norm of the derivatives and of their error, in units of σ."""
        errors = self.whiten(self.derivatives.errors)
        return derivative_accuracy(self.expansion, errors, self.derivatives.steps)

    @property
    def noise(self) -> float:
        """The model's numerical noise, in σ of one data point. If it is smooth, an upper limit."""
        return float(np.sqrt(np.mean(self._noise[..., : self.whiten.rows] ** 2)))

    def solver(self, mismatch: Callable[[float], np.ndarray] | None, likelihood: str) -> Solver:
        """For the ``true`` posterior, or the ``fisher``, ``doublet`` or ``triplet`` one.

        Args:
            mismatch: Maps an amplitude to the whitened mismatch. None is no systematic.
            likelihood: Any but ``true`` raises ``NoAnswer`` if the expansion does not hold.
        """
        size, zeros = self.space.size, np.zeros(self.expansion.first.shape[1])
        starts, noise = int(np.clip(320 // size, 16, 64)), self._noise
        if likelihood == "true":
            guides = self.expansion_holds and self.expansion.rounding < 1e-8
            expansion = self.expansion if guides else self.expansion.truncated(1)
            predict, grid = self._predict, 1e-5 if self._evaluate.model.vectorized else 1e-3
            effort = Effort(self.check_calls, starts, 2, grid, 0.01, True, self.seed)
        else:
            order = 1 + find_name(likelihood, LIKELIHOODS, "likelihood")
            if not self.expansion_holds:
                raise NoAnswer(FAILED_CHECK)
            expansion = self.expansion if order == 3 else self.expansion.truncated(order)
            predict, noise = expansion.predict, 0 * noise
            calls = np.clip(FLOPS / expansion.packed.size, 2e4, 3e6 if size <= 3 else 3e5)
            effort = Effort(calls, starts // 4 * (calls > 1e5), 3, 1e-5, 0.02, False, self.seed)
        unbiased = ParameterPosterior(
            space=self.space,
            predict=predict,
            mismatch=zeros,
            root=self.expansion.root,
            steps=self.derivatives.slope_steps,
            noise=noise,
            bending=self.expansion.along_principal_axes(2).max(),
            budget=Budget(),
            failure=lambda: self._evaluate.failure or "the model overflows",
        )
        return Solver(unbiased, mismatch or (lambda _: zeros), expansion, effort)

    def average(self, nodes: Nodes) -> Estimate:
        """The mean offset of each of ``names`` over a posterior's nodes."""
        mean, error = nodes.average(self.space.reported(nodes.offsets))
        lost = ", ".join(np.array(self.names)[np.isnan(mean)])
        note = lost and f"{lost} is undefined in part of the posterior; set bounds"
        return Estimate(mean, error, nodes.method, "; ".join(filter(None, [nodes.note, note])))

    @cached_property
    def unbiased_solver(self) -> Solver:
        return self.solver(None, "true")

    @cached_property
    def unbiased_mean(self) -> Estimate:
        """What every shift of the mean is counted from, Eq. 21."""
        try:
            return self.average(self.unbiased_solver.nodes(0))
        except NoAnswer as failure:
            return Estimate.missing(len(self.names), str(failure))

    @property
    def reference_nodes(self) -> Nodes:
        """The unbiased DALI posterior, far into the tails that high orders of the response feel."""
        if isinstance(self._reference, NoAnswer):
            raise self._reference
        return self._reference

    @cached_property
    def _reference(self) -> Nodes | NoAnswer:
        try:
            return self.solver(None, "triplet").nodes(0, depth=50, tolerance=1e-6)
        except NoAnswer as failure:
            return failure

    def _predict(self, offsets: np.ndarray) -> np.ndarray:
        changes = self._evaluate(offsets, strict=False, store=self.derivatives.seconds > SLOW)
        changes -= self.derivatives.prediction
        with np.errstate(over="ignore", invalid="ignore"):
            return self.space.with_priors(self.whiten(changes), offsets)
