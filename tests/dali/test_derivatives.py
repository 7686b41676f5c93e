"""The stencil: its accuracy, its cost, and its respect for bounds and noise."""

from dataclasses import replace
from math import comb

import numpy as np
import pytest
from dali.cases import (
    BAO_FIDUCIAL,
    Desi,
    exact_derivative,
    named,
    noisy,
    relative_error,
    smooth_model,
)

from fieldshift.dali import Expansion, Forecast, Model, NoAnswer, Parameter
from fieldshift.dali.derivatives.stencil import Stencil
from fieldshift.errors import InputError

X = np.linspace(0.1, 2, 20)


class Recorded:
    def __init__(self, model):
        self.model, self.points = model, []

    def __call__(self, theta):
        self.points.append(theta.copy())
        return self.model(theta)


def third_error(forecast, model, scale=0.03):
    theta = forecast.space.fiducial
    return relative_error(forecast, exact_derivative(model, theta, 3, scale * np.ones(len(theta))))


@pytest.mark.parametrize("size", [1, 2, 3, 4, 6, 10, 15])
def test_calls_and_accuracy(size):
    model = smooth_model(size, 3 * size + 4, seed=size)
    counted = Recorded(model)
    forecast = Forecast(counted, named([0.2] * size), np.full(3 * size + 4, 1e-4))
    assert len(counted.points) == forecast.derivatives.calls <= 2 * comb(size + 3, 3) + 20 * size
    assert len(np.unique(counted.points, axis=0)) == len(counted.points)
    error = third_error(forecast, model)
    norm, estimate = forecast.accuracy[3]
    assert error < 1e-3
    assert 0.3 < estimate / norm / error < 20


@pytest.mark.parametrize("fiducial", [0, 1e-8, 0.3])
@pytest.mark.parametrize("sigma", [1e-6, 1e-2, 1])
def test_any_precision_of_data_and_any_fiducial(sigma, fiducial):
    model = smooth_model(2, 10)
    forecast = Forecast(model, named([fiducial] * 2), np.full(10, sigma**2))
    assert forecast.derivatives.calls <= 60
    assert third_error(forecast, model) < 1e-3
    for order in (1, 2):
        exact = exact_derivative(model, forecast.space.fiducial, order, np.full(2, 0.03))
        assert relative_error(forecast, exact) < 1e-5


AWKWARD = {
    "an index that acts only through an amplitude of zero": (
        lambda t: t[..., :1] * (1 + X) ** t[..., 1:2] + t[..., 2:] * X,
        {"a": 0.0, "eta": Parameter(0, prior_sigma=2), "c": 1.0},
        0.03,
    ),
    "points of inflection": (
        lambda t: np.tanh(t[..., :1] * X) + np.sin(t[..., 1:] * X**2),
        named([0, 0]),
        0.03,
    ),
    "a narrow line far from zero": (
        lambda t: t[..., :1] * np.exp(-((10 * X + 6550 - t[..., 1:2]) ** 2) / 2 / t[..., 2:] ** 2),
        named([1, 6560, 2]),
        0.03,
    ),
    "a tiny scale about zero": (
        lambda t: np.exp(1e9 * t[..., :1] * X) * X ** t[..., 1:],
        named([0, 0.96]),
        np.array([3e-11, 0.03]),
    ),
    "a huge scale about zero": (
        lambda t: np.exp(1e-14 * t[..., :1] * X) * X ** t[..., 1:],
        named([0, 0.96]),
        np.array([3e12, 0.03]),
    ),
}


@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_models(case):
    model, parameters, scale = AWKWARD[case]
    assert third_error(Forecast(model, parameters, np.full(20, 1e-2)), model, scale) < 1e-3


def test_desi(shared_data):
    desi = Desi(shared_data)
    assert third_error(desi.forecast(), desi, np.array([0.005, 0.02, 0.02, 1])) < 1e-3


@pytest.mark.parametrize("bounds", [(0, 1), (-1, 0), (-1e-4, 1), (-2e-3, 3e-3)])
@pytest.mark.parametrize("bounded", [1, 4])
def test_bounds_are_never_left(bounds, bounded):
    model = smooth_model(4, 20)
    counted = Recorded(model)
    parameters = named([0] * 4) | named([0] * bounded, bounds=bounds)
    forecast = Forecast(counted, parameters, np.full(20, 1e-4))
    assert len(counted.points) <= 150
    assert third_error(forecast, model) < 1e-3
    forecast.shift(np.cos(9 * X), 0.01)
    used = np.array(counted.points)[:, :bounded]
    assert bounds[0] <= used.min() and used.max() <= bounds[1]


