"""One systematic in one forecast: its checked shifts, their approximations, and its requirement."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from fieldshift.dali.approximations import METHODS, closed_form, response
from fieldshift.dali.distances import hellinger_squared
from fieldshift.dali.formulas import find_name
from fieldshift.dali.integrating.chains import Chain, run_chain
from fieldshift.dali.integrating.grid import local_covariance
from fieldshift.dali.integrating.nodes import Nodes
from fieldshift.dali.posterior import NoAnswer
from fieldshift.dali.requirement import Requirement, first_crossing
from fieldshift.dali.shifts import Approximation, Estimate, Shift
from fieldshift.dali.solver import Solver
from fieldshift.errors import InputError

if TYPE_CHECKING:
    from fieldshift.dali.forecast import Forecast

__all__ = ["Bias"]


class Bias:
    """Made by ``Forecast.bias``. Amplitudes share the work that they can."""

    def __init__(self, forecast: Forecast, mismatch: Callable[[float], np.ndarray]) -> None:
        self.forecast, self.mismatch = forecast, mismatch
        self.true = forecast.solver(mismatch, "true")
        self.dali = forecast.solver(mismatch, "triplet")
        self._drawn: dict[tuple[float, bool], Nodes] = {}

    def d_data(self, amplitude: float = 1) -> float:
        """√(ΔmᵀC⁻¹Δm), Eq. 25."""
        return float(np.linalg.norm(self.mismatch(amplitude)))

    def shift(self, amplitude: float = 1, *, estimator: str = "map", compare: bool = True) -> Shift:
        """The true model's shift. With ``compare``, every approximation beside it."""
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

        ``order`` is that of ``response``, or of the series in ``series``, ``laplace`` and ``eq17``.
        Only ``dali``, the expansion's own maximum or mean, needs ``estimator``.
        """
        find_name(method, [*METHODS["map"], "laplace", "eq17", "response"], "method")
        forecast, mismatch = self.forecast, self.mismatch(amplitude)
        try:
            with np.errstate(over="ignore", invalid="ignore"):
                if method == "response":
                    return response(forecast, mismatch, order or forecast.response_order)
                if method != "dali":
                    return closed_form(forecast, mismatch, method, order or forecast.series_order)
            if estimator == "map":
                return self._maximum(self.dali, amplitude)
            unbiased = self._average(forecast.reference_nodes)
            if not mismatch.any():
                return Estimate(0 * unbiased.value, 0 * unbiased.error, unbiased.method)
            return self.mean(amplitude, true=False) - unbiased
        except NoAnswer as failure:
            return Estimate.missing(len(forecast.names), str(failure))

    def mean(self, amplitude: float = 1, *, true: bool = True) -> Estimate:
        """The posterior mean less the fiducial point, which need not vanish at amplitude 0."""
        nodes = (self.true if true else self.dali).nodes(amplitude)
        if nodes.method != "quadrature":
            self._drawn = {(amplitude, true): nodes}
        return self._average(nodes)

    def samples(
        self, amplitude: float = 1, *, true: bool = True, count: int = 20_000
    ) -> tuple[np.ndarray, np.ndarray]:
        """Values of ``Forecast.names`` from the true or the DALI posterior, and their weights."""
        solver, space = self.true if true else self.dali, self.forecast.space
        nodes = self._drawn.get((amplitude, true)) or solver.samples(amplitude)
        offsets, weights = nodes.resample(count)
        return space.reported_fiducial + space.reported(offsets), weights

    def chain(
        self, amplitude: float = 1, *, walkers: int = 32, steps: int, burn_in: int, seed: int
    ) -> Chain:
        """emcee on the true model, from a small ball at the maximum and with no budget."""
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

        The shift is that of the true maximum, by ``fraction`` of σ. ``scale`` is any amplitude at
        which the systematic is defined, and no |amplitude| above ``limit`` is tried.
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
        error = np.sqrt(np.abs(np.diag(gradients.T @ found.scatter @ gradients)))
        return Estimate(self.forecast.space.reported(found.offset[None])[0], error, "refit")

    def _mean_shift(self, amplitude: float) -> Estimate:
        unbiased = self.forecast.unbiased_mean
        if not unbiased.method:
            raise NoAnswer(unbiased.note)
        if not self.mismatch(amplitude).any():
            return Estimate(0 * unbiased.value, 0 * unbiased.error, unbiased.method)
        return self.mean(amplitude) - unbiased

    def _average(self, nodes: Nodes) -> Estimate:
        mean, error = nodes.average(self.forecast.space.reported(nodes.offsets))
        lost = [name for name, x in zip(self.forecast.names, mean, strict=True) if np.isnan(x)]
        note = (
            f"{', '.join(lost)} is undefined in part of the posterior; set bounds" if lost else ""
        )
        return Estimate(mean, error, nodes.method, "; ".join(filter(None, [nodes.note, note])))

    def _remarks(self, amplitude: float, estimator: str) -> list[str]:
        """What a reader must know of the maxima."""
        survey, remarks = self.true.survey(amplitude), []
        if survey.main.walls and estimator == "map":
            remarks.append(f"the maximum lies on {' and '.join(survey.main.walls)}")
        for other in survey.others:
            if (excess := other.chi2 - survey.main.chi2) < 1:
                kind = "a second, higher maximum" if excess < -1e-6 else "a second maximum"
                place = ", on ".join([self.forecast.space.describe(other.offset), *other.walls])
                remarks.append(f"{kind} lies at {place} (Δχ² = {round(excess, 6):+.3g})")
        if not survey.starts:
            remarks.append("no other maximum was sought, since check_calls leaves no room for it")
        return remarks
