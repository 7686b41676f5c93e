import json
from math import factorial, pi
from pathlib import Path

import numpy as np
import pytest
from oracles import all_modes, couplings, dense_jacobian, full_grid, on_all_modes, symmetric_kernel
from scipy.integrate import dblquad

from fieldshift.errors import InputError
from fieldshift.inference import (
    FisherMatrix,
    PowerSpectrum,
    lattice_fisher,
    omission_shifts,
    quadrature_fisher,
)
from fieldshift.inference.ensemble import LatticeTerms
from fieldshift.lattice import Lattice
from fieldshift.operators import SECOND_ORDER, THIRD_ORDER, build_operators, delta, partial
from fieldshift.quadrature import linear_response

REFERENCE = json.loads(Path(__file__).with_name("field_values.json").read_text())
KEPT, MISSING = REFERENCE["shifts"]["kept"], REFERENCE["shifts"]["missing"]
POWER = PowerSpectrum.default()
ORDERS = {2: build_operators(SECOND_ORDER), 3: build_operators(THIRD_ORDER)}


def units(data_term):
    return np.sqrt(np.outer(np.diag(data_term), np.diag(data_term)))


def mean_and_error(samples):
    return samples.mean(axis=0), samples.std(axis=0, ddof=1) / np.sqrt(len(samples))


def shift_table(fisher):
    return omission_shifts(fisher, kept=KEPT, missing=MISSING)["shift"].to_numpy().reshape(4, 5)


@pytest.mark.parametrize(("order", "key"), [(2, "second_order"), (3, "third_order_all_subtracted")])
def test_quadrature_matches_the_reference(order, key):
    fisher = quadrature_fisher(ORDERS[order], POWER, box=2000, cutoff=0.2)
    unit = units(REFERENCE[key]["data_term"])
    for term in ("data_term", "jacobian_term"):
        per_volume = getattr(fisher, term).mean(axis=0) / 2000**3
        assert np.abs((per_volume - REFERENCE[key][term]) / unit).max() < 1e-3
    if order == 3:
        expected = REFERENCE["shifts"]["standard_operators_both_terms_all_subtracted"]
        np.testing.assert_allclose(shift_table(fisher), expected, atol=0.03)


def test_quadrature_with_only_delta3_subtracted():
    options = {"box": 2000, "cutoff": 0.2, "subtract": ["delta3"], "jacobian": False}
    expected = REFERENCE["shifts"]["standard_operators_data_term_only_delta3_subtracted"]
    actual = shift_table(quadrature_fisher(ORDERS[3], POWER, **options))
    np.testing.assert_allclose(actual, expected, atol=0.03)


def test_subtractions_of_appendix_e():
    k, variance = np.array([0.003, 0.08, 0.2]), POWER.variance(0.2)
    operators = build_operators(["delta3", "delta_g2", "k3", "delta2"]).values()
    expected = np.outer([3, -4 / 3, 0, 0], np.ones(3))
    actual = linear_response(list(operators), POWER, 0.2)(k) / variance
    np.testing.assert_allclose(actual, expected, atol=2e-4)


@pytest.mark.parametrize("name", ["s2_grad_delta", "ss_hess_delta", "o_td"])
def test_subtraction_matches_adaptive_integration(name):
    smooth = lambda p: 1e5 * p / (1 + (p / 0.02) ** 2)  # noqa: E731
    k = np.array([0, 0, 0.13])

    def integrand(cos, p):
        loop = p * np.array([np.sqrt(1 - cos**2), 0, cos])
        return 3 * symmetric_kernel(name, k, loop, -loop) * smooth(p) * p**2 / (2 * pi**2)

    expected = dblquad(integrand, 0, 0.2, 0, 1, epsrel=3e-5)[0]
    actual = linear_response([ORDERS[3][name]], smooth, 0.2)(k[2:])
    assert actual.item() == pytest.approx(expected, rel=2e-4)


def response_on_all_modes(lattice, operators):
    k = np.linalg.norm(all_modes(lattice), axis=0) * lattice.fundamental
    return linear_response(list(operators.values()), POWER, lattice.cutoff)(k)


