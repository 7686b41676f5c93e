"""R against routes that share nothing with it, and the chains against a known density."""

from itertools import count, islice

import numpy as np
import pytest
from survey.surveys import make_likelihood

from fieldshift.forward.terms import Terms
from fieldshift.inference import PowerSpectrum, quadrature_fisher
from fieldshift.likelihood import (
    Analysis,
    FieldPosterior,
    Response,
    langevin,
    simulation_box,
    survey_forecast,
    tree_level_sigma,
    tune,
)
from fieldshift.operators import SECOND_ORDER, build_operators
from fieldshift.posterior import ForwardModel, mean_curvature
from fieldshift.statistics import jackknife, mean_and_error


def response(likelihood, directions, mocks):
    """The mean of some rows of R, and its error."""
    measure = Response(likelihood, tune(likelihood))
    return mean_and_error(np.array([measure(3 + n, directions).mean(axis=0) for n in range(mocks)]))


def test_a_chain_samples_a_gaussian_exactly_at_a_long_step():
    covariance = np.array([[1, 0.6], [0.6, 2]])
    precision, rng = np.linalg.inv(covariance), np.random.default_rng(1)
    noise = (rng.normal(size=(2, 4000)) for _ in count())
    chain = langevin(
        lambda x: -precision @ (x - 3), np.zeros((2, 4000)), noise, step=1.2, mass=np.c_[[1, 0.5]]
    )
    samples = np.hstack([state.position for state in islice(chain, 30, 80)])
    assert samples.mean(axis=1) == pytest.approx([3, 3], abs=0.02)
    assert np.cov(samples) == pytest.approx(covariance, abs=0.03)


def test_the_posteriors_gradient_matches_differences():
    likelihood = make_likelihood(box=250, ratio=1.3, precision="double", delta2=0.3)
    mock, change = likelihood.mock(1, 0), 1e-5 * likelihood.linear.white_noise(2, 0)
    theta = likelihood.theta * 1.1

    def log_posterior(linear):
        residual = mock.data - likelihood.signal(linear, theta)[0]
        misfit = likelihood.data.gram(residual, residual) / theta[-1]
        return -(likelihood.linear.gram(linear, linear) + misfit) / 2

    gradient = FieldPosterior(likelihood, mock.data, theta).gradient(mock.linear)
    difference = (log_posterior(mock.linear + change) - log_posterior(mock.linear - change)) / 2
    assert likelihood.linear.gram(gradient, change) == pytest.approx(difference, rel=1e-5)


def test_at_small_amplitude_the_response_is_that_of_the_power_spectrum_and_quadrature():
    growth, noise = 0.05, 14
    box, power = simulation_box(0.1, 0.1), PowerSpectrum.default().grown(growth)
    likelihood = make_likelihood(
        box=box, growth=growth, noise=noise, model="eulerian", kept=["delta2"], missing=["g2"]
    )
    # At fixed α·b1, α is the coefficient of b1 f2.
    directions = np.array([[0, 1, 0, 0], [0, 0, 0, noise], [0.5, -1, 0, 0], [0, 0, 1, 0]])
    rows, _ = response(likelihood, directions, mocks=8)
    rows = np.c_[rows[:, :4] @ directions.T, rows[:, 4]]

    spectrum = likelihood.data.radial(power)
    slopes = np.array([4 * spectrum, noise + 0 * spectrum]) / (4 * spectrum + noise)
    assert rows[:2, :2] == pytest.approx(likelihood.data.gram(slopes, slopes) / 2, rel=0.05)

    operators = build_operators(SECOND_ORDER)
    fisher = quadrature_fisher(operators, power, box=box, cutoff=0.1, b1=2, noise=noise)
    exact = (fisher.data_term + fisher.jacobian_term).mean(axis=0)
    scale = np.sqrt(np.outer(np.diag(exact), np.diag(exact)))
    print("R − A over √(A_aa A_bb):", (rows[2:, 2:] - exact[:2]) / scale[:2])
    assert (np.abs(rows[2:, 2:] - exact[:2]) < 0.07 * scale[:2]).all()


@pytest.mark.long
@pytest.mark.parametrize("rate", [{}, {"f": 0.8}])
def test_at_small_amplitude_the_lagrangian_errors_are_those_of_tree_level(rate):
    growth, noise, volume = 0.02, 2.3, 8e9
    likelihood = make_likelihood(box=simulation_box(0.1, 0.1), growth=growth, noise=noise, **rate)
    priors = {"laplacian_delta": 20, "noise": noise / 10}
    forecast = survey_forecast(likelihood, volume=volume, priors=priors, accuracy=0.03)
    tree = tree_level_sigma(
        Analysis(likelihood.parameters, volume, {}, priors, rate.get("f")),
        likelihood.model.kept,
        PowerSpectrum.default().grown(growth),
        cutoff=0.1,
        truth={"b1": 2, "noise": noise} | rate,
    )
    print("σ over tree level:", forecast.sigma / tree, "±", forecast.sigma_error / tree)
    assert forecast.sigma == pytest.approx(tree, rel=0.1)


