"""The exact posterior over many mocks."""

from contextlib import suppress

import numpy as np
import pytest

from fieldshift.campaign.local import run_study
from fieldshift.posterior import NotSingleValued, Posterior, free_coefficients, maximize
from fieldshift.statistics import jackknife

pytestmark = pytest.mark.long

SECOND = {"f2": 1, "delta2": 0.2, "g2": -0.3}
BLOCK = {"kind": "mocks", "box": 600, "cutoff": 0.1, "truth": SECOND, "kept": list(SECOND)}


def test_fits_are_unbiased_and_scatter_by_their_sigma():
    summary = run_study(BLOCK | {"growth": 0.3, "box": 1000, "fits": 100}).tables["fit_summary"]
    print(summary.to_string())
    assert (summary.fits == 100).all()
    assert ((summary["mean"] - summary.truth).abs() < 3 * summary.error).all()
    assert summary.scatter_over_sigma.between(0.8, 1.25).all()


def test_the_mean_map_nears_the_map_of_the_mean_as_one_over_the_modes(make_model):
    """For b1 in the second-order model. Fits of δ² too have tails that need far more mocks."""
    parameters, gaps, modes = free_coefficients(["delta"], SECOND), [], []
    for box in (300, 600):
        model = make_model(SECOND, box=box, growth=0.3)
        posteriors = [
            Posterior(model, model(model.linear_field(1, n), SECOND), probes=2, realization=n)
            for n in range(120)
        ]
        maxima = {}
        for posterior in posteriors:
            with suppress(NotSingleValued):  # a rare field has no maximum short of a fold
                maxima[posterior] = maximize(posterior, parameters).value
        assert len(maxima) >= 117
        # Joint fits of 12 groups give the gap an error, and keep 9/10 of it in both boxes.
        in_groups = [
            np.mean([maxima[each] for each in group], axis=0) - maximize(group, parameters).value
            for group in (list(maxima)[first::12] for first in range(12))
        ]
        gaps.append(jackknife(np.asarray, np.array(in_groups)))
        modes.append(model.lattice.mode_count)
    print(modes, gaps)
    ((small, small_error), (large, large_error)), leverage = gaps, np.log(modes[1] / modes[0])
    assert abs(small[0]) > 4 * small_error[0]
    exponent = np.log(large[0] / small[0]) / leverage
    error = np.hypot(small_error[0] / small[0], large_error[0] / large[0]) / leverage
    print(exponent, error)
    assert abs(exponent + 1) < 3 * error < 0.5


@pytest.mark.parametrize(("growth", "low", "high"), [(0.01, 0.9, 1.1), (0.3, 7, 13)])
def test_the_mean_curvature_in_the_weakest_direction(growth, low, high):
    block = BLOCK | {"growth": growth, "curvatures": 48, "realizations": 200}
    directions = run_study(block).tables["directions"]
    print(directions.to_string())
    assert low < directions.ratio[0] < high
    assert directions.error[0] < 0.05 * directions.ratio[0]


def test_the_measured_shift_in_alpha_tends_to_the_prediction():
    block = BLOCK | {"kept": ["f2", "delta2"], "realizations": 64}
    large, small = (
        run_study(block | {"growth": growth, "alpha_pairs": pairs}).tables["alpha"].iloc[0]
        for growth, pairs in ((0.3, 6), (0.02, 24))
    )
    print(large, small)
    assert abs(large.difference) > 5 * large.error
    assert abs(small.difference) < 3 * small.error < 0.1 * abs(small.predicted)
