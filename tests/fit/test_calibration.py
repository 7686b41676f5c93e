"""Fits of many mocks get what a forecast says they will. Use -s to see the figures."""

from functools import cache

import numpy as np
import pytest
from fit.fields import GROWTH, KEPT, POWER, make_mock, make_model
from survey.surveys import make_likelihood

from fieldshift.campaign.local import run_study
from fieldshift.likelihood.scoring import fit_unknown
from fieldshift.statistics import mean_and_error

pytestmark = pytest.mark.long

BOX, CUTOFF, NOISE = 470, 0.2, 2500
BIASES = {"delta2": 0.3, "g2": -0.2}
PRIORS = {"laplacian_delta": 20}
# Each moves α by about 1σ, for which a linear answer holds.
MISSING = {"delta3": 0.2, "poisson_noise": 0.15}
PAIRS = 8


@cache
def fit_mock(number, extra=None):
    """α and its σ, from a start that is 20% low or high. ``extra`` is in the data alone."""
    likelihood = make_likelihood(box=BOX, cutoff=CUTOFF, noise=NOISE, missing=MISSING, **BIASES)
    mock = likelihood.mock(5, number)
    terms = dict(zip(likelihood.missing, likelihood.derivatives(mock)[-2:], strict=True))
    data = mock.data + MISSING[extra] * terms[extra] if extra else mock.data
    fit = fit_unknown(
        likelihood.model,
        (NOISE / BOX**3) ** 0.5 * data,
        POWER,
        centres={"alpha": 1.2 if number % 2 else 0.8, "noise": NOISE},
        priors=PRIORS,
        accuracy=0.1,
        tolerance=0.3,
        seed=100 + number,
    )
    print(number, extra, f"{fit.values[0]:.3f} ± {fit.sigma[0]:.3f}", fit.doubt, flush=True)
    return fit.values[0], fit.sigma[0]


@cache
def forecast():
    study = {
        "kind": "survey",
        "box": BOX,
        "growth": GROWTH,
        "b1": 2,
        "noise": NOISE,
        "cutoff": CUTOFF,
        "cutoff_ratio": 1,
        "kept": KEPT,
        "missing": list(MISSING),
        "coefficients": BIASES | MISSING,
        "priors": PRIORS,
    }
    return run_study(study).tables["shifts"].query("parameter == 'alpha'").set_index("missing")


@pytest.mark.parametrize(("extra", "precision"), [("delta3", 1 / 4), ("poisson_noise", 1 / 3)])
def test_paired_fits_move_as_a_survey_study_predicts(extra, precision):
    """In −1/α, which moves as α does to first order. A mock's move in α itself goes as its α²."""
    moves = np.array([1 / fit_mock(n)[0] - 1 / fit_mock(n, extra)[0] for n in range(PAIRS)])
    (shift, error), predicted = mean_and_error(moves), forecast().loc[extra]
    print(f"{shift:.3f} ± {error:.3f} against {predicted['shift']:.3f} ± {predicted.error:.3f}")
    error = np.hypot(error, predicted.error)
    assert abs(shift - predicted["shift"]) < 3 * error
    assert error < precision * abs(predicted["shift"])


def test_alpha_is_unbiased_and_scatters_by_its_sigma():
    alpha, sigma = np.array([fit_mock(number) for number in range(50)]).T
    (mean, error), quoted = mean_and_error(alpha), np.sqrt(np.mean(sigma**2))
    scatter = alpha.std(ddof=1)
    print(f"α = {mean:.3f} ± {error:.3f}, scatter {scatter:.3f}, quoted σ {quoted:.3f}")
    print(f"forecast σ {forecast().sigma.iloc[0]:.3f}")
    assert abs(mean - 1) < 3 * error
    assert 0.8 < scatter / quoted < 1.25


def test_fits_of_one_field_scatter_over_seeds_by_their_numerical_errors():
    model = make_model(box=600, ratio=1)
    data, _ = make_mock(model, 0, {"b1": 2} | BIASES, NOISE)
    options = {"centres": BIASES | {"noise": NOISE}, "priors": PRIORS | dict.fromkeys(BIASES, 0.1)}
    fits = [fit_unknown(model, data, POWER, **options, seed=seed) for seed in range(1, 13)]
    values, errors, sigma = np.stack([(f.values, f.errors, f.sigma) for f in fits], axis=1)
    ratios = values.std(axis=0, ddof=1) / np.sqrt((errors**2).mean(axis=0))
    print("scatter over error:", ratios, "error over σ:", (errors / sigma).max(axis=0))
    assert (errors < 0.2 * sigma).all()
    assert 0.6 < np.sqrt(np.mean(ratios**2)) < 1.4