@pytest.mark.long
def test_with_little_noise_the_eulerian_response_nears_the_curvature_of_mocks():
    growth, box, names = 0.1, 400, list(SECOND_ORDER)
    likelihood = make_likelihood(
        box=box,
        growth=growth,
        noise=0.3,
        model="eulerian",
        kept=names[1:],
        b1=1,
        delta2=0.2,
        g2=-0.3,
    )
    # These change f2, delta2 and g2 alone, and the last is the weak direction of σ8.
    mixtures = np.vstack([np.eye(3), [-0.6, 0.6, 0.5]])
    directions = mixtures @ [[1, -1, -0.4, 0.6, 0], [0, 0, 1, 0, 0], [0, 0, 0, 1, 0]]
    rows, _ = response(likelihood, directions, mocks=40)
    with_noise = np.diag(rows @ directions.T)

    power, truth = PowerSpectrum.default().grown(growth), {"f2": 1, "delta2": 0.2, "g2": -0.3}
    model = ForwardModel(likelihood.data, build_operators(names), power)
    curvatures = [mean_curvature(model, truth, names, seed=1, realization=n) for n in range(200)]
    without, error = mean_and_error(np.einsum("ai,nij,aj->na", mixtures, curvatures, mixtures))
    print("with little noise over without:", with_noise / without, "±", error / without)
    assert with_noise == pytest.approx(without, rel=0.15)


@pytest.mark.long
def test_the_variance_of_the_score_is_the_response():
    """Along α with the rest marginalized, for the Lagrangian model at ε = 0.24."""
    likelihood = make_likelihood(box=170, cutoff=0.2)
    direction = np.array([1, -2, 3.9, -1.7, -1.5, 800])
    sampler, lattice = tune(likelihood), likelihood.linear
    measure = Response(likelihood, sampler)
    rows = [measure(3 + n, direction[None]).mean(axis=0)[0] @ direction for n in range(200)]
    information, error = mean_and_error(np.array(rows))

    terms = Terms(lattice, build_operators(SECOND_ORDER), {})
    amplitude, mass = likelihood.amplitude, sampler.masses(lattice)
    whitening = np.divide(1, amplitude, np.zeros_like(amplitude), where=amplitude > 0)
    change = 0.003 * direction @ likelihood.jacobian

    def score_and_controls(state, posterior):
        """The score with the field known, then terms whose posterior means are constants."""
        linear, noise = state.position, -posterior.residual
        moved = likelihood.signal(linear, likelihood.theta + change)[0] - (posterior.data - noise)
        score = lattice.gram(moved + change[-1] * noise / 2, noise) / 0.003
        delta, wiener = amplitude * linear, np.sqrt(mass - 1) / mass
        fields = [
            whitening * terms.values(delta),
            amplitude * terms.each_vjp(delta, whitening * linear),
            amplitude * terms.each_vjp(delta, whitening * wiener * noise),
            [linear, linear / mass],
        ]
        return np.append(score, lattice.gram(np.vstack(fields), state.gradient))

    def two_estimates(number):
        """From an early and a late stretch of two chains with opposite noise."""
        mock, samples = likelihood.mock(2, number), []
        for sign in (1, -1):
            posterior = FieldPosterior(likelihood, mock.data)
            noise = (sign * lattice.white_noise(2, number, stream=2 + n) for n in range(93))
            chain = langevin(posterior.gradient, mock.linear, noise, step=sampler.step, mass=mass)
            samples.append([score_and_controls(s, posterior) for s in islice(chain, 9, None, 2)])
        samples = np.mean(samples, axis=0)
        return samples[:17].mean(axis=0), samples[-17:].mean(axis=0)

    early, late = np.stack([two_estimates(number) for number in range(1000)], axis=1)
    gap = late - early
    weights = np.append(1, -np.linalg.lstsq(gap[:, 1:], gap[:, 0])[0])
    early, late = early @ weights, late @ weights
    variance, scatter = jackknife(lambda a, b, ab: ab - a * b, early, late, early * late)
    print(f"variance {variance:.3f} ± {scatter:.3f}, R {information:.3f} ± {error:.3f}")
    assert variance == pytest.approx(information, rel=0.15)
