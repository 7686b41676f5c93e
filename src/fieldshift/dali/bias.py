"""One systematic in one forecast: its checked shifts, their approximations, and its limits."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from fieldshift.dali.analysis import FAILED_CHECK, Analysis
from fieldshift.dali.approximations import METHODS, closed_form, response
from fieldshift.dali.estimates import described, offset, remarks
from fieldshift.dali.formulas import find_name
from fieldshift.dali.integrating.chains import Chain, run_chain
from fieldshift.dali.integrating.grid import local_covariance
from fieldshift.dali.integrating.nodes import hellinger_squared
from fieldshift.dali.posterior import NoAnswer
from fieldshift.dali.requirement import Requirement, first_crossing
from fieldshift.dali.shifts import Approximation, Estimate, Shift, joined
from fieldshift.dali.solver import Solver
from fieldshift.dali.yardsticks import Goal

__all__ = ["Bias"]


class Bias:
    """Made by ``Forecast.bias``. Amplitudes share the work that they can."""

    def __init__(self, forecast: Analysis, effect: Callable[[float], np.ndarray]) -> None:
        self.forecast, self.effect = forecast, effect
        self._truth = lru_cache(64)(lambda amplitude: forecast.truth(effect(amplitude)))
        self.true = forecast.solver(self.mismatch, "true")

    @property
    def dali(self) -> Solver:
        """For the expansion's posterior, as ``true`` is for the model's."""
        return self.true.guide()

    def mismatch(self, amplitude: float) -> np.ndarray:
        """The truth less the fiducial prediction, whitened."""
        return self._truth(amplitude)[0]

    def displacement(self, amplitude: float) -> np.ndarray:
        """The true value of each of ``Forecast.names``, less the fiducial one."""
        return self._truth(amplitude)[1]

    def d_data(self, amplitude: float = 1) -> float:
        """√(ΔmᵀC⁻¹Δm), Eq. 25."""
        return float(np.linalg.norm(self.mismatch(amplitude) - self.mismatch(0)))

    def shift(self, amplitude: float = 1, *, estimator: str = "map", compare: bool = True) -> Shift:
        """The true model's estimate with the systematic, less that without and any ``Displaced``.

        Args:
            amplitude: Of the systematic.
            estimator: ``map`` for the best fit, or ``mean`` for the posterior mean.
            compare: Whether to give every approximation beside it, at no cost in model calls.
        """
        find_name(estimator, list(METHODS), "estimator")
        forecast, before = self.forecast, self.forecast.checking_calls
        checked = inferred = Estimate.missing(len(forecast.names), "")
        try:
            checked = self.checked(amplitude, estimator)
            inferred = self.fit(amplitude, estimator=estimator)
            notes = [checked.note, inferred.note]
        except NoAnswer as failure:
            notes = [str(failure)]
        notes += [] if forecast.expansion_holds else [FAILED_CHECK]
        methods = ("fisher",) if forecast.whiten.others else METHODS[estimator]
        others = {
            m: self.approximate(m, amplitude, estimator=estimator) for m in methods if compare
        }
        return Shift(
            names=forecast.names,
            value=checked.value,
            error=checked.error,
            sigma=forecast.sigma,
            method=checked.method,
            note=joined(*notes),
            d_data=self.d_data(amplitude),
            chi2=inferred.chi2,
            calls=forecast.checking_calls - before,
            inferred=inferred,
            approximations={
                m: Approximation.of(each, checked.value, forecast.sigma, forecast.fisher)
                for m, each in others.items()
            },
        )

    def fit(self, amplitude: float = 1, *, estimator: str = "map") -> Estimate:
        """The value of each of ``Forecast.names`` itself, with its error ``sigma`` there."""
        return described(self.forecast, self.true, amplitude, estimator)

    def checked(self, amplitude: float, estimator: str = "map", *, true: bool = True) -> Estimate:
        """The bare shift of the ``true`` model or its expansion. It may raise ``NoAnswer``."""
        solver = self.true if true else self.dali
        known = self.forecast.unbiased_mean if true and estimator == "mean" else None
        if known and not known.method:
            raise NoAnswer(known.note)
        unbiased = known or offset(self.forecast, solver, 0, estimator)
        if solver.is_unbiased(amplitude):
            shift = Estimate(0 * unbiased.value, 0 * unbiased.error, unbiased.method)
        else:
            shift = offset(self.forecast, solver, amplitude, estimator) - unbiased
        return replace(shift, value=shift.value - self.displacement(amplitude))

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
        forecast = self.forecast
        ends = self.mismatch(amplitude), self.mismatch(0)
        try:
            if not forecast.expansion_holds:
                raise NoAnswer(FAILED_CHECK)
            if forecast.whiten.others and method != "fisher":
                raise NoAnswer(f"{method} needs Gaussian data with a fixed covariance")
            if method == "dali":
                return self.checked(amplitude, estimator, true=False)
            with np.errstate(over="ignore", invalid="ignore"):
                if method == "response":
                    shift = response(forecast, ends[0] - ends[1], order or forecast.response_order)
                else:
                    order = order or forecast.series_order
                    biased, unbiased = (closed_form(forecast, x, method, order) for x in ends)
                    shift = Estimate(biased - unbiased, np.nan * biased, method)
            return replace(shift, value=shift.value - self.displacement(amplitude))
        except NoAnswer as failure:
            return Estimate.missing(len(forecast.names), str(failure))

    def mean(self, amplitude: float = 1) -> Estimate:
        """The posterior mean less the fiducial point, which need not vanish at amplitude 0."""
        return offset(self.forecast, self.true, amplitude, "mean")

    def samples(
        self, amplitude: float = 1, *, true: bool = True, count: int = 20_000
    ) -> tuple[np.ndarray, np.ndarray]:
        """Samples of the posterior, with a column for each of ``Forecast.names``, and weights.

        Args:
            amplitude: Of the systematic.
            true: Whether to sample the true model, or else its expansion.
            count: The sum of the weights, which are whole numbers.
        """
        offsets, weights = (self.true if true else self.dali).samples(amplitude).resample(count)
        return self.forecast.fiducial + self.forecast.reported.over(offsets, weights)[0], weights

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
        parameters: Sequence[str | Sequence[str]],
        *,
        fraction: float = 0.3,
        sigma: str = "auto",
        scale: float = 1,
        limit: float = np.inf,
    ) -> tuple[Requirement, Requirement]:
        """The negative and the positive amplitude at which the best fit first shifts too far.

        Args:
            parameters: Names of free or derived ones, or pairs of names for their joint shift.
            fraction: The shift that counts, in σ.
            sigma: ``fisher``, ``posterior``, or ``auto`` for the latter where they differ by 20%.
            scale: A typical amplitude, from which the search starts.
            limit: No |amplitude| above this is tried.
        """
        goal, results = Goal.of(parameters, fraction, sigma), []
        goal.columns(self.forecast)
        for start in (-abs(scale), abs(scale)):
            found = first_crossing(
                lambda a: goal.level(self.forecast, self.checked(a)),
                self.d_data,
                fraction=fraction,
                start=start,
                limit=limit,
            )
            said = remarks(self.true, found.amplitude, "map") if found.parameter else ""
            results.append(replace(found, note=joined(found.note, said)))
        return results[0], results[1]
