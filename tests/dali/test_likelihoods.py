"""Counts, moving covariances, probes, data and priors, against likelihoods written out by hand."""

import numpy as np
import pytest
from dali.cases import dense_moments, maximize
from scipy.special import xlogy

from fieldshift.dali import Displaced, Forecast, GaussianPrior, Model, Parameter, Probe, Sum, Within
from fieldshift.errors import InputError

X = np.linspace(0.1, 2, 12)
AB = {"a": Parameter(1, (0.05, 3)), "b": Parameter(0.5, (-1, 2))}
FIDUCIAL = np.array([1, 0.5])
CORRELATION = 0.5 ** np.abs(np.subtract.outer(range(12), range(12)))
TEMPLATE = 0.15 * np.cos(2 * X)


def power(a, b):
    return a * X**b


def counts(a, b):
    """From tens to 1e-9, and none at all in the last bin."""
    return 40 * a * np.exp(-(5.5 + b) * X**2) * (X < 2)


def variances(a, b):
    return (0.2 * power(a, b)) ** 2 + 0.01


def matrix(a, b):
    errors = np.sqrt(variances(a, b))
    return np.outer(errors, errors) * CORRELATION ** (1 + b / 2)


def gaussian(data, spread, covariance, keep=slice(None), model=power):
    """ln L, averaged over data of the covariance ``spread``."""

    def log_likelihood(theta):
        own = covariance(*theta)
        own, residual = (
            (np.diag(own) if own.ndim == 1 else own)[keep][:, keep],
            data - model(*theta),
        )
        second = (spread + np.outer(residual, residual))[keep][:, keep]
        return -(np.trace(np.linalg.solve(own, second)) + np.linalg.slogdet(own)[1]) / 2

    return log_likelihood


def poisson(data, model=counts):
    return lambda theta: np.sum(xlogy(data, model(*theta)) - model(*theta))


def gradient(function, point, step=1e-4):
    return np.array(
        [function(point + h) - function(point - h) for h in step * np.eye(len(point))]
    ) / (2 * step)


def fisher(log_likelihood, point):
    return -gradient(lambda inner: gradient(log_likelihood, inner), point)


def holds(forecast, systematic, biased, unbiased, estimators=("map", "mean")):
    """σ, the Fisher shift and the checked shifts, each to 0.01σ or better."""
    information = fisher(unbiased, FIDUCIAL)
    sigma = np.sqrt(np.diag(np.linalg.inv(information)))
    np.testing.assert_allclose(forecast.sigma, sigma, rtol=1e-4)
    expected = {"map": lambda f: maximize(f, FIDUCIAL, sigma)}
    expected["mean"] = lambda f: dense_moments(f, [each.bounds for each in AB.values()], 60)[0]
    for estimator in estimators:
        shift = forecast.shift(systematic, estimator=estimator)
        exact = expected[estimator](biased) - expected[estimator](unbiased)
        assert np.abs(exact / sigma).max() > 0.3
        np.testing.assert_allclose(shift.in_sigma, exact / sigma, atol=2e-3)
        assert list(shift.approximations) == ["fisher"]
        linear = np.linalg.solve(information, gradient(biased, FIDUCIAL))
        np.testing.assert_allclose(shift.approximations["fisher"].value, linear, rtol=1e-3)
    assert not forecast.shift(systematic, 0).value.any()
    np.testing.assert_allclose(forecast.unbiased.fit().value, FIDUCIAL)


def test_poisson_counts_with_small_and_empty_bins():
    excess = 0.8 * counts(1, -1.0) - 0.7 * counts(1, 0.5)
    forecast, truth = Forecast(counts, AB, "poisson"), counts(*FIDUCIAL)
    holds(forecast, excess, poisson(truth + excess), poisson(truth))
    assert "fixed covariance" in forecast.bias(excess).approximate("series").note


@pytest.mark.parametrize("scale", [1e-2, 1e4, 1e12])
def test_poisson_counts_of_any_size(scale):
    def model(a, b):
        return scale * power(a, b)

    forecast = Forecast(model, {"a": 1.0, "b": 0.5}, "poisson")
    step = np.minimum(forecast.sigma, 0.5)
    shift = forecast.shift(model(*FIDUCIAL + step) - model(*FIDUCIAL))
    np.testing.assert_allclose(shift.in_sigma, step / forecast.sigma, atol=1e-3)


