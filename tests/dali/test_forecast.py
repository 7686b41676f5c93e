"""Checked shifts against closed forms, SciPy's optimizers and brute-force sums."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import get_ident

import numpy as np
import pytest
from dali.cases import TEMPLATES, named, paper_forecast, smooth_model
from scipy.optimize import least_squares, minimize
from scipy.stats import truncnorm

from fieldshift.dali import Contaminated, Forecast, GaussianPrior, Model, Parameter, Sum
from fieldshift.dali.integrating.chains import converged_chain
from fieldshift.errors import InputError

X = np.linspace(0.1, 2, 12)
DESIGN = np.array([X**0, X, np.sin(2 * X)])
COVARIANCE = 0.01 * 0.5 ** np.abs(np.subtract.outer(range(12), range(12)))
PRECISION = np.linalg.inv(COVARIANCE)
TEMPLATE = 0.1 * np.cos(3 * X)
LINEAR = Model(lambda theta: theta @ DESIGN, vectorized=True)
ABC = {"a": 1.0, "b": 0.0, "c": -2.0}


def identity(parameters, **options):
    """Each parameter is measured directly, with σ = 1."""
    model = Model(lambda theta: theta, vectorized=True)
    return Forecast(model, parameters, np.ones(len(parameters)), **options)


@pytest.mark.parametrize("estimator", ["map", "mean"])
def test_linear_model_with_priors_hartlap_and_a_cut(estimator):
    planck = np.array([[4, 1, 0.5], [1, 2, 0.3], [0.5, 0.3, 1]]) * 1e-3
    keep = np.arange(2, 12)
    forecast = Forecast(
        LINEAR,
        ABC | {"a": Parameter(1, prior_sigma=0.2)},
        COVARIANCE,
        priors=[GaussianPrior(["c", "tau", "b"], planck)],
        simulations=50,
        keep=keep,
        derived={"d": "2 * a - b"},
    )
    precision = np.linalg.inv(COVARIANCE[2:, 2:]) * (50 - 10 - 2) / 49
    fisher = DESIGN[:, keep] @ precision @ DESIGN[:, keep].T + np.diag([25, 0, 0])
    fisher[1:, 1:] += np.linalg.inv(planck[np.ix_([2, 0], [2, 0])])
    mapping = np.vstack([np.eye(3), [2, -1, 0]])
    expected = mapping @ np.linalg.solve(fisher, DESIGN[:, keep] @ precision @ TEMPLATE[keep])
    covariance = mapping @ np.linalg.inv(fisher) @ mapping.T
    shift = forecast.shift(TEMPLATE, estimator=estimator)
    np.testing.assert_allclose(shift.sigma, np.sqrt(np.diag(covariance)), rtol=1e-8)
    assert (np.abs(shift.value - expected) < 1e-9 + 4 * shift.error).all()
    assert (shift.error < 0.02 * shift.sigma).all()
    assert all(method.reliable for method in shift.approximations.values())
    assert not shift.note
    d_data = np.sqrt(TEMPLATE[keep] @ precision @ TEMPLATE[keep])
    assert shift.d_data == pytest.approx(d_data)
    assert shift.chi2 == pytest.approx(d_data**2 - expected[:3] @ fisher @ expected[:3])
    pair = shift.value[:2] @ np.linalg.solve(covariance[:2, :2], shift.value[:2])
    assert forecast.joint(shift, ["a", "b"]) == pytest.approx(np.sqrt(pair))


def test_a_prior_is_conditioned_on_fixed_parameters():
    prior = np.array([[1, 0.8], [0.8, 1]]) * 1e-2
    parameters = ABC | {"b": Parameter(0, fixed=True)}
    forecast = Forecast(LINEAR, parameters, COVARIANCE, priors=[GaussianPrior(["a", "b"], prior)])
    expected = DESIGN[::2] @ PRECISION @ DESIGN[::2].T + np.diag([np.linalg.inv(prior)[0, 0], 0])
    assert forecast.names == ("a", "c")
    np.testing.assert_allclose(forecast.fisher, expected, rtol=1e-8)


def test_every_form_of_systematic():
    forecast = Forecast(LINEAR, ABC, COVARIANCE)
    data = forecast.derivatives.prediction
    expected = forecast.shift(TEMPLATE, 4).value
    forms = [
        (Contaminated(data + 2 * TEMPLATE), 2),
        (lambda amplitude: amplitude**2 * TEMPLATE, -2),
        (lambda amplitude: data + amplitude * TEMPLATE, 4),
        (Sum([(3, TEMPLATE), (-1, list(TEMPLATE))]), 2),
    ]
    for systematic, amplitude in forms:
        np.testing.assert_allclose(forecast.shift(systematic, amplitude).value, expected, rtol=1e-7)
    with pytest.raises(InputError, match="at amplitude 0"):
        forecast.shift(lambda amplitude: (1 + amplitude) * TEMPLATE)


@pytest.mark.parametrize("size", [1, 2, 4])
def test_bounds(size):
    forecast = identity(named([0] * size, bounds=(0, 3)))
    template = np.array([-1, 0.5, 4, 2])[:size]
    peak = forecast.shift(template)
    np.testing.assert_allclose(peak.value, template.clip(0, 3), atol=1e-7)
    assert "on the lower bound of p0" in peak.note
    assert ("the upper bound of p2" in peak.note) == (size == 4)
    assert not peak.approximations["fisher"].reliable
    mean = forecast.shift(template, estimator="mean")
    expected = truncnorm.mean(-template, 3 - template, template) - truncnorm.mean(0, 3)
    assert (np.abs(mean.value - expected) < 1e-7 + 4 * mean.error).all()
    assert mean.method == ("sampling" if size > 2 else "quadrature")


@pytest.mark.parametrize(
    ("constraint", "excess"),
    [
        ("a + b < 0.5", lambda a, b: a + b - 0.5),
        ("1 > a^2 + 2*b**2", lambda a, b: a**2 + 2 * b**2 - 1),
    ],
)
def test_constraints(constraint, excess):
    forecast, template = identity({"a": 0.0, "b": 0.0}, constraints=[constraint]), np.array([2, 1])
    wall = {"type": "ineq", "fun": lambda point: -excess(*point)}
    expected = minimize(lambda x: ((x - template) ** 2).sum(), [0, 0], constraints=wall, tol=1e-12)
    peak = forecast.shift(template)
    np.testing.assert_allclose(peak.value, expected.x, atol=1e-4)
    assert f"on the edge of {constraint}" in peak.note

    points = np.stack(np.meshgrid(*[np.linspace(-7, 7.003, 1200)] * 2), -1).reshape(-1, 2)
    points = points[excess(*points.T) < 0]
    biased, unbiased = (
        np.average(points, 0, np.exp(-((points - centre) ** 2).sum(1) / 2))
        for centre in (template, 0)
    )
    mean = forecast.shift(template, estimator="mean")
    np.testing.assert_allclose(mean.value, biased - unbiased, atol=0.01)


def test_a_far_maximum_is_noted_and_counts_in_the_mean():
    model = Model(lambda t: np.stack([t[:, 0] ** 2, 0.005 * t[:, 0], *t[:, 1:].T], 1), True)
    grid = np.linspace(-3, 3, 60_001)

    def mean(data):
        chi2 = (grid**2 - data[0]) ** 2 + (0.005 * grid - data[1]) ** 2
        return np.average(grid, weights=np.exp(-chi2 / 2e-4))

    for size in (1, 3):
        parameters = {"a": Parameter(1, (-3, 3))} | named([0] * (size - 1))
        forecast = Forecast(model, parameters, np.full(size + 1, 1e-4))
        template = np.array([0.01, -0.008, 0, 0])[: size + 1]
        peak, shift = (forecast.shift(template, estimator=name) for name in ("map", "mean"))
        assert abs(peak["a"]) < 0.01
        assert "a second, higher maximum lies at a = -1.005" in peak.note
        expected = mean([1.01, -0.003]) - mean([1, 0.005])
        assert abs(shift["a"] - expected) < 1e-5 + 4 * shift.error[0] < 0.1


def test_the_chain_that_takes_over_from_importance_sampling():
    bias = identity(named([0, 0, 0], bounds=(0, 3))).bias([1, 0, 2])
    starts = np.random.default_rng(0).uniform(0.5, 1, size=(64, 3))
    nodes = converged_chain(bias.true.posterior(1), starts, seed=1, tolerance=0.03)
    mean, error = nodes.average(nodes.offsets)
    centre = np.array([1, 0, 2])
    assert (np.abs(mean - truncnorm.mean(-centre, 3 - centre, centre)) < 4 * error).all()


def test_response_from_samples_carries_its_error():
    forecast = Forecast(Model(smooth_model(5, 12), True), named([0.1] * 5), COVARIANCE / 400)
    shift = forecast.shift(TEMPLATE, 0.02, estimator="mean")
    response = shift.approximations["response"]
    assert (response.error > 0).all()
    assert (np.abs(response.value - shift.value) < 4 * np.hypot(response.error, shift.error)).all()


def test_requirement():
    bias = paper_forecast().bias(TEMPLATES["alpha+beta"])
    for found, sign in zip(
        bias.requirement(["v"], fraction=0.3, sigma="fisher"), (-1, 1), strict=True
    ):
        assert np.sign(found.amplitude) == sign and found.parameter == "v"
        sizes = [
            bias.shift(k * found.amplitude, compare=False).in_sigma[1] for k in (0.3, 0.6, 0.9, 1)
        ]
        assert np.abs(sizes[:-1]).max() < 0.3
        assert abs(sizes[-1]) == pytest.approx(0.3, abs=1e-3)
    assert bias.requirement(["v", "u"], fraction=0.3, sigma="fisher")[1].parameter == "u"


def test_requirement_in_any_units_or_none_at_all():
    forecast = identity({"a": 0.0, "b": 0.0})
    for unit in (1e-9, 1, 1e9):
        negative, positive = forecast.bias([unit, 3 * unit]).requirement(["a"], fraction=0.5)
        assert -negative.amplitude * unit == pytest.approx(0.5, rel=1e-3)
        assert positive.amplitude * unit == pytest.approx(0.5, rel=1e-3)
    never = forecast.bias([0, 1]).requirement(["a"])[0]
    assert np.isnan(never.amplitude) and "no shift reaches 0.3σ" in never.note


def test_hellinger_distance():
    bias = paper_forecast().bias(TEMPLATES["beta"])
    worst = max(bias.hellinger(amplitude, likelihood="fisher") for amplitude in (0, 20))
    assert worst == pytest.approx(0.253, abs=5e-4)
    assert bias.hellinger(20) < 1e-8 < bias.hellinger(20, likelihood="doublet")


def test_a_small_budget_gives_no_number_and_says_why():
    counted = []
    forecast = Forecast(lambda t: counted.append(1) or t @ DESIGN, ABC, COVARIANCE, check_calls=200)
    peak, mean = forecast.shift(TEMPLATE), forecast.shift(TEMPLATE, estimator="mean")
    assert np.isfinite(peak.value).all()
    assert np.isnan(mean.value).all() and "raise check_calls" in mean.note
    assert not any(method.reliable for method in mean.approximations.values())
    assert 0 < peak.calls <= 200
    assert len(counted) == forecast.derivatives.calls + forecast.checking_calls


def test_no_number_depends_on_the_speed_of_the_model():
    arguments = smooth_model(2, 12), named([0.1, 0.2]), COVARIANCE
    derivatives = Forecast(*arguments).derivatives
    quick, slow = (
        Forecast(*arguments, derivatives=replace(derivatives, seconds=seconds))
        for seconds in (1e-6, 100)
    )
    for estimator in ("map", "mean"):
        one, other = (each.shift(TEMPLATE, estimator=estimator) for each in (quick, slow))
        assert (one.value == other.value).all() and (one.error == other.error).all()
        assert (one.note, one.calls) == (other.note, other.calls)


@pytest.mark.parametrize("gap", [1e-3, 1e-5, 1e-7])
@pytest.mark.parametrize("bend", [0, 1])
def test_the_error_of_a_nearly_singular_model_covers_the_truth(gap, bend):
    """In the sum and the scaled difference of the parameters, the same fit is well conditioned."""

    def model(total, difference):
        return np.exp(total * X) + (difference + 0.01 * bend * difference**2) * np.cos(2 * X)

    forecast = Forecast(lambda t: model(t[0] + t[1], gap * t[1]), named([0.1, 0]), COVARIANCE)
    shift, data = forecast.shift(TEMPLATE), model(0.1, 0) + TEMPLATE
    tight = dict.fromkeys(("xtol", "ftol", "gtol"), 1e-15)
    fit = least_squares(lambda t: forecast.whiten(model(*t) - data), [0.1, 0], "3-point", **tight).x
    miss = np.abs(shift.value - [fit[0] - 0.1 - fit[1] / gap, fit[1] / gap])
    assert (miss < 3 * shift.error + 1e-7 * shift.sigma).all()
    assert (miss < 0.05 * shift.sigma).all()


@pytest.mark.parametrize("scale", [0.01, 1])
def test_a_requirement_short_of_where_the_systematic_ends(scale):
    def floored(amplitude):
        return [np.sqrt(amplitude + 0.31) ** 2 - 0.31, 0]

    with np.errstate(invalid="ignore"):
        bias = identity({"a": 0.0, "b": 0.0}).bias(floored)
        found = [each.amplitude for each in bias.requirement(["a"], scale=scale)]
        beyond = bias.requirement(["a"], fraction=0.4, scale=scale)[0]
    np.testing.assert_allclose(found, [-0.3, 0.3], rtol=1e-3)
    assert np.isnan(beyond.amplitude) and "up to amplitude -0.3" in beyond.note


def test_far_starts_that_overflow_are_excluded():
    x = np.arange(1.0, 16)

    def model(b):
        return b[0] / (1 + np.exp(b[1] - b[2] * x)) ** (1 / b[3])

    start, template = np.array([700, 4, 0.6, 0.8]), 30 * np.sin(2 * x - 2)
    shift = Forecast(model, named(start), np.full(15, 900), check_calls=20_000).shift(template)
    fit = least_squares(lambda b: model(b) - model(start) - template, start, ftol=1e-14).x
    np.testing.assert_allclose(shift.in_sigma, (fit - start) / shift.sigma, atol=1e-3)


def test_a_posterior_with_no_end_has_no_mean():
    forecast = Forecast(Model(np.tanh, vectorized=True), {"a": 0.0}, [0.25])
    shift = forecast.shift([0.1], estimator="mean")
    assert np.isnan(shift.value).all() and "bounds" in shift.note


@pytest.mark.parametrize("size", [1, 3])
def test_a_model_that_is_undefined_in_places(size):
    def forecast(edge):
        model = Model(lambda t: t + 0 * np.sqrt(t[:, :1] + edge), vectorized=True)
        return Forecast(model, named([0] * size), np.ones(size))

    far = forecast(5.5).shift(np.ones(size), estimator="mean")
    np.testing.assert_allclose(far.value, 1, atol=0.04)
    near = forecast(1).shift(np.ones(size), estimator="mean")
    assert np.isnan(near.value).all()
    assert re.search(r"returned NaN .* at p0 = -1\.0.*set bounds", near.note)
    beyond = forecast(1).shift(-2 * np.ones(size))
    assert np.isnan(beyond.value).all() and "returned NaN" in beyond.note


def test_slow_calls_are_shared_shown_and_cached():
    threads, told, cache = [], [], {}

    def slow(theta):
        threads.append(get_ident())
        time.sleep(0.025)
        return theta @ DESIGN[:2]

    with ThreadPoolExecutor(4) as pool:
        model = Model(slow, executor=pool, cache=cache, progress=lambda *count: told.append(count))
        first = Forecast(model, named([1, 2]), COVARIANCE)
        assert len(set(threads)) > 2 and len(threads) == first.derivatives.calls
        again = Forecast(model, named([1, 2]), COVARIANCE, keep=[0, 3, 5])
    assert len(threads) == first.derivatives.calls
    assert again.derivatives.seconds > 0.02
    assert all(done <= total for done, total in told)


def raises_above(theta):
    if theta[0] > 1:
        raise RuntimeError("no convergence")
    return theta @ DESIGN


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (raises_above, r"raised RuntimeError \(no convergence\) at a = 1[.\d]*, b = 0, c = -2"),
        (lambda t: np.log(t @ DESIGN), r"returned NaN for data point \d+ at a = 1, b = 0, c = -2"),
        (lambda t: (t @ DESIGN)[1:], "returned 11 values, but the covariance has 12 .* at a = 1"),
        (lambda t: None, "returned NoneType"),
        (Model(lambda t: (t @ DESIGN).T, vectorized=True), r"shape \(12, 1\) instead of \(1, 12\)"),
        (lambda t: t[0] * X + t[2], "b is unconstrained"),
        (lambda t: np.exp((t[0] + 2 * t[2]) * X) + t[1], "combination of a, c is unconstrained"),
    ],
)
def test_faulty_models(model, message):
    with pytest.raises(InputError, match=message):
        Forecast(model, ABC, COVARIANCE)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"parameters": ABC | {"a": Parameter(1, (2, 3))}}, "fiducial a = 1 is not within"),
        ({"parameters": named(range(51))}, "1 to 50 free parameters"),
        ({"constraints": ["a + c > 0"]}, "fiducial point breaks"),
        ({"constraints": ["a + c"]}, "needs a <"),
        ({"derived": {"d": "aa * 2"}}, "did you mean 'a'"),
        ({"derived": {"d": "open('x')"}}, "can't be part of a formula"),
        ({"simulations": 14}, "more than 14 simulations"),
        ({"keep": [0, 1]}, "combination of a, b, c is unconstrained"),
        ({"priors": [GaussianPrior(["x"], [1])]}, "names no free parameter"),
    ],
)
def test_faulty_settings(changes, message):
    with pytest.raises(InputError, match=message):
        Forecast(LINEAR, **{"parameters": ABC, "covariance": COVARIANCE} | changes)
