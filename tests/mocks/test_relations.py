"""⟨Y⟩ = A b̄, with A from routes that do not use the posterior."""

import numpy as np
import pytest

from fieldshift.inference import lattice_fisher, omission_shifts, quadrature_fisher
from fieldshift.operators import THIRD_ORDER, build_operators
from fieldshift.posterior import LeadingOrder, Posterior, linear_map, solve_map
from fieldshift.statistics import jackknife

SECOND = {"f2": 1, "delta2": 0.2, "g2": -0.3}
CUBIC = {"s_grad_delta2": -0.2, "delta3": 0.3, "delta_g2": -2}


def triangle_sum(model, response):
    """Eq. 3.18 for (f2, delta2, g2), term by term: its data term, and all of it."""
    n = np.indices([15] * 3).reshape(3, -1).T - 7
    k = n[(n**2).sum(axis=1) > 0] * model.lattice.fundamental
    k = k[np.linalg.norm(k, axis=1) <= 0.1]
    p, q = (each.reshape(-1, 3) for each in np.broadcast_arrays(k[:, None], k[None]))
    length = np.linalg.norm(p + q, axis=1)
    p, q = (each[(length > 1e-9) & (length <= 0.1)] for each in (p, q))

    def kernels(a, b):
        a2, b2, ab = (a * a).sum(1), (b * b).sum(1), (a * b).sum(1)
        mu2 = ab**2 / (a2 * b2)
        f2 = 5 / 7 + 2 / 7 * mu2 + ab / 2 * (1 / a2 + 1 / b2)
        return np.array([f2, 1 + 0 * ab, mu2 - 1]) / response(np.linalg.norm(a + b, axis=1))

    at_p, at_q, at_k = (model.power(np.linalg.norm(each, axis=1)) for each in (p, q, p + q))
    data = 2 * (kernels(p, q) * at_p * at_q / at_k) @ kernels(p, q).T
    jacobian = 4 * (kernels(p, q) * at_p) @ kernels(p + q, -p).T
    return np.array([data, data + jacobian]) / model.lattice.volume


def draws(leading, count):
    y = [leading.paired_y(1, number) for number in range(count)]
    return np.array(y), np.array([leading.fisher(1, number) for number in range(count)])


def test_y_is_equation_3_16(make_model):
    model, b1 = make_model(SECOND, box=300, growth=0.3, precision="double"), 1.5
    galaxies = model(model.linear_field(1), SECOND)
    weighted = galaxies * model.whitening**2
    expected = model.lattice.gram(model.terms[2].values(galaxies), weighted) / b1**4
    assert LeadingOrder(model, {"delta": b1}, 2).y(galaxies) == pytest.approx(expected)


def test_second_order_y_and_a_match_the_sum_over_triangles(make_model):
    truth = SECOND | {"delta": 1.5, "laplacian_delta": 20}
    model = make_model(truth, box=400, growth=0.03)
    data, whole = triangle_sum(model, lambda k: 1.5 - 20 * k**2)
    y, fisher = draws(LeadingOrder(model, truth, 2), 300)
    (y, error), coefficients = jackknife(np.asarray, y), list(SECOND.values())
    assert (error < 0.05 * np.abs(y)).all()
    assert (np.abs(y - whole @ coefficients) < 4 * error).all()
    assert np.abs((y - data @ coefficients) / error).max() > 20
    fisher, fisher_error = jackknife(np.asarray, fisher)
    assert (np.abs(fisher - [data, whole]) < 4 * fisher_error).all()


@pytest.fixture(scope="module", params=["all", pytest.param("none", marks=pytest.mark.long)])
def third_order(request, make_model):
    truth = SECOND | CUBIC | {"delta": 1.2}
    model = make_model(truth, box=600, growth=0.03, subtract=request.param)
    settings = {"subtract": request.param, "b1": 1.2, "realizations": 120, "seed": 2}
    other_draws = lattice_fisher(build_operators(CUBIC), model.power, model.lattice, **settings)
    return *draws(LeadingOrder(model, truth, 3), 16), other_draws


