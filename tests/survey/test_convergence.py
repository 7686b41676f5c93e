"""Finer settings change nothing, and the quoted errors are real. Use -s to see the figures."""

from dataclasses import replace
from functools import cache, cached_property

import numpy as np
import pytest
from survey.surveys import CUBIC, SECOND_ORDER, make_likelihood

from fieldshift.likelihood import Analysis, Response, simulation_box, tune
from fieldshift.likelihood.forecast import Forecaster
from fieldshift.likelihood.goal import Goal

pytestmark = pytest.mark.long

TRACERS = {
    "sparse": {"b1": 2, "noise": 2500, "kept": SECOND_ORDER, "missing": ["delta3"]},
    "dense": {"b1": 1.5, "noise": 770, "kept": SECOND_ORDER + CUBIC, "missing": ["delta4"]},
}
SETUPS = pytest.mark.parametrize(
    ("tracer", "cutoff"), [(tracer, cutoff) for tracer in TRACERS for cutoff in (0.1, 0.2)]
)
# Shifts and their errors are both linear in it. A small one needs only the fewest mocks.
COEFFICIENT = 0.005


class HalfSteps(Forecaster):
    """Splits each kick of the default chains in two, so that the step's effect stands out."""

    @cached_property
    def response(self):
        response, other = (Response(self.likelihood, self.sampler, seed=seed) for seed in (1, 0))
        whole = response.noise

        def noise(number, chain, steps):
            (first, *kicks), (_, *splits) = (
                f(number, chain, steps // 2) for f in (whole, other.noise)
            )
            pairs = zip(kicks, splits, strict=True)
            return [first, *((a + sign * b) / 2**0.5 for a, b in pairs for sign in (1, -1))]

        response.noise = noise
        return response


def make_forecaster(tracer, cutoff, seed, *, accuracy=0.05, refinement=1):
    settings = TRACERS[tracer] | {"missing": [*TRACERS[tracer]["missing"], "poisson_noise"]}
    box = simulation_box(cutoff, 1.2 * cutoff, accuracy)
    likelihood = make_likelihood(
        box=box, cutoff=cutoff, ratio=1.2, refinement=refinement, **settings
    )
    missing = dict.fromkeys(settings["missing"], COEFFICIENT)
    priors = {"laplacian_delta": 20, "noise": settings["noise"] / 10}
    analysis = Analysis(likelihood.parameters, 8e9, missing, priors)
    return Forecaster(likelihood, analysis, tune(likelihood, seed=seed), seed)


def finish(forecaster, pilot, *label):
    """σ(α) and its two shifts for a unit coefficient, and their errors."""
    forecast = forecaster.finish(pilot, Goal())
    values = np.append(forecast.sigma[0], forecast.shifts[:2, 0] / COEFFICIENT)
    errors = np.append(forecast.sigma_error[0], forecast.shift_errors[:2, 0] / COEFFICIENT)
    print(*label, values, errors, forecast.mocks, forecast.sampler.burn_in, flush=True)
    assert forecast.converged
    assert forecast.accurate.all()
    return values, errors


@cache
def by_default(tracer, cutoff, seed):
    forecaster = make_forecaster(tracer, cutoff, seed)
    pilot = forecaster.pilot()
    return forecaster, pilot, finish(forecaster, pilot, tracer, cutoff, seed)


@pytest.mark.parametrize("variant", ["modes", "step", "burn_in", "assignment"])
@SETUPS
def test_finer_settings_change_nothing(tracer, cutoff, variant):
    """The row of R that decides α is measured again. The others enter at second order."""
    forecaster, pilot, (plain, error) = by_default(tracer, cutoff, 1)
    sampler = forecaster.sampler
    longer = replace(sampler, burn_in=2 * sampler.burn_in)
    shorter = replace(longer, step=sampler.step / 2, steps=2 * sampler.steps)
    refined = {
        "modes": lambda: make_forecaster(tracer, cutoff, 1, accuracy=0.025),
        "step": lambda: HalfSteps(forecaster.likelihood, forecaster.analysis, shorter),
        "burn_in": lambda: replace(forecaster, sampler=longer),
        "assignment": lambda: make_forecaster(tracer, cutoff, 1, refinement=2),
    }[variant]()
    pilot = replace(pilot, one_row=pilot.one_row[:0])
    pilot = pilot.extended(*refined.more(pilot, [len(pilot.all_rows), 8]))
    finer, other = finish(refined, pilot, tracer, cutoff, variant)
    pulls = (finer - plain) / np.hypot(error, other)
    print("change over combined error:", pulls)
    assert (np.abs(pulls) < 2).all()


@SETUPS
def test_the_scatter_over_seeds_is_the_quoted_error(tracer, cutoff):
    """With ten seeds, exact errors would put one ratio in six outside these bounds by chance."""
    runs = np.stack([by_default(tracer, cutoff, n)[2] for n in range(1, 31)], axis=1)
    for seeds in 10, 30:
        values, errors = runs[:, :seeds]
        ratios = values.std(axis=0, ddof=1) / np.sqrt((errors**2).mean(axis=0))
        print(f"scatter of {seeds} seeds over error:", ratios)
    assert ((ratios > 0.7) & (ratios < 1.4)).all()
