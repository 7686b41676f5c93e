"""Real covariances, on which the approximations fail and the checks must not."""

import numpy as np
import pytest
from dali.cases import BAO_FIDUCIAL, BAO_PARAMETERS, Desi, distances, noisy
from scipy.optimize import least_squares

from fieldshift.dali import Forecast, Model, Parameter
from fieldshift.studies.dali.readers import read_covariance, read_vector

# From an independent calculation: the shifts for a fraction of the prediction at z < 0.8.
MAP = {
    0.005: [-0.0142, -0.0928, 0.490, 0.684],
    0.01: [-0.0670, -0.1148, 1.157, 1.207],
    0.02: [-0.0474, -0.0999, 1.072, -0.445],
}
MEAN = {
    0.005: [-0.002, -0.026, 0.164, -0.274],
    0.01: [-0.004, -0.045, 0.297, -0.643],
    0.02: [-0.003, -0.064, 0.486, -1.604],
}


@pytest.fixture(scope="module")
def desi(shared_data):
    return Desi(shared_data)


@pytest.fixture(scope="module")
def bias(desi):
    return desi.forecast().bias(desi.template)


@pytest.mark.parametrize("fraction", MAP)
def test_map(desi, fraction):
    shift = desi.forecast().shift(desi.template, fraction)
    np.testing.assert_allclose(shift.sigma, [0.0592, 0.398, 1.676, 5.60], rtol=1e-3)
    np.testing.assert_allclose(shift.in_sigma, MAP[fraction] / shift.sigma, atol=0.01)
    assert shift.approximations["series"].reliable == (fraction == 0.005)
    if fraction == 0.005:
        assert "a second, higher maximum lies at omega_m = 0.15" in shift.note
        assert "Δχ² = -0.009" in shift.note
        assert shift.chi2 == pytest.approx(0.332, abs=1e-3)
    else:
        assert not shift.note


@pytest.mark.parametrize("fraction", MAP)
def test_a_refit_and_the_default_search_are_cheap(desi, fraction):
    forecast, calls = Forecast(desi, BAO_PARAMETERS, desi.covariance), []
    data = desi(BAO_FIDUCIAL) + fraction * desi.template
    least_squares(lambda t: calls.append(t) or forecast.whiten(desi(t) - data), BAO_FIDUCIAL)
    bias = forecast.bias(desi.template)
    bias.true.maximum(fraction)
    assert forecast.checking_calls < 1.5 * len(calls)
    assert ("second, higher maximum" in bias.shift(fraction).note) == (fraction == 0.005)
    assert forecast.checking_calls < 200


@pytest.mark.parametrize("fraction", MEAN)
def test_mean(bias, fraction):
    shift = bias.shift(fraction, estimator="mean", compare=False)
    np.testing.assert_allclose(shift.in_sigma, MEAN[fraction] / shift.sigma, atol=0.1)
    assert (shift.error < 0.03 * shift.sigma).all()
    laplace = bias.approximate("laplace", fraction).value
    assert not np.abs((laplace - shift.value) / shift.sigma).max() < 0.1


@pytest.mark.long
def test_errors_of_the_mean_are_calibrated(desi):
    means = [desi.forecast(seed=seed).bias(desi.template).mean(0.02) for seed in range(24)]
    scatter = np.std([mean.value for mean in means], axis=0, ddof=1)
    ratio = scatter / np.sqrt(np.mean([mean.error**2 for mean in means], axis=0))
    assert ((ratio > 0.6) & (ratio < 1.6)).all()


@pytest.mark.parametrize("level", [1e-6, 1e-5])
def test_model_noise(desi, bias, level):
    for seed in range(10):
        rough = desi.forecast(noisy(desi, level, seed), check_calls=3000).bias(desi.template)
        for fraction in MAP:
            found, exact = (b.checked(fraction) for b in (rough, bias))
            miss = np.abs(found.value - exact.value)
            assert (miss < 3 * found.error).all()
            if (level, fraction) == (1e-6, 0.005):
                assert (miss < 0.02 * bias.forecast.sigma).all()


@pytest.mark.parametrize("estimator", ["map", "mean"])
def test_units_change_nothing(desi, bias, estimator):
    """One parameter of size 2.1e-9, one of 1e12 about zero, and data that span a factor 1e10."""
    units, origin = np.array([7e-9, 1, 1e12, 1]), np.array([0, 1 + 1e-8, 0, 0])
    scales = np.logspace(-5, 5, 13)
    parameters = {
        name: Parameter(fiducial * unit + start, (low * unit + start, high * unit + start))
        for name, fiducial, unit, start, (low, high) in zip(
            "abcd",
            BAO_FIDUCIAL,
            units,
            origin,
            [(0.01, 0.99), (-3, 1), (-3, 2), (-np.inf, np.inf)],
            strict=True,
        )
    }
    model = Model(lambda theta: scales * desi((theta - origin) / units), vectorized=True)
    forecast = Forecast(model, parameters, desi.covariance * np.outer(scales, scales))
    found = forecast.shift(scales * desi.template, 0.005, estimator=estimator)
    expected = bias.shift(0.005, estimator=estimator)
    np.testing.assert_allclose(found.sigma / units, expected.sigma, rtol=1e-8)
    tolerance = 1e-5 + 4 * np.hypot(found.error / units, expected.error) / expected.sigma
    assert (np.abs(found.in_sigma - expected.in_sigma) < tolerance).all()
    for method in ("fisher", "series" if estimator == "map" else "laplace"):
        ours, theirs = (shift.approximations[method] for shift in (found, expected))
        np.testing.assert_allclose(
            ours.value / found.sigma, theirs.value / expected.sigma, atol=1e-3
        )
        assert ours.reliable == theirs.reliable
    if estimator == "mean":
        assert not found.approximations["laplace"].reliable


def errors_at_best_fit(model, start, data, covariance):
    whiten = np.linalg.inv(np.linalg.cholesky(covariance))
    best = least_squares(lambda theta: whiten @ (model(theta) - data), start).x
    return best, Forecast(model, dict(zip("ab", best, strict=True)), covariance).sigma


def test_desi_lcdm_errors(desi):
    def model(theta):
        return desi(np.array([theta[0], -1, 0, theta[1]]))

    best, sigma = errors_at_best_fit(model, [0.3, 100], desi.data, desi.covariance)
    assert (round(best[0], 4), round(best[1], 2)) == (0.2975, 101.54)
    assert (round(sigma[0], 4), round(sigma[1], 2)) == (0.0086, 0.73)


def test_union3_errors(shared_data):
    z, moduli = (read_vector(shared_data / "union3_lcparam.txt", column) for column in (0, 3))

    def model(theta):
        return 5 * np.log10((1 + z) * distances(z, theta[0])[0]) + theta[1]

    covariance = read_covariance(shared_data / "union3_covmat.txt")
    best, sigma = errors_at_best_fit(model, [0.3, 43], moduli, covariance)
    assert (round(best[0], 3), round(sigma[0], 3)) == (0.356, 0.027)
