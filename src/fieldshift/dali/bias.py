"""One systematic in one forecast: its checked shifts, their approximations, and its requirement."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np

from fieldshift.dali.analysis import FAILED_CHECK, Analysis
from fieldshift.dali.approximations import METHODS, closed_form, response
from fieldshift.dali.distances import hellinger_squared
from fieldshift.dali.formulas import find_name
from fieldshift.dali.integrating.chains import Chain, run_chain
from fieldshift.dali.integrating.grid import local_covariance
from fieldshift.dali.posterior import NoAnswer
from fieldshift.dali.requirement import Requirement, first_crossing
from fieldshift.dali.shifts import Approximation, Estimate, Shift
from fieldshift.dali.solver import Solver
from fieldshift.errors import InputError

__all__ = ["Bias"]


class Bias:
    """Made by ``Forecast.bias``. Amplitudes share the work that they can."""

    def __init__(self, forecast: Analysis, true: Solver) -> None:
        self.forecast, self.true, self.mismatch = forecast, true, true.mismatch

    @cached_property
    def dali(self) -> Solver:
        """For the expansion's posterior, as ``true`` is for the model's."""
        return self.forecast.solver(self.mismatch, "triplet")

    def d_data(self, amplitude: float = 1) -> float:
        """√(ΔmᵀC⁻¹Δm), Eq. 25."""
        return float(np.linalg.norm(self.mismatch(amplitude)))

    def shift(self, amplitude: float = 1, *, estimator: str = "map", compare: bool = True) -> Shift:
        """The true model's shift, inferred minus true.

        Args:
            amplitude: Of the systematic.
            estimator: ``map`` for the best fit, or ``mean`` for the posterior mean.
            compare: Whether to give every approximation beside it, at no cost in model calls.
        """
        find_name(estimator, list(METHODS), "estimator")
        forecast, before = self.forecast, self.forecast.checking_calls
        checked, chi2 = Estimate.missing(len(forecast.names), ""), np.nan
        try:
            chi2 = self.true.maximum(amplitude).chi2
            checked = (
                self._mean_shift(amplitude)
                if estimator == "mean"
                else self._maximum(self.true, amplitude)
            )
            notes = [checked.note, *self._remarks(amplitude, estimator)]
        except NoAnswer as failure:
            notes = [str(failure)]
        notes += [] if forecast.expansion_holds else [FAILED_CHECK]
        methods = METHODS[estimator] if compare else ()
        estimates = {m: self.approximate(m, amplitude, estimator=estimator) for m in methods}
        return Shift(
            names=forecast.names,
            value=checked.value,
            error=checked.error,
            sigma=forecast.sigma,
            method=checked.method,
            note="; ".join(filter(None, notes)),
            d_data=self.d_data(amplitude),
            chi2=chi2,
            calls=forecast.checking_calls - before,
            approximations={
                m: Approximation.of(each, checked.value, forecast.sigma, forecast.fisher)
                for m, each in estimates.items()
            },
        )

    def approximate(
        self, method: str, amplitude: float = 1, *, estimator: str = "map", order: int | None = None
    ) -> Estimate:
        """An unchecked shift, from the derivatives alone.

        Args:
            method: ``fisher``, ``gaussian``, ``series``, ``laplace``, ``eq17``, ``response``, or
                ``dali`` for the expansion's own maximum or mean.
            amplitude: Of the systematic.
            estimator: ``map`` or ``mean``. Only ``dali`` needs it.
            order: That of ``response``, or of the series in ``series``, ``laplace`` and ``eq17``.
        """
        find_name(method, [*METHODS["map"], "laplace", "eq17", "response"], "method")
        forecast, mismatch = self.forecast, self.mismatch(amplitude)
        if not forecast.expansion_holds:
            return Estimate.missing(len(forecast.names), FAILED_CHECK)
        try:
            with np.errstate(over="ignore", invalid="ignore"):
                if method == "response":
                    return response(forecast, mismatch, order or forecast.response_order)
                if method != "dali":
                    return closed_form(forecast, mismatch, method, order or forecast.series_order)
            if estimator == "map":
                return self._maximum(self.dali, amplitude)
            unbiased = forecast.average(forecast.reference_nodes)
            if not mismatch.any():
                return Estimate(0 * unbiased.value, 0 * unbiased.error, unbiased.method)
            return self.mean(amplitude, true=False) - unbiased
        except NoAnswer as failure:
            return Estimate.missing(len(forecast.names), str(failure))

    def mean(self, amplitude: float = 1, *, true: bool = True) -> Estimate:
        """The posterior mean less the fiducial point, which need not vanish at amplitude 0."""
        return self.forecast.average((self.true if true else self.dali).nodes(amplitude))

    def samples(
        self, amplitude: float = 1, *, true: bool = True, count: int = 20_000
    ) -> tuple[np.ndarray, np.ndarray]:
        """Samples of the posterior, with a column for each of ``Forecast.names``, and weights.

        Args:
            amplitude: Of the systematic.
            true: Whether to sample the true model, or else its expansion.
            count: The sum of the weights, which are whole numbers.
        """
        solver, space = self.true if true else self.dali, self.forecast.space
        offsets, weights = solver.samples(amplitude).resample(count)
        return space.reported_fiducial + space.reported(offsets), weights

    def chain(
        self, amplitude: float = 1, *, walkers: int = 32, steps: int, burn_in: int, seed: int
    ) -> Chain:
        """emcee on the true model, from a small ball at the maximum and with no budget.

        Each of the ``walkers`` takes ``steps`` steps, of which the first ``burn_in`` are dropped.
        """
        posterior, peak = self.true.posterior(amplitude, calls=np.inf), self.true.maximum(amplitude)
        root = np.linalg.cholesky(local_covariance(posterior, peak))
        draws = np.random.default_rng(seed).normal(size=(200 * walkers, len(root)))
        starts = peak.offset + 0.1 * draws @ root.T
        starts = starts[posterior.space.allows(starts)][:walkers]
        return run_chain(posterior, starts, steps=steps, burn_in=burn_in, seed=seed)

    def hellinger(self, amplitude: float = 1, *, likelihood: str = "triplet") -> float:
        """H² between the true posterior and the ``fisher``, ``doublet`` or ``triplet`` one."""
        one, other = (
            (solver.posterior(amplitude, calls=np.inf), solver.nodes(amplitude))
            for solver in (self.true, self.forecast.solver(self.mismatch, likelihood))
        )
        return hellinger_squared(one, other)

    def requirement(
        self,
        parameters: Sequence[str],
        *,
        fraction: float = 0.3,
        scale: float = 1,
        limit: float = np.inf,
    ) -> tuple[Requirement, Requirement]:
        """The negative and the positive amplitude at which one of ``parameters`` first shifts.

        Args:
            parameters: Names of free or derived ones.
            fraction: The shift of the true maximum that counts, in marginal Fisher errors.
            scale: A typical amplitude, from which the search starts.
            limit: No |amplitude| above this is tried.
        """
        names = [parameters] if isinstance(parameters, str) else list(parameters)
        columns = [find_name(name, self.forecast.names) for name in names]
        if not fraction > 0:
            raise InputError(f"the fraction of σ must be positive, not {fraction}")

        def shifts(amplitude: float) -> tuple[np.ndarray, np.ndarray]:
            found, sigma = self._maximum(self.true, amplitude), self.forecast.sigma
            return (found.value / sigma)[columns], (found.error / sigma)[columns]

        results = []
        for start in (-abs(scale), abs(scale)):
            found = first_crossing(
                shifts, self.d_data, names, fraction=fraction, start=start, limit=limit
            )
            remarks = self._remarks(found.amplitude, "map") if found.parameter else []
            note = "; ".join(filter(None, [found.note, *remarks]))
            results.append(Requirement(found.amplitude, found.error, found.parameter, note))
        return results[0], results[1]

    def _maximum(self, solver: Solver, amplitude: float) -> Estimate:
        found, gradients = solver.maximum(amplitude), self.forecast.gradients
        error = np.linalg.norm(found.errors @ gradients, axis=0)
        return Estimate(self.forecast.space.reported(found.offset[None])[0], error, "refit")

    def _mean_shift(self, amplitude: float) -> Estimate:
        unbiased = self.forecast.unbiased_mean
        if not unbiased.method:
            raise NoAnswer(unbiased.note)
        if not self.mismatch(amplitude).any():
            return Estimate(0 * unbiased.value, 0 * unbiased.error, unbiased.method)
        return self.mean(amplitude) - unbiased

    def _remarks(self, amplitude: float, estimator: str) -> list[str]:
        """What a reader must know of the maxima."""
        main, remarks = self.true.maximum(amplitude), []
        if main.boundaries and estimator == "map":
            remarks.append(f"the maximum lies on {' and '.join(main.boundaries)}")
        full = self.forecast.full_search or estimator == "mean"
        if not full or (others := self.true.others(amplitude)) is None:
            hints = []
            with suppress(NoAnswer):
                hints = self.dali.others(amplitude) or []
            others = self.true.others_near(amplitude, hints)
        for other in others:
            if (excess := other.chi2 - main.chi2) < 1:
                kind = "a second, higher maximum" if excess < -1e-6 else "a second maximum"
                place = ", on ".join(
                    [self.forecast.space.describe(other.offset), *other.boundaries]
                )
                remarks.append(f"{kind} lies at {place} (Δχ² = {round(excess, 6):+.3g})")
        return remarks