def dense_jacobians(lattice, order, d):
    responses = response_on_all_modes(lattice, ORDERS[order])
    pairs = zip(ORDERS[order], responses, strict=True)
    return np.array([dense_jacobian(lattice, name, d) - np.diag(f) for name, f in pairs])


def test_each_draw_is_the_squared_gradient_of_the_dense_score():
    lattice = Lattice(box=50, cutoff=0.2, precision="double")
    terms, responses = (
        LatticeTerms(lattice, ORDERS[3], POWER),
        response_on_all_modes(lattice, ORDERS[3]),
    )
    d = terms.amplitude * lattice.white_noise(1, 0)
    scale = on_all_modes(lattice, terms.amplitude).real
    u = on_all_modes(lattice, d) / scale
    jacobians = dense_jacobians(lattice, 3, d) * scale / scale[:, None]
    values = (jacobians @ u - 2 * responses * u) / 3
    a, b = np.broadcast_arrays(all_modes(lattice)[:, :, None], all_modes(lattice)[:, None, :])
    loops = np.array([3 * symmetric_kernel(name, a, b, -b) for name in ORDERS[3]])
    gradients = values + u @ jacobians.conj() - 2 * loops.sum(axis=1) * scale**2 * u
    linear = loops @ scale**2 - responses
    data = (values @ values.conj().T).real
    whole = (gradients @ gradients.conj().T).real / 4 + linear @ linear.T
    np.testing.assert_allclose(terms.evaluate(d), [data, whole - data], atol=1e-10)


@pytest.mark.parametrize("order", [2, pytest.param(3, marks=pytest.mark.long)])
def test_the_jacobian_term_has_the_mean_of_dense_traces(order):
    lattice = Lattice(box=60, cutoff=0.2, precision="double")
    terms, gaps, traces = LatticeTerms(lattice, ORDERS[order], POWER), [], []
    for number in range(400):
        d = terms.amplitude * lattice.white_noise(1, number)
        dense = dense_jacobians(lattice, order, d)
        traces.append(np.einsum("aij,bji->ab", dense, dense).real)
        gaps.append(terms.evaluate(d)[1] - traces[-1])
    mean, error = mean_and_error(np.array(gaps))
    assert (np.abs(mean) < 4 * error).all()
    assert np.abs(np.mean(traces, axis=0) / error).max() > 10


def test_an_operator_with_a_direction_takes_probes_and_gets_its_share():
    """Three that differ by a turn of the axes add up to a scalar, which needs no probe."""
    parts = {str(axis): delta * partial(delta, axis) ** 2 for axis in range(3)}
    lattice, options = Lattice(box=150, cutoff=0.2), {"subtract": "none", "realizations": 200}
    by_probes = lattice_fisher(parts, POWER, lattice, **options).jacobian_term.sum(axis=(1, 2))
    whole = lattice_fisher({"sum": sum(parts.values())}, POWER, lattice, **options).jacobian_term
    mean, error = mean_and_error(by_probes - whole[:, 0, 0])
    assert abs(mean) < 4 * error < 0.1 * whole.mean()


@pytest.mark.parametrize("subtract", ["all", "none"])
@pytest.mark.parametrize("order", [2, 3])
def test_lattice_means_match_explicit_sums(order, subtract):
    lattice, operators = Lattice(box=70, cutoff=0.2), ORDERS[order]
    k = all_modes(lattice)
    variance = POWER(np.linalg.norm(k, axis=0) * lattice.fundamental) / lattice.volume
    *legs, out = couplings(lattice, order)
    p = [k[:, leg] for leg in legs]
    direct = np.array([symmetric_kernel(name, *p) for name in operators])
    crossed = np.array([symmetric_kernel(n, k[:, out], *(-q for q in p[1:])) for n in operators])
    data = factorial(order) * (direct * variance[legs].prod(axis=0) / variance[out]) @ direct.T
    jacobian = order * factorial(order) * (direct * variance[legs[1:]].prod(axis=0)) @ crossed.T
    linear = np.zeros((len(operators), len(variance)))
    if order == 3:
        a, b = np.broadcast_arrays(k[:, :, None], k[:, None, :])
        linear = np.array([3 * symmetric_kernel(name, a, b, -b) @ variance for name in operators])
        linear -= response_on_all_modes(lattice, operators) * (subtract == "all")

    fisher = lattice_fisher(operators, POWER, lattice, realizations=1000, subtract=subtract)
    for samples, connected in ((fisher.data_term, data), (fisher.jacobian_term, jacobian)):
        mean, error = mean_and_error(samples)
        assert (np.abs(mean - connected - linear @ linear.T) < 4 * error).all()


