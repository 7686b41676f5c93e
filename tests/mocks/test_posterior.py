"""The marginalized posterior, its gradient and its maximum."""

import numpy as np
import pytest

from fieldshift.errors import InputError
from fieldshift.posterior import (
    NoMaximum,
    NotSingleValued,
    Posterior,
    fit_coefficients,
    fit_physical,
    free_coefficients,
    maximize,
    mean_curvature,
    physical_coefficients,
    physical_parameters,
    spectrum_fisher,
)
from fieldshift.posterior.dense import real_basis
from fieldshift.statistics import jackknife

SECOND = {"f2": 1, "delta2": 0.2, "g2": -0.3}
TRUTH = SECOND | {"delta": 1.3, "laplacian_delta": 5, "k3": 0.4, "o_td": 0.5}
AWAY = {name: 1.1 * value for name, value in TRUTH.items()}


def differences(function, point, step):
    return np.array(
        [
            (function(point | {name: value + step}) - function(point | {name: value - step}))
            / (2 * step)
            for name, value in point.items()
        ]
    )


@pytest.fixture(scope="module")
def dense(make_model):
    model = make_model(TRUTH, box=140, growth=0.4, precision="double", subtract="all")
    return Posterior(model, model(model.linear_field(1), TRUTH), probes="dense")


def test_the_posterior_is_the_prior_over_the_jacobian(dense):
    """The same density from a change of real variables, with J from differences of the model."""
    model, lattice = dense.model, dense.lattice
    basis, linear = real_basis(lattice), model.inverse(dense.galaxies, AWAY)
    columns = [model(linear + h, AWAY) - model(linear - h, AWAY) for h in 1e-6 * basis]
    jacobian = lattice.gram(basis, np.array(columns)) / 2e-6
    variances = np.diag(lattice.gram(basis, basis * model.amplitude**2))
    prior = lattice.gram(basis, linear) ** 2 / variances + np.log(2 * np.pi * variances)
    expected = -prior.sum() / 2 - np.linalg.slogdet(jacobian)[1]
    assert dense.log_probability(AWAY) == pytest.approx(expected, abs=1e-6)


def test_the_gradient_matches_differences_of_the_dense_posterior(dense):
    expected = differences(dense.log_probability, AWAY, 1e-4)
    assert dense.gradient(AWAY, list(AWAY)) == pytest.approx(expected, rel=1e-6)


def test_the_trace_series_converges_to_the_dense_determinant(dense):
    exact = dense.log_determinant(AWAY)[0]
    misses = [abs(dense.log_determinant(AWAY, terms=terms)[0] - exact) for terms in (1, 4, 12)]
    assert misses[0] > 30 * misses[1] > 1e3 * misses[2]
    assert misses[2] < 1e-7


def test_probes_are_unbiased(dense):
    probed = Posterior(dense.model, dense.galaxies, probes=24)
    value, error = probed.log_determinant(AWAY)
    assert 0 < abs(value - dense.log_determinant(AWAY)[0]) < 4 * error
    each = np.array([probed.gradient(AWAY, list(AWAY), probes=[one]) for one in range(24)])
    mean, error = jackknife(np.asarray, each)
    assert mean == pytest.approx(probed.gradient(AWAY, list(AWAY)), rel=1e-8)
    assert (np.abs(mean - differences(dense.log_probability, AWAY, 1e-4)) < 4 * error).all()


def test_a_fit_is_the_maximum_of_the_dense_posterior(make_model):
    model = make_model(["delta2"], box=160, growth=0.15, precision="double")
    posterior = Posterior(model, model(model.linear_field(1), {"delta2": 0.2}), probes="dense")
    fit = fit_coefficients(posterior, ["delta", "delta2"])

    def cost(point):
        return -posterior.log_probability(dict(zip(fit.names, point, strict=True)))

    for step in 0.05 * np.diag(fit.sigma):
        up, down = cost(fit.value + step), cost(fit.value - step)
        assert abs(up - down) / 0.1 < 0.02
        second = up + down - 2 * cost(fit.value)
        assert step @ fit.curvature @ step == pytest.approx(second, rel=0.1)
    assert not fit.error.any()


@pytest.mark.long
def test_the_quoted_probe_noise_is_the_scatter_over_probes(make_model):
    model = make_model(SECOND, box=350, growth=0.3)
    galaxies, fixed = model(model.linear_field(1), SECOND), {"f2": 1, "g2": -0.3}
    fits = [
        fit_coefficients(Posterior(model, galaxies, probes=3, seed=seed), ["delta2"], fixed=fixed)
        for seed in range(20)
    ]
    quoted = np.sqrt(np.mean([fit.error**2 for fit in fits]))
    assert 0.55 < np.std([fit.value for fit in fits], ddof=1) / quoted < 1.6
    assert fits[0].sigma ** 2 == pytest.approx(1 / fits[0].curvature[0] + fits[0].error ** 2)