def test_steps_grow_with_noise_and_the_error_is_reported(shared_data):
    desi = Desi(shared_data)
    exact = exact_derivative(desi, BAO_FIDUCIAL, 3, np.array([0.005, 0.02, 0.02, 1]))
    steps, norm = desi.forecast().derivatives.steps, desi.forecast().accuracy[3][0]
    for level in (1e-10, 1e-8, 1e-6):
        forecast = desi.forecast(noisy(desi, level, seed=0))
        assert (forecast.derivatives.steps > 1.5 * steps).all()
        steps = forecast.derivatives.steps
        expected = level * np.sqrt(np.mean(forecast.whiten(np.diag(desi(BAO_FIDUCIAL))) ** 2) * 13)
        assert 0.6 < forecast.noise / expected < 1.6
        assert 0.5 < forecast.accuracy[3][1] / norm / relative_error(forecast, exact) < 6
        assert forecast.expansion_holds
        assert forecast.derivatives.calls <= 150


@pytest.mark.parametrize("rounding", [np.float32, lambda values: values.round(4)])
def test_a_model_that_rounds_its_results(rounding):
    model = smooth_model(3, 20)
    arguments = named([0.2] * 3), np.full(20, 1e-4)
    exact = Forecast(model, *arguments).shift(X, 0.01)
    found = Forecast(lambda theta: rounding(model(theta)), *arguments).shift(X, 0.01)
    np.testing.assert_allclose(found.sigma, exact.sigma, rtol=3e-3)
    np.testing.assert_allclose(found.in_sigma, exact.in_sigma, atol=0.02)


def test_given_steps_are_used_and_their_error_shows():
    model = smooth_model(2, 10)
    forecast = Forecast(model, named([0.2, 0.2], step=0.1), np.full(10, 1e-4))
    assert (forecast.derivatives.steps == 0.1).all()
    norm, estimate = forecast.accuracy[3]
    assert 0.5 < estimate / norm / third_error(forecast, model) < 5


def test_exact_derivatives_replace_the_stencil():
    model = smooth_model(3, 20)

    def derivatives(theta):
        return [exact_derivative(model, theta, order, np.full(3, 0.03)) for order in (1, 2, 3)]

    arguments = named([0.2] * 3) | {"p1": Parameter(0.1, fixed=True)}, np.full(20, 1e-4)
    supplied = Forecast(Model(model, derivatives=derivatives), *arguments)
    assert supplied.derivatives.calls < 30 and supplied.expansion_holds
    ours, theirs = Forecast(model, *arguments).shift(X, 0.02), supplied.shift(X, 0.02)
    np.testing.assert_allclose(theirs.in_sigma, ours.in_sigma, atol=1e-5)
    series = (shift.approximations["series"].value for shift in (ours, theirs))
    np.testing.assert_allclose(*series, rtol=1e-5)
    with pytest.raises(InputError, match="slope in p0 is not the model's"):
        Forecast(Model(model, derivatives=lambda t: [1.1 * x for x in derivatives(t)]), *arguments)
    with pytest.raises(InputError, match="shapes"):
        Forecast(Model(model, derivatives=lambda theta: derivatives(theta)[:2]), *arguments)


def test_a_model_may_reuse_its_arrays():
    model, output = smooth_model(2, 10), np.empty(10)

    def thrifty(theta):
        output[:] = model(theta)
        theta[:] = np.nan
        return output

    assert third_error(Forecast(thrifty, named([0.2, 0.2]), np.full(10, 1e-4)), model) < 1e-3


@pytest.mark.parametrize(("order", "factor"), [(2, 1.5), (3, 10)])
def test_nothing_is_taken_from_an_expansion_that_fails_its_check(order, factor):
    model = smooth_model(2, 20)

    def derivatives(theta):
        exact = [exact_derivative(model, theta, n, np.full(2, 0.03)) for n in (1, 2, 3)]
        return [tensor * (factor if n == order else 1) for n, tensor in enumerate(exact, 1)]

    arguments = named([0.2] * 2), np.full(20, 2.0)
    bias = Forecast(Model(model, derivatives=derivatives), *arguments).bias(0.2 * X)
    shift = bias.shift()
    assert "does not predict the model" in shift.note
    assert all(np.isnan(each.value).all() for each in shift.approximations.values())
    with pytest.raises(NoAnswer, match="does not predict the model"):
        bias.samples(true=False)
    expected = Forecast(model, *arguments).shift(0.2 * X)
    np.testing.assert_allclose(shift.in_sigma, expected.in_sigma, atol=1e-3)