def polyspectrum_fisher(kernel, order, *, b1, noise, samples=400_000, cutoff=0.2):
    """∫ T T′ / ((m+1)! ∏(b1² P + noise)) per volume by plain Monte Carlo, and its error."""
    rng = np.random.default_rng(5)
    directions = rng.normal(size=(order, 3, samples))
    radii = cutoff * rng.random((order, samples))
    p = directions * (radii / np.linalg.norm(directions, axis=1))[:, None]
    p = np.concatenate([p, -p.sum(axis=0, keepdims=True)])
    inside = np.linalg.norm(p[-1], axis=0) < cutoff
    p, weight = p[..., inside], (radii**2 * cutoff / (2 * pi**2)).prod(axis=0)[inside]
    spectra = POWER(np.linalg.norm(p, axis=1))
    tree = sum(
        factorial(order)
        * b1**order
        * kernel(*np.delete(p, j, 0))
        * np.delete(spectra, j, 0).prod(0)
        for j in range(order + 1)
    )
    tree *= np.sqrt(weight / factorial(order + 1) / (b1**2 * spectra + noise).prod(axis=0))
    mean = tree @ tree.T / samples
    return mean, np.sqrt((tree**2 @ (tree**2).T / samples - mean**2) / samples)


@pytest.mark.parametrize(
    ("order", "b1", "noise"), [(2, 1, 0), (3, 1, 0), (2, 2, 9e3), (3, 1.5, 5e3)]
)
def test_both_terms_add_up_to_the_tree_level_fisher_matrix(order, b1, noise):
    def kernel(*p):
        return np.array([symmetric_kernel(name, *p) for name in ORDERS[order]])

    expected, error = polyspectrum_fisher(kernel, order, b1=b1, noise=noise)
    fisher = quadrature_fisher(
        ORDERS[order], POWER, box=1e3, cutoff=0.2, b1=b1, noise=noise, points=20_000
    )
    actual, own_error = mean_and_error(fisher.total / 1e9)
    assert (error / units(expected)).max() < 0.05
    assert (np.abs(actual - expected) < 4 * np.hypot(error, own_error)).all()


FOURTH = build_operators(["a", "b"], {"a": "delta**4", "b": "g2**2"})


def test_fourth_order_by_quadrature():
    def kernel(a, b, c, d):
        pairings = [(a, b, c, d), (a, c, b, d), (a, d, b, c)]
        squares = [
            symmetric_kernel("g2", *p[:2]) * symmetric_kernel("g2", *p[2:]) for p in pairings
        ]
        return np.array([np.ones(a.shape[1]), np.mean(squares, axis=0)])

    expected, error = polyspectrum_fisher(kernel, 4, b1=1, noise=0)
    fisher = quadrature_fisher(FOURTH, POWER, box=1e3, cutoff=0.2, points=20_000)
    actual, own_error = mean_and_error(fisher.total / 1e9)
    assert (np.abs(actual - expected) < 4 * np.hypot(error, own_error)).all()


def test_quadrature_resolves_displacements_at_fourth_order():
    operators = build_operators(["a"], {"a": "s[i] * s[j] * s[l] * d[i,j,l](delta)"})
    (entry,) = quadrature_fisher(operators, POWER, box=1e3, cutoff=0.2).frame().itertuples()
    assert entry.error < 0.01 * entry.total