def test_observed_counts_with_zeros():
    data = np.random.default_rng(0).poisson(counts(1.3, 0.2))
    fit = Forecast(counts, AB, "poisson", data=data).unbiased.fit()
    best = maximize(poisson(data), FIDUCIAL, [0.1, 0.5])
    sigma = np.sqrt(np.diag(np.linalg.inv(fisher(poisson(counts(*best)), best))))
    assert (data == 0).sum() > 5
    np.testing.assert_allclose((fit.value - best) / sigma, 0, atol=1e-3)
    np.testing.assert_allclose(fit.sigma, sigma, rtol=1e-3)


@pytest.mark.parametrize("keep", [slice(None), [0, 3, 4, 5, 9]], ids=["all", "cut"])
@pytest.mark.parametrize("covariance", [variances, matrix, lambda a, b: np.diag(variances(a, b))])
def test_a_covariance_that_moves(covariance, keep):
    spread, truth = covariance(*FIDUCIAL), power(*FIDUCIAL)
    spread = np.diag(spread) if spread.ndim == 1 else spread
    forecast = Forecast(power, AB, covariance, keep=np.arange(12)[keep])
    both = (gaussian(data, spread, covariance, keep) for data in (truth + TEMPLATE, truth))
    holds(forecast, TEMPLATE, *both, estimators=["map", "mean"][: 1 + (covariance is matrix)])


def test_a_correlation_that_vanishes_at_the_fiducial_point():
    def covariance(a, b):
        return 0.04 * (np.eye(12) + (b - 0.5) * (np.eye(12, k=1) + np.eye(12, k=-1)) / 4)

    expected = fisher(gaussian(power(1, 0.5), 0.04 * np.eye(12), covariance), FIDUCIAL)
    np.testing.assert_allclose(Forecast(power, AB, covariance).fisher, expected, rtol=1e-4)


def test_correlations_that_only_start_further_out_are_never_dropped():
    def covariance(a, b, always=0):
        return 0.04 * (np.eye(12) + max(always, a - 1.02) * CORRELATION)

    with pytest.raises(InputError, match=r"at a = 1\.\d+, .* was taken to be diagonal"):
        Forecast(power, AB, covariance).shift(TEMPLATE + 0.3)
    forecast = Forecast(power, AB, lambda a, b: covariance(a, b, 1e-12))
    exact = maximize(
        gaussian(power(1, 0.5) + TEMPLATE + 0.3, 0.04 * np.eye(12), covariance),
        FIDUCIAL,
        forecast.sigma,
    )
    np.testing.assert_allclose(
        forecast.shift(TEMPLATE + 0.3).in_sigma, (exact - FIDUCIAL) / forecast.sigma, atol=0.01
    )


def test_observed_data_with_a_covariance_that_moves():
    data = np.random.default_rng(1).multivariate_normal(power(1.4, 0.1), matrix(1.4, 0.1))
    forecast = Forecast(power, AB, matrix, data=data)
    best, moved = (
        maximize(gaussian(d, 0, matrix), FIDUCIAL, forecast.sigma) for d in (data, data + TEMPLATE)
    )
    fit, shift = forecast.unbiased.fit(), forecast.shift(TEMPLATE)
    np.testing.assert_allclose([fit.value, shift.inferred.value], [best, moved], atol=1e-4)
    np.testing.assert_allclose(shift.value, moved - best, atol=1e-4)
    information = fisher(gaussian(power(*best), matrix(*best), matrix), best)
    np.testing.assert_allclose(fit.sigma, np.sqrt(np.diag(np.linalg.inv(information))), rtol=1e-3)


def test_displaced_parameters_move_the_truth_and_its_covariance_together():
    def model(a, b, mass):
        return power(a, b) * np.exp(-mass * a * X**2)

    def covariance(a, b, mass):
        return matrix(a, b) * (1 + 3 * mass)

    parameters = {
        "a": 1.0,
        "b": Parameter(0.5, prior_sigma=0.05),
        "mass": Parameter(0.06, (0, 1), fixed=True),
    }
    forecast = Forecast(model, parameters, covariance, derived={"total": "a + mass"})
    shift = forecast.shift(Sum([(0.1, Displaced("mass")), (0.2, Displaced("b"))]))
    true = 1, 0.7, 0.16
    own = gaussian(model(*true), covariance(*true), covariance, model=model)
    best = maximize(
        lambda t: own([*t, 0.06]) - ((t[1] - 0.5) / 0.05) ** 2 / 2, FIDUCIAL, forecast.sigma[:2]
    )
    expected = [best[0] - 1, best[1] - 0.7, best[0] + 0.06 - 1.16]
    np.testing.assert_allclose(shift.in_sigma, expected / forecast.sigma, atol=1e-3)
    with pytest.raises(InputError, match="true mass would be outside its bounds"):
        forecast.shift(Displaced("mass"), -0.1)


