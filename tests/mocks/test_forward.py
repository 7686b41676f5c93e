"""The forward model and its inverses, against plain transforms and dense matrices."""

import numpy as np
import pytest
from oracles import plain_fft

from fieldshift.errors import InputError
from fieldshift.operators import THIRD_ORDER
from fieldshift.posterior import NotSingleValued
from fieldshift.posterior.dense import real_basis
from fieldshift.quadrature import linear_response
from fieldshift.studies.papers.claims_tasks import inverse_residuals

SECOND = {"delta": 1.4, "f2": 1.2, "delta2": 0.2, "g2": -0.3}
TRUTH = SECOND | {"laplacian_delta": 8, "f3": 1.1, "o_td": 0.5}


def test_the_model_is_the_sum_of_its_operators(make_model):
    model = make_model(TRUTH, box=250, growth=1, precision="double")
    linear = model.linear_field(1)
    for sign, galaxies in zip((1, -1), model.at(TRUTH).pair(linear), strict=True):
        expected = sum(
            b * plain_fft(model.lattice, model.operators[name], delta=sign * linear)
            for name, b in TRUTH.items()
        )
        assert np.abs(galaxies - expected).max() < 1e-12 * np.abs(expected).max()


def test_subtraction_removes_the_tabulated_response(make_model):
    whole, subtracted = (
        make_model(["delta3"], box=250, growth=1, precision="double", subtract=subtract)
        for subtract in ("none", "all")
    )
    linear = whole.linear_field(1)
    difference = whole(linear, {"delta3": 1}) - subtracted(linear, {"delta3": 1})
    assert np.allclose(difference, 3 * whole.power.variance(0.1) * linear, rtol=1e-3, atol=0)


def test_the_second_order_inverse_is_equation_2_13(make_model):
    model = make_model(SECOND, box=250, growth=1, precision="double")
    galaxies, b1 = model(model.linear_field(1), SECOND), SECOND["delta"]
    expected = galaxies / b1 - sum(
        SECOND[name] / b1**3 * plain_fft(model.lattice, model.operators[name], delta=galaxies)
        for name in model.of_order(2)
    )
    assert np.allclose(model.inverse(galaxies, SECOND, order=2), expected, rtol=0, atol=1e-14)


def test_the_inverse_of_order_m_errs_as_amplitude_to_the_m_plus_1(make_model):
    model = make_model(TRUTH, box=300, growth=0.03, precision="double")
    linear = model.linear_field(2)
    large, small = (inverse_residuals(model, TRUTH, factor * linear) for factor in (1, 0.5))
    assert np.log2(large / small) == pytest.approx([2, 3, 4], abs=0.03)


@pytest.mark.parametrize(("precision", "tolerance"), [("single", 1e-5), ("double", 1e-12)])
def test_the_converged_inverse_is_the_linear_field(make_model, precision, tolerance):
    model = make_model(TRUTH, box=300, growth=0.3, precision=precision, subtract="all")
    linear = model.linear_field(1)
    found = model.inverse(model(linear, TRUTH), TRUTH)
    assert np.linalg.norm(found - linear) < tolerance * np.linalg.norm(linear)


def test_a_diverging_inverse_gives_epsilon_and_what_to_lower(make_model):
    model, truth = make_model(SECOND, box=600, growth=1), SECOND | {"delta": 1}
    with pytest.raises(NotSingleValued, match=r"ε = ⟨δ²⟩ = 0\.169.*lower `cutoff` or `growth`"):
        model.inverse(model(model.linear_field(1), truth), truth)


def test_a_mock_beyond_a_fold_is_refused_though_its_inverse_converges(make_model):
    model = make_model(["delta2"], box=250, growth=0.01, precision="double")
    # A point source is mapped nearly onto itself, so the model acts on it as x + b x² does.
    spike = (model.lattice.multiplicity > 0) * (-1.8 + 0j) / model.lattice.mode_count
    biased = model.at({"delta2": 1})
    other = biased.inverse(biased.pair(spike)[0])
    assert np.linalg.norm(other - spike) > 0.1 * np.linalg.norm(spike)
    with pytest.raises(NotSingleValued, match="two linear fields"):
        biased.mock(spike)


def test_loop_sums_are_the_diagonal_of_the_dense_jacobian(make_model):
    model = make_model(THIRD_ORDER, box=150, growth=1, precision="double")
    lattice, terms, linear = model.lattice, model.terms[3], model.linear_field(3)
    basis = real_basis(lattice)
    assert np.allclose(lattice.gram(basis, basis), np.eye(lattice.mode_count))
    trace = sum(lattice.gram(terms.jvp(linear, each), each) for each in basis)
    assert terms.trace(linear) == pytest.approx(trace, rel=1e-10)

    # Summed over a basis of the prior, ∂O/∂δ is its own ensemble mean: the linear response.
    mean = sum(terms.jvp(model.amplitude * each, linear) for each in basis)
    assert np.allclose(mean, terms.responses(model.amplitude**2) * linear, rtol=1e-9, atol=1e-14)


def test_the_lattice_response_tends_to_that_of_quadrature(make_model):
    """The displacement's variance lacks the modes below 2π/L, so f3 closes in only slowly."""
    misses = []
    for box in (450, 900):
        model = make_model(["f3", "o_td"], box=box, growth=1)
        cubic = [model.operators[name] for name in model.of_order(3)]
        expected = model.lattice.radial(linear_response(cubic, model.power, 0.1))
        miss = model.terms[3].responses(model.amplitude**2) - expected
        misses.append(np.abs(miss).max(axis=1) / np.abs(expected).max(axis=1))
    assert (misses[1] < misses[0] / 2).all()


def test_bad_models_are_refused(make_model):
    with pytest.raises(InputError, match="stop at third order"):
        make_model(["four"], box=250, growth=1, define={"four": "delta**4"})
    model = make_model(TRUTH, box=250, growth=0.1)
    linear = model.linear_field(1)
    with pytest.raises(InputError, match="'k3' is not in the model"):
        model(linear, {"k3": 1})
    with pytest.raises(InputError, match="vanishes below the cutoff"):
        model(linear, {"laplacian_delta": 200})
    with pytest.raises(InputError, match="orders 1, 2 and 3"):
        model.inverse(linear, TRUTH, order=4)