def test_fourth_order_on_the_lattice():
    """For δ⁴ both terms are sums over the correlation function ξ(x), by Wick's theorem."""
    lattice = Lattice(box=200, cutoff=0.2, precision="double")
    variance = lattice.radial(lambda k: POWER(k) / lattice.volume)
    inverse = lattice.radial(lambda k: lattice.volume / POWER(k))
    xi, precision, cut = (
        np.fft.fftn(full_grid(lattice, modes, 32)).real
        for modes in (variance, inverse, variance > 0)
    )
    data = np.mean(precision * (24 * xi**4 + 72 * xi.max() ** 2 * xi**2))
    jacobian = 16 * np.mean(cut**2 * (6 * xi**3 + 9 * xi.max() ** 2 * xi))
    fisher = lattice_fisher({"a": FOURTH["a"]}, POWER, lattice, realizations=400, subtract="none")
    for samples, expected in ((fisher.data_term, data), (fisher.jacobian_term, jacobian)):
        mean, error = mean_and_error(samples)
        assert abs(mean - expected) < 4 * error < 0.1 * expected


def test_first_order_information_is_twice_the_number_of_modes():
    lattice = Lattice(box=400, cutoff=0.2)
    by_quadrature = quadrature_fisher({"b1": delta}, POWER, box=400, cutoff=0.2, points=1000)
    assert by_quadrature.total.mean() == pytest.approx(2 * 80**3 / (6 * pi**2), rel=1e-5)
    on_lattice = lattice_fisher({"b1": delta}, POWER, lattice, realizations=1).total
    assert on_lattice.item() == pytest.approx(2 * lattice.mode_count, rel=1e-6)


def test_quadrature_refuses_what_is_not_a_scalar():
    with pytest.raises(InputError, match="rotation"):
        quadrature_fisher({"a": partial(delta, 2) ** 2}, POWER, box=1e3, cutoff=0.2)


@pytest.mark.parametrize("method", ["lattice", "quadrature"])
def test_quoted_errors_match_the_scatter_over_seeds(method):
    names = ["ss_hess_delta", "s_grad_g2", "delta3"]
    operators, lattice = build_operators(names), Lattice(box=150, cutoff=0.2)
    terms = LatticeTerms(lattice, operators, POWER)

    def estimate(seed):
        if method == "quadrature":
            return quadrature_fisher(operators, POWER, box=1e3, cutoff=0.2, points=1000, seed=seed)
        draws = np.array([terms.draw(seed, n) for n in range(16)])
        return FisherMatrix(tuple(names), draws[:, 0], draws[:, 1], 0)

    results = []
    for fisher in map(estimate, range(80)):
        shifts = omission_shifts(fisher, kept=names[:2], missing=names[2:])
        results.append(
            [*fisher.frame()[["total", "error"]].values, *shifts[["shift", "error"]].values]
            + [
                row
                for x in ("sigma", "shift_over_sigma")
                for row in shifts[[x, f"{x}_error"]].values
            ]
        )
    values, errors = np.moveaxis(results, 2, 0)
    ratios = values.std(axis=0, ddof=1) / np.sqrt((errors**2).mean(axis=0))
    assert ((ratios > 0.7) & (ratios < 1.4)).all(), ratios


def test_shifts_are_inferred_minus_true():
    design = np.random.default_rng(1).normal(size=(40, 3))
    half = (design.T @ design / 2)[None]
    shifts = omission_shifts(
        FisherMatrix(("a", "b", "c"), half, half, 0.1), kept=["b", "a"], missing=["c"]
    )
    truth = np.array([0.3, -2, 1])
    inferred = np.linalg.lstsq(design[:, :2], design @ truth)[0]
    np.testing.assert_allclose(shifts["shift"], (inferred - truth[:2])[::-1])
    np.testing.assert_allclose(
        shifts.sigma, np.linalg.norm(np.linalg.pinv(design[:, :2]), axis=1)[::-1]
    )
    assert shifts.error.isna().all()


@pytest.mark.long
@pytest.mark.parametrize("order", [2, 3])
def test_each_term_on_a_large_lattice_is_within_two_percent_of_quadrature(order):
    lattice = lattice_fisher(ORDERS[order], POWER, Lattice(box=2000, cutoff=0.2), realizations=24)
    exact = quadrature_fisher(ORDERS[order], POWER, box=2000, cutoff=0.2)
    unit = units(exact.data_term.mean(axis=0))
    for term in ("data_term", "jacobian_term"):
        difference = getattr(lattice, term).mean(axis=0) - getattr(exact, term).mean(axis=0)
        assert np.abs(difference / unit).max() < 0.02