def test_a_parameter_that_no_model_takes_cannot_be_displaced():
    forecast = Forecast(power, AB | {"mass": Parameter(0, fixed=True)}, X)
    with pytest.raises(InputError, match="no model takes mass"):
        forecast.shift(Displaced("mass"))


def test_a_free_parameter_absorbs_its_own_displacement():
    shift = Forecast(power, AB, variances(1, 0.5)).shift(Displaced("b"), 0.3)
    np.testing.assert_allclose(shift.in_sigma, 0, atol=1e-3)
    np.testing.assert_allclose(shift.inferred.value, [1, 0.8], atol=1e-4)
    assert shift.approximations["series"].reliable


def test_probes_of_three_kinds_with_data_and_a_cut():
    called = []

    def calibration(a):
        called.append(a)
        return np.full(3, a**2)

    seen = np.random.default_rng(2).multivariate_normal(power(1.1, 0.4), matrix(1.1, 0.4))
    probes = [
        Probe(counts, "poisson"),
        Probe(Model(lambda t: power(t[1], t[0]), parameters=["b", "a"]), matrix, data=seen),
        Probe(calibration, [0.04] * 3, simulations=10),
    ]
    whole = Forecast(probes, AB)
    assert len(called) == len(set(called)) < whole.derivatives.calls / 2
    forecast = whole.cut(~np.isin(np.arange(27), [12, 13, 20, 26]))

    def joint(data):
        keep = np.delete(range(12), [0, 1, 8])
        parts = poisson(counts(1, 0.5)), gaussian(data, 0, matrix, keep)
        return lambda t: sum(part(t) for part in parts) - 7 / 9 * (t[0] ** 2 - 1) ** 2 / 0.04

    best, moved = (maximize(joint(d), FIDUCIAL, forecast.sigma) for d in (seen, seen + TEMPLATE))
    shift = forecast.shift(Within(slice(12, 24), TEMPLATE))
    np.testing.assert_allclose(shift.in_sigma, (moved - best) / forecast.sigma, atol=1e-3)
    np.testing.assert_allclose(shift.inferred.value, moved, atol=1e-4)
    assert Forecast(probes, AB, keep=range(12)).sigma == pytest.approx(
        Forecast(counts, AB, "poisson").sigma
    )


@pytest.mark.parametrize("estimator", ["map", "mean"])
def test_data_and_priors_with_their_own_means(estimator):
    prior = np.array([[0.04, 0.01, 0.01], [0.01, 0.09, 0.02], [0.01, 0.02, 0.04]])
    data = power(1.5, 0.2) + 0.1 * np.sin(9 * X)
    forecast = Forecast(
        lambda a, b, c: power(a, b),
        AB | {"a": Parameter(1, (0.05, 3), 0.3, prior_mean=1.2), "c": Parameter(0, fixed=True)},
        matrix(1, 0.5),
        data=data,
        priors=[GaussianPrior(["b", "tau", "c"], prior, {"b": 0.1, "c": 0.1})],
    )

    def estimate(vector):
        own = gaussian(vector, 0, lambda a, b: matrix(1, 0.5))

        def posterior(t):
            apart = np.array([t[1] - 0.1, -0.1])
            return (
                own(t)
                - (((t[0] - 1.2) / 0.3) ** 2 + apart @ np.linalg.solve(prior[::2, ::2], apart)) / 2
            )

        if estimator == "map":
            return maximize(posterior, FIDUCIAL, forecast.sigma)
        return dense_moments(posterior, [(0.8, 2.2), (-0.3, 0.7)], 30)[0]

    without, shift = estimate(data), forecast.shift(TEMPLATE, estimator=estimator)
    np.testing.assert_allclose(forecast.unbiased.fit(estimator=estimator).value, without, atol=1e-4)
    np.testing.assert_allclose(shift.value, estimate(data + TEMPLATE) - without, atol=1e-4)


