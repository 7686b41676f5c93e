"""A survey's errors and shifts, from as many mocks as a wanted accuracy needs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import sqrt
from typing import Self

import numpy as np

from fieldshift.errors import InputError, unknown
from fieldshift.likelihood.analysis import ALL, Analysis
from fieldshift.likelihood.goal import Goal
from fieldshift.likelihood.measurement import Measurement
from fieldshift.likelihood.posterior import DivergedError, Likelihood
from fieldshift.likelihood.response import Response
from fieldshift.likelihood.tuning import ACCURACY, MOCKS, Sampler, tune

__all__ = ["PILOT", "Forecast", "Forecaster", "survey_forecast"]

# The pilot's mocks of each kind: with all rows, and with one.
PILOT = np.array([4, 8])
RETRIES = 2


@dataclass(frozen=True)
class Forecast:
    """Errors and shifts of the physical parameters, each with its numerical standard error.

    Attributes:
        parameters: What the columns of the arrays are.
        missing: What the rows of the shifts are: each missing operator, and then ``all``.
        sigma: The statistical errors, with the other parameters marginalized.
        shifts: Inferred minus true, to first order in the missing coefficients.
        fisher: The data's Fisher matrix of the parameters that are not fixed, without the priors.
        mocks: How many measured all rows of R, and how many the one that decides α.
        converged: Whether the chains passed their checks. If not, no number can be relied on.
        accurate: Whether the accuracy was reached, for σ(α) and then for each of its shifts.
    """

    parameters: list[str]
    missing: list[str]
    sigma: np.ndarray
    sigma_error: np.ndarray
    shifts: np.ndarray
    shift_errors: np.ndarray
    fisher: np.ndarray
    mocks: np.ndarray
    sampler: Sampler
    converged: bool
    accurate: np.ndarray


@dataclass(frozen=True)
class Forecaster:
    """The stages of ``survey_forecast``, for those who share the mocks out over processes.

    Attributes:
        progress: Called with the mocks done in a stage, and the number in it.
    """

    likelihood: Likelihood
    analysis: Analysis
    sampler: Sampler
    seed: int = 1
    progress: Callable[[float, float], None] = lambda done, total: None

    def pilot(self, mocks: np.ndarray = PILOT) -> Measurement:
        """The first mocks, which find the direction of α and show how many more are needed."""
        analysis, count = self.analysis, len(self.analysis.fitted)
        rows = self._measure(0, range(mocks[0]), np.eye(count))
        direction = analysis.weakest_direction(analysis.volume * rows.mean(axis=(0, 1))[:, :count])
        if not np.isfinite(direction).all():
            direction = np.eye(count)[0]
        return Measurement(
            direction, rows, self._measure(1, range(mocks[1]), direction[None])[:, :, 0]
        )

    def more(
        self, measured: Measurement, wanted: np.ndarray, share: int = 0, shares: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """One of several shares of the mocks that take ``measured`` to the ``wanted`` numbers."""
        first, second = (
            np.array_split(np.arange(have, want), shares)[share].tolist()
            for have, want in zip(measured.mocks, wanted, strict=True)
        )
        rows = self._measure(0, first, np.eye(len(self.analysis.fitted)))
        return rows, self._measure(1, second, measured.direction[None])[:, :, 0]

    def wanted(self, measured: Measurement, goal: Goal) -> np.ndarray:
        """The numbers of mocks to go on to. More are no use if the chains have failed."""
        if measured.diverged or not self.sampler.forgets:
            return measured.mocks
        return goal.mocks_needed(measured, self.analysis)

    def finish(self, measured: Measurement, goal: Goal, retries: int = RETRIES) -> Forecast:
        """Add mocks until the goal is met. Start again with longer chains if these drift."""
        analysis = self.analysis
        while ((wanted := self.wanted(measured, goal)) > measured.mocks).any():
            measured = measured.extended(*self.more(measured, wanted))
        failed = measured.diverged or not self.sampler.forgets
        drifts = goal.is_drifting(measured, analysis)
        if drifts and retries and not failed:
            careful = self._more_careful()
            return careful.finish(careful.pilot(), goal, retries - 1)
        result, variances = measured.result(analysis)
        errors = np.sqrt(variances.sum(axis=0))
        return Forecast(
            parameters=list(analysis.reported),
            missing=[*analysis.missing, ALL],
            sigma=result[0],
            sigma_error=errors[0],
            shifts=result[1:],
            shift_errors=errors[1:],
            fisher=measured.fisher(analysis),
            mocks=measured.mocks,
            sampler=self.sampler,
            converged=not (failed or drifts),
            accurate=goal.is_met(measured, analysis),
        )

    @cached_property
    def response(self) -> Response:
        return Response(self.likelihood, self.sampler, seed=self.seed)

    def _more_careful(self) -> Self:
        old = self.sampler
        new = replace(old, step=old.step / sqrt(2), burn_in=3 * old.burn_in, steps=2 * old.steps)
        return replace(self, sampler=new)

    def _one_mock(self, number: int, directions: np.ndarray, retries: int = RETRIES) -> np.ndarray:
        """A rare mock has a peak too dense for the step, and gets a shorter one of its own."""
        try:
            return self.response(number, directions)
        except DivergedError:
            if retries:
                return self._more_careful()._one_mock(number, directions, retries - 1)
            columns = len(self.likelihood.parameters) + len(self.likelihood.missing)
            return np.full((2, len(directions), columns), np.nan)

    def _measure(self, kind: int, numbers: Sequence[int], directions: np.ndarray) -> np.ndarray:
        likelihood, places = self.likelihood, self.analysis.places
        count = len(likelihood.parameters)
        columns = [*places, *range(count, count + len(likelihood.missing))]
        rows = np.empty((len(numbers), 2, len(directions), len(columns)))
        directions = directions @ np.eye(count)[places]
        for done, number in enumerate(numbers):
            rows[done] = self._one_mock(MOCKS + 2 * number + kind, directions)[..., columns]
            self.progress(done + 1, len(numbers))
        return rows / likelihood.data.volume


def survey_forecast(
    likelihood: Likelihood,
    *,
    volume: float,
    priors: Mapping[str, float] | None = None,
    coefficients: Mapping[str, float] | None = None,
    accuracy: float = ACCURACY,
    seed: int = 1,
) -> Forecast:
    """The errors of a field-level analysis, and its shifts from each missing operator.

    Args:
        likelihood: The model and the noise, in a box such as ``simulation_box`` gives.
        volume: The survey's, in (Mpc/h)³.
        priors: The σ of a Gaussian prior about the truth, by parameter. 0 fixes the parameter.
        coefficients: The true values of the missing operators, which default to 1.
        accuracy: The relative numerical error of σ(α), and half that of its shifts.
        seed: Of the mocks and the chains.
    """
    for name in coefficients or {}:
        if name not in likelihood.missing:
            raise InputError(unknown("missing operator", name, likelihood.missing))
    missing = {**dict.fromkeys(likelihood.missing, 1.0), **(coefficients or {})}
    analysis = Analysis(
        likelihood.parameters, volume, missing, priors or {}, likelihood.growth_rate
    )
    sampler = tune(likelihood, seed=seed, accuracy=accuracy)
    forecaster = Forecaster(likelihood, analysis, sampler, seed)
    return forecaster.finish(forecaster.pilot(), Goal(accuracy))
