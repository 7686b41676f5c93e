"""Models, parameters and a likelihood: all that a systematic's effect is measured against."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fieldshift.dali.covariance import kept_points
from fieldshift.dali.derivatives.differentiate import Derivatives, differentiate
from fieldshift.dali.derivatives.validation import accuracy, undetermined, unexplained_miss
from fieldshift.dali.derived import Reported
from fieldshift.dali.formulas import find_name
from fieldshift.dali.model import SLOW, Model
from fieldshift.dali.parameters import GaussianPrior, Parameter, ParameterSpace
from fieldshift.dali.posterior import Budget, NoAnswer, ParameterPosterior
from fieldshift.dali.probes import Probe, Probes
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
    """The model's expansion and Fisher errors, and the solvers of its posteriors.

    Args:
        model: Maps the parameters to the data vector. Or several of ``Probe``, in which case
            ``covariance``, ``data`` and ``simulations`` are theirs.
        parameters: By name, each a ``Parameter`` or just its fiducial value.
        covariance: Of the data: a matrix or variances, a function that gives one, or ``"poisson"``.
        data: The observed vector. Without one, the likelihood is averaged over the data.
        priors: Correlated Gaussian priors.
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
        model: Model | Callable[..., ArrayLike] | Sequence[Probe] | Probes,
        parameters: Mapping[str, Parameter | float],
        covariance: Any = None,
        *,
        data: ArrayLike | None = None,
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
        if not isinstance(model, Sequence | Probes):
            model = [Probe(model, covariance, data, simulations)]
        elif any(given is not None for given in (covariance, data, simulations)):
            raise InputError("with probes, give each its own covariance, data and simulations")
        if not isinstance(model, Probes):
            computed = [name for probe in model for name in probe.derived]
            model = Probes(
                model, ParameterSpace(parameters, priors, constraints, derived, computed)
            )
        self.probes, self.space = model, model.space
        self.names = model.space.reported_names
        self.series_order, self.response_order, self.seed = series_order, response_order, seed
        self.kept = kept_points(keep, len(model.points))
        self.derivatives = derivatives = derivatives or differentiate(model)
        for each in model.evaluators:
            if not each.timings:
                each.timings.append(derivatives.seconds)
        self._calls_before = model.calls
        self.prediction = model.data(derivatives.prediction)
        self.whiten = model.likelihood(derivatives.prediction, self.kept)
        self.expansion = derivatives.expansion(self.space, self.whiten)
        errors = self.whiten(derivatives.errors[0])
        if fault := undetermined(self.expansion, errors, self.space.names):
            raise InputError(fault)
        self.fisher = self.expansion.fisher
        self.reported = Reported(model, derivatives, self.expansion)
        self.fiducial = self.reported.fiducial
        """The fiducial value of each of ``names``."""
        self.gradients = self.reported.gradients(np.zeros(self.space.size))
        root = self.expansion.root @ self.gradients
        self.covariance = root.T @ root
        self.sigma = np.sqrt(np.diag(self.covariance))
        """The marginal Fisher error of each of ``names``, Gaussian priors included."""
        for name in np.array(self.names)[~(self.sigma > 0)]:
            raise InputError(f"the derived parameter {name} has no slope at the fiducial point")
        self._noise = self.space.padded(self.whiten(derivatives.noise))
        self._given_calls = check_calls
        self.full_search = model.vectorized or check_calls is not None
        default = 2**24 if model.vectorized else 2**21
        self.check_calls = default if check_calls is None else check_calls
        self._baselines: dict[str, Solver] = {}
        self.spreads: dict[Any, np.ndarray | str] = {}
        """The posterior's covariance as each requirement has measured it, or why it could not."""
        self.unbiased_mean: Estimate | None = None
        """Like ``spreads``, it may be given from another forecast of the same data."""

    def cut(self, keep: ArrayLike) -> Self:
        """The same with fewer data points, on the same derivatives."""
        kept = self.kept & kept_points(keep, len(self.kept))
        shared: dict[str, Any] = {"derivatives": self.derivatives, "check_calls": self._given_calls}
        shared |= {key: getattr(self, key) for key in ("series_order", "response_order", "seed")}
        return type(self)(self.probes, {}, keep=kept, **shared)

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
        return self.probes.calls - self._calls_before

    @property
    def accuracy(self) -> dict[int, tuple[float, float]]:
        """By order, the norm of the derivatives and of their error, in units of σ."""
        return accuracy(
            self.expansion, self.whiten(self.derivatives.errors), self.derivatives.steps
        )

    @property
    def noise(self) -> float:
        """The model's numerical noise, in σ of one data point. If it is smooth, an upper limit."""
        return float(np.sqrt(np.mean(self._noise[..., : self.whiten.rows] ** 2)))

    def size_of(self, change: np.ndarray) -> float:
        """Of a small change of the data vector, in σ."""
        whole = np.zeros_like(self.derivatives.prediction)
        counts = self.probes.counts
        whole[self.probes.points] = change
        whole[counts] /= self.derivatives.prediction[counts] / 2 + 1e-100
        return float(np.linalg.norm(self.whiten(whole)))

    def truth(self, effect: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The whitened mismatch, and the true offsets of ``names``, for a systematic's effect."""
        space, fiducial = self.space, self.derivatives.prediction
        moved, added = np.split(effect, [len(space.centre)])
        output = self.probes.at(space.displaced(moved)) if moved.any() else fiducial
        mismatch = self.whiten(self.probes.truth(fiducial, output, added, self.kept))
        true = space.reported((space.centre + moved)[None], output[None, self.probes.derived])
        return np.append(mismatch, space.prior_offset), true[0] - self.fiducial

    def solver(self, mismatch: Callable[[float], np.ndarray] | None, likelihood: str) -> Solver:
        """For the ``true`` posterior, or the ``fisher``, ``doublet`` or ``triplet`` one.

        Args:
            mismatch: Maps an amplitude to the whitened mismatch. None is no systematic.
            likelihood: Any but ``true`` raises ``NoAnswer`` if the expansion does not hold.
        """
        if likelihood not in self._baselines:
            self._baselines[likelihood] = self._baseline(likelihood)
        if mismatch is None:
            return self._baselines[likelihood]
        return self._baselines[likelihood].given(
            mismatch, partial(self.solver, mismatch, "triplet")
        )

    def _baseline(self, likelihood: str) -> Solver:
        size, noise = self.space.size, self._noise
        starts = int(np.clip(320 // size, 16, 64))
        if likelihood == "true":
            guides = self.expansion_holds and self.expansion.rounding < 1e-8
            expansion = self.expansion if guides else self.expansion.truncated(1)
            predict, grid = self._predict, 1e-5 if self.probes.vectorized else 1e-3
            effort = Effort(self.check_calls, starts, self.full_search, 2, grid, True, self.seed)
        else:
            order = 1 + find_name(likelihood, LIKELIHOODS, "likelihood")
            if not self.expansion_holds:
                raise NoAnswer(FAILED_CHECK)
            expansion = self.expansion if order == 3 else self.expansion.truncated(order)
            predict, noise = expansion.predict, 0 * noise
            calls = np.clip(FLOPS / expansion.packed.size, 2e4, 3e6 if size <= 3 else 3e5)
            effort = Effort(calls, starts // 4 * (calls > 1e5), True, 3, 1e-5, False, self.seed)
        posterior = ParameterPosterior(
            space=self.space,
            likelihood=self.whiten,
            predict=predict,
            mismatch=self.truth(np.zeros(len(self.space.centre) + len(self.kept)))[0],
            root=self.expansion.root,
            steps=self.derivatives.slope_steps,
            noise=noise,
            bending=self.expansion.along_principal_axes(2).max(),
            budget=Budget(),
            failure=lambda: self.probes.failure or "the model overflows",
        )
        return Solver(posterior, expansion, effort, partial(self.solver, None, "triplet"))

    @np.errstate(over="ignore", invalid="ignore")
    def _predict(self, offsets: np.ndarray) -> np.ndarray:
        changes = self.probes(self.space.arguments(offsets), store=self.derivatives.seconds > SLOW)
        changes -= self.derivatives.prediction
        return self.space.with_priors(self.whiten(changes), offsets)