def test_a_scale_cut_checks_the_expansion_at_its_own_errors():
    def model(theta):
        return theta[0] * np.append(100, np.ones(4)) + (theta[0] > 0.4) * np.arange(5)

    whole = Forecast(model, {"a": 0.0}, np.ones(5))
    cut = Forecast(model, {"a": 0.0}, np.ones(5), keep=[1, 2, 3, 4], derivatives=whole.derivatives)
    assert whole.expansion_holds and whole.checking_calls == 0
    assert cut.expansion_holds and cut.checking_calls > 0
    wrong = replace(whole.derivatives, packed=whole.derivatives.packed + np.c_[[0, 5, 0]])
    assert not Forecast(
        model, {"a": 0.0}, np.ones(5), keep=[1, 2], derivatives=wrong
    ).expansion_holds


def test_a_turned_stencil_is_exact_for_a_cubic():
    generator = np.random.default_rng(0)
    cubic = Expansion(3, generator.normal(size=(19, 70)))
    stencil = Stencil.turned(np.array([[1, 0.1, -2], [-0.5, 0.2, 1], [0.3, 0, 3]]))
    found = stencil.differentiate(cubic.predict(stencil.offsets))
    np.testing.assert_allclose(found, cubic.packed, atol=1e-8)


def test_scales_that_the_fiducial_values_say_nothing_of():
    frequency, arrival = np.linspace(20, 300, 200), 1187008882.4

    def pulse(theta):
        wave = 0.4 * theta[0] * np.exp(2j * np.pi * frequency * (theta[1] - arrival))
        return np.append(wave.real, wave.imag)

    expected = 1 / np.array([0.4 * np.sqrt(200), 0.8 * np.pi * np.linalg.norm(frequency)])
    found = Forecast(pulse, {"A": 1.0, "t": arrival}, np.ones(400)).sigma
    np.testing.assert_allclose(found, expected, rtol=0.01)
    growth = Forecast(lambda theta: 100 * np.exp(1e12 * theta * X), {"rate": 0.0}, np.ones(20))
    assert growth.sigma[0] == pytest.approx(1e-14 / np.linalg.norm(X), rel=1e-6)


def test_noise_is_not_called_a_lack_of_constraint():
    model = noisy(lambda theta: 30 + theta[0] * X + 1e-3 * np.sin(theta[1] * X), 1e-3, seed=0)
    with pytest.raises(InputError, match="lost in the model's numerical noise"):
        Forecast(model, {"a": 0.0, "b": Parameter(0, (-1, 1))}, np.ones(20))


SHAPES = (np.tanh, np.sin, np.exp, np.arctan, lambda x: np.exp(-((x - 0.7) ** 2)))


@pytest.mark.parametrize("seeds", [range(20), pytest.param(range(20, 400), marks=pytest.mark.long)])
def test_weak_data_on_a_model_that_bends_within_sigma(seeds):
    """What levels off or oscillates at a few σ must not pass for noise."""
    for seed in seeds:
        generator = np.random.default_rng(seed)
        size, shape = int(generator.integers(1, 4)), SHAPES[seed % 5]
        weights = generator.normal(size=(size, generator.choice([size, 10, 100])))
        error, unit = 10 ** generator.uniform([-1, -4], [1.5, 4])

        def model(theta, shape=shape, weights=weights / unit):
            return shape(theta @ weights)

        forecast = Forecast(model, named([0] * size), np.full(weights.shape[1], error**2))
        slopes = model(1e-20j * np.eye(size)).imag / 1e-20 / error
        expected = np.sqrt(np.diag(np.linalg.inv(slopes @ slopes.T)))
        np.testing.assert_allclose(forecast.sigma, expected, rtol=0.01, err_msg=str(seed))


@pytest.mark.parametrize("edge", [0, 1e-6, 0.02, 0.3])
def test_a_constraint_close_to_the_fiducial_point(edge):
    model, arguments = smooth_model(2, 10), (named([0, 0]), np.full(10, 0.1))
    counted = Recorded(model)
    forecast = Forecast(counted, *arguments, constraints=[f"p0 + p1 <= {edge}"])
    np.testing.assert_allclose(forecast.sigma, Forecast(model, *arguments).sigma, rtol=1e-4)
    assert forecast.expansion_holds
    assert edge < 0.01 or np.sum(counted.points, axis=1).max() <= edge