def test_the_physical_model_is_the_fiducial_one_of_a_rescaled_field(make_model):
    biases = {"b1": 1.5, "b2": 0.2, "bG2": -0.3, "order": 3}
    scaled = physical_coefficients(alpha=0.8, **biases)
    model = make_model(scaled, box=250, growth=1, precision="double")
    linear = model.linear_field(1)
    assert np.allclose(model(linear, scaled), model(0.8 * linear, physical_coefficients(**biases)))
    parameters = physical_parameters(model.orders, scaled)
    expected = {"alpha": 0.8, "b1": 1.5, "b2": 0.2, "bG2": -0.3}
    assert parameters.report(parameters.origin)[0] == pytest.approx(expected)
    with pytest.raises(InputError, match=r"ties `f3`.*must be 0\.768"):
        physical_parameters(model.orders, scaled | {"f3": 1})


def test_a_physical_fit_is_the_fit_of_the_coefficients(make_model):
    truth = physical_coefficients(alpha=1.1, b1=2, b2=0.3, bG2=-0.4)
    model = make_model(truth, box=800, growth=0.3)
    posterior = Posterior(model, model(model.linear_field(1), truth), probes=2)
    physical, free = fit_physical(posterior), fit_coefficients(posterior, list(truth))
    assert physical.names == ("alpha", "b1", "b2", "bG2")
    implied = physical_coefficients(**{name: physical[name] for name in physical.names})
    assert (np.abs([implied[name] for name in truth] - free.value) < 0.05 * free.sigma).all()
    slopes = np.array([-free["f2"] / free["delta"], 0, 0, 1]) / free["delta"]
    assert physical.sigma[0] == pytest.approx((slopes @ free.covariance @ slopes) ** 0.5, rel=0.05)
    assert abs(physical["alpha"] - 1.1) < 4 * physical.sigma[0]


def test_at_fixed_bias_the_spectrum_is_known_as_well_as_from_the_linear_field(make_model):
    model = make_model(SECOND, box=500, growth=0.3, precision="double")

    def spectrum(k, amplitude, tilt):
        return amplitude * model.power(k) * (k / 0.05) ** tilt

    def fit(linear, coefficients):
        parameters = free_coefficients([], coefficients)
        parameters = parameters.with_spectrum(spectrum, amplitude=1.1, tilt=0.1)
        return maximize(Posterior(model, model(linear, coefficients)), parameters)

    linear = model.linear_field(1)
    through_bias, direct = fit(linear, SECOND), fit(linear, {})
    assert through_bias.value == pytest.approx(direct.value, abs=1e-4)
    assert through_bias.curvature == pytest.approx(direct.curvature, rel=1e-3)

    # With every |δ_k|² at its mean, the curvature is the Fisher matrix itself.
    typical = fit(model.amplitude * model.lattice.white_noise(1, 0, phases_only=True), SECOND)
    slopes = model.lattice.radial(lambda k: [k**0, np.log(k / 0.05)])
    expected = (slopes * model.lattice.multiplicity) @ slopes.T / 2
    assert typical.value == pytest.approx([1, 0], abs=1e-4)
    assert typical.curvature == pytest.approx(expected, rel=0.02)
    assert spectrum_fisher(model.lattice, spectrum, amplitude=1, tilt=0) == pytest.approx(expected)


@pytest.mark.long
def test_the_paired_curvature_is_the_mean_second_derivative(make_model):
    model = make_model(SECOND, box=300, growth=0.3)
    paired, direct = [], []
    for number in range(40):
        paired.append(mean_curvature(model, SECOND, ["delta2"], seed=1, realization=number)[0])
        mock = model(model.linear_field(1, number), SECOND)
        posterior = Posterior(model, mock, probes=1, realization=number)
        up, down = (posterior.gradient(SECOND | {"delta2": b}, ["delta2"]) for b in (0.21, 0.19))
        direct.append((down - up) / 0.02)
    ratio, error = jackknife(np.divide, np.array(paired), np.array(direct))
    assert abs(ratio - 1) < 4 * error < 0.2


def test_where_there_is_no_estimate_the_message_says_what_to_do(make_model):
    model = make_model(SECOND, box=400, growth=1.5)
    posterior = Posterior(model, model(model.linear_field(1), SECOND))
    with pytest.raises((NotSingleValued, NoMaximum), match="lower `cutoff` or `growth`"):
        fit_coefficients(posterior, list(SECOND))
    with pytest.raises(InputError, match="two or more probes"):
        fit_coefficients(Posterior(model, posterior.galaxies, probes=1), ["f2"])
    model = make_model(["delta2", "twice"], box=300, growth=0.1, define={"twice": "2 * delta2"})
    with pytest.raises(NoMaximum, match="degenerate"):
        fit_coefficients(Posterior(model, model.linear_field(1)), ["delta2", "twice"])
    with pytest.raises(InputError, match="limited to 5000 modes"):
        large = make_model(SECOND, box=800, growth=0.1)
        Posterior(large, large.linear_field(1), probes="dense")