def test_third_order_y_and_a_match_those_of_an_operators_study(third_order):
    y, fisher, other_draws = third_order
    coefficients = list(CUBIC.values())
    y, error = jackknife(np.asarray, y)
    expected, expected_error = jackknife(np.asarray, other_draws.total @ coefficients)
    assert (error < 0.05 * np.abs(y)).all()
    assert (np.abs(y - expected) < 4 * np.hypot(error, expected_error)).all()
    assert np.abs((y - other_draws.data_term.mean(axis=0) @ coefficients) / error).max() > 10
    (own, own_error), (other, other_error) = (
        jackknife(np.asarray, each) for each in (fisher[:, 1], other_draws.total)
    )
    assert (np.abs(own - other) < 4 * np.hypot(own_error, other_error)).all()


def test_a_missing_cubic_operator_shifts_the_others_as_predicted(third_order):
    y, fisher, other_draws = third_order
    *kept, missing = CUBIC
    value, error = jackknife(solve_map, fisher[:, 1, :2, :2], y[:, :2])
    predicted = omission_shifts(other_draws, kept=kept, missing=[missing])
    shift = value - [CUBIC[name] for name in kept]
    expected, expected_error = CUBIC[missing] * predicted[["shift", "error"]].to_numpy().T
    assert (np.abs(shift - expected) < 4 * np.hypot(error, expected_error)).all()
    assert error[1] < 0.05 * abs(shift[1])


def test_third_order_y_needs_its_own_jacobian_terms(make_model):
    """Y has no mean in mocks that lack third order, and only those terms make it so."""
    model = make_model(SECOND | {"delta3": 0}, box=400, growth=0.1)
    mocks = (model(model.linear_field(1, number), SECOND) for number in range(40))
    posteriors = [Posterior(model, mock, probes=1) for mock in mocks]
    pulls = [
        np.divide(*jackknife(np.asarray, np.array(y)))[0]
        for y in (
            [each.gradient(SECOND, ["delta3"], probes=probes) for each in posteriors]
            for probes in ([0], [])
        )
    ]
    assert abs(pulls[0]) < 4
    assert pulls[1] > 20


def test_the_linear_map_is_equations_3_8_and_3_10(make_model):
    model = make_model(["laplacian_delta"], box=600, growth=0.03, precision="double")
    lattice, k2 = model.lattice, model.lattice.radial(np.square)
    phases = model.amplitude * lattice.white_noise(1, 0, phases_only=True)
    truth = {"delta": 1.7, "laplacian_delta": 0.5}
    galaxies = model(phases, truth)
    assert linear_map(model, galaxies, list(truth)) == pytest.approx(truth, rel=1e-6)

    ratio, add = np.abs(galaxies * model.whitening) ** 2, lattice.sum_over_modes
    assert linear_map(model, galaxies)["delta"] ** 2 == pytest.approx(add(ratio) / add(k2 > 0))
    leading = -add(k2 * (ratio - 1.7**2)) / add(k2**2 * ratio / 1.7**2) / 1.7
    found = linear_map(model, galaxies, ["laplacian_delta"], b1=1.7)["laplacian_delta"]
    # Eq. 3.10 is twice too large: Eq. 3.9 drops terms in b_∇²δ² that its solution needs.
    assert found == pytest.approx(leading / 2, rel=0.01)


@pytest.mark.long
def test_the_shifts_of_table_1_are_what_mocks_recover(make_model):
    kept, missing = list(THIRD_ORDER)[:5], "delta3"
    truth = SECOND | dict.fromkeys(kept, 0) | {missing: 1}
    # At growth 0.03 the next order already moves their weakest direction by a few percent.
    model = make_model(truth, box=2000, growth=0.01, subtract="all")
    y, fisher = draws(LeadingOrder(model, truth, 3), 12)
    shift, error = jackknife(solve_map, fisher[:, 1, :5, :5], y[:, :5])
    in_this_box = solve_map(fisher[:, 1, :5, :5].mean(axis=0), fisher[:, 1, :5, 5].mean(axis=0))
    print(shift, error, in_this_box)
    assert (error < 0.05 * np.abs(shift)).all()
    assert (np.abs(shift - in_this_box) < 4 * error).all()

    # Displacement operators feel the modes that a box lacks, here at the level of several percent.
    operators = build_operators([*kept, missing])
    infinite = quadrature_fisher(operators, model.power, box=2000, cutoff=0.1)
    predicted = omission_shifts(infinite, kept=kept, missing=[missing])["shift"]
    assert shift == pytest.approx(predicted.to_numpy(), rel=0.1)