def test_the_best_fit_of_data_is_the_highest_maximum_however_far():
    model = Model(lambda t: np.hstack([t**2, 0.05 * t]), vectorized=True)
    fit = Forecast(model, {"a": Parameter(1, (-3, 3))}, [1e-4] * 2, data=[4, -0.1]).unbiased.fit()
    assert fit.value == pytest.approx([-2], abs=1e-6) and not fit.note
    far = Forecast(power, {"a": 1.0, "b": 0.5}, np.full(12, 1e-6), data=power(3, -0.7))
    np.testing.assert_allclose(far.unbiased.fit().value, [3, -0.7], atol=1e-6)
    exact = far.shift(power(3.1, -0.6) - power(3, -0.7)).value
    np.testing.assert_allclose(exact, 0.1, atol=1e-6)


def test_what_a_model_derives_is_exact_at_the_answers():
    def model(a, b):
        return np.append(power(a, b), a * np.exp(3 * b))

    arguments = variances(1, 0.5), power(1.3, 0.9)
    ours = Forecast([Probe(model, *arguments, derived=["c"])], AB, derived={"d": "c / a"})
    written = Forecast(
        power, AB, arguments[0], data=arguments[1], derived={"c": "a * exp(3 * b)", "d": "c / a"}
    )
    for estimator in ("map", "mean"):
        one, other = (each.unbiased.fit(estimator=estimator) for each in (ours, written))
        assert (np.abs(one.value - other.value) < 1e-6 + 3 * one.error).all()
        assert (one.error < 0.01 * one.sigma).all()
        np.testing.assert_allclose(one.sigma, other.sigma, rtol=0.01)


@pytest.mark.parametrize(
    "model",
    [
        lambda b, a: power(a, b),
        lambda **named: power(named["a"], named["b"]),
        lambda *, a, b, x=X: a * x**b,
        lambda a, b=7: power(a, b),
        lambda theta, a=7: power(*theta),
        lambda a: power(*a),
        Model(power, vectorized=True),
    ],
)
def test_each_way_to_take_the_parameters(model):
    expected = Forecast(lambda theta: power(*theta), AB, np.ones(12)).sigma
    np.testing.assert_allclose(Forecast(model, AB, np.ones(12)).sigma, expected, rtol=1e-8)


@pytest.mark.parametrize(
    ("arguments", "template", "message"),
    [
        ((lambda a, bb: X, X), X, "unknown parameter 'bb'; did you mean 'b'"),
        ((lambda a, b: power(a, b) - 1, "poisson"), X, r"returned -0.68\d* for data point 0"),
        ((counts, "poisson"), X, "data point 11 would have 2 counts, .* expects 0"),
        ((power, "poisson"), -2 * X, r"would have -\d"),
        (
            (lambda a, b: power(a, b) * (X < 2) + (b - 0.5) ** 2, "poisson"),
            X,
            "11 expects no count",
        ),
        ((power, "cov.txt"), X, "did you mean 'poisson'"),
        ((power, lambda a, b: matrix(a, b)[1:, 1:]), X, r"shape \(11, 11\), for 12 data points"),
        ((power, lambda a, b: np.triu(matrix(a, b))), X, "not symmetric"),
        ((power, lambda a, b: np.ones((12, 12))), X, "not positive definite"),
        (([Probe(power, X, data=X[1:])], None), X, "the data has 11 values"),
        (([Probe(power, X)], X), X, "give each its own covariance"),
    ],
)
def test_refusals(arguments, template, message):
    with pytest.raises(InputError, match=message):
        Forecast(arguments[0], AB, arguments[1]).shift(template)


def test_a_sampled_mean_against_a_dense_grid():
    def model(theta):
        return power(*theta[:2]) + np.exp(theta[2]) * np.sin(6 * X) / 3

    box = [(0.6, 1.4), (-0.2, 1.2), (-1.5, 0.3)]
    forecast = Forecast(model, AB | {"c": Parameter(0, box[2])}, np.full(12, 0.04))
    shift = forecast.bias(TEMPLATE).shift(estimator="mean", compare=False)
    biased, unbiased = (
        dense_moments(
            lambda t, d=data: -np.sum((model(t) - d) ** 2) / 0.08,
            box,
            32,
        )[0]
        for data in (forecast.prediction + TEMPLATE, forecast.prediction)
    )
    assert shift.method == "sampling" and np.abs(shift.in_sigma).max() > 0.3
    np.testing.assert_allclose(shift.in_sigma, (biased - unbiased) / shift.sigma, atol=0.01)
