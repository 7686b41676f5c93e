"""The expansion and its closed forms against the paper's equations, written out with tensors."""

from math import factorial

import numpy as np
import pytest
from dali.cases import named, smooth_model

from fieldshift.dali import Expansion, Forecast
from fieldshift.dali.integrating.nodes import Nodes
from fieldshift.dali.laplace import laplace
from fieldshift.dali.monomials import monomials
from fieldshift.dali.response import response_terms
from fieldshift.dali.series import fisher_shift, gaussian_shift, series_terms

NAMES = ("F", "D1", "D2", "T1", "T2", "T3")


@pytest.fixture(params=[(1, 3), (2, 5), (3, 8), (4, 9)], ids=str)
def case(request):
    size, rows = request.param
    generator = np.random.default_rng(size)
    packed = 0.3 * generator.normal(size=(monomials(size).count, rows))
    packed[:size] *= 10
    return Expansion(size, packed), generator.normal(size=rows)


def on(tensor, *vectors):
    """Contract the last indices."""
    for vector in vectors:
        tensor = tensor @ vector
    return tensor


def coefficients(expansion, mismatch):
    """c¹ … c⁶, the derivatives of χ²/2 at the fiducial point (Eqs. 48–52)."""
    F, D1, D2, T1, T2, T3 = map(expansion.tensor, NAMES)
    b1, b2, b3 = expansion.bias_tensors(mismatch)
    return [-b1, F - b2, 3 * D1 - b3, 4 * T1 + 3 * D2, 10 * T2, 10 * T3]


def test_log_likelihood_is_eq_7(case):
    expansion, mismatch = case
    points = np.random.default_rng(0).normal(size=(5, expansion.size))
    tensors = coefficients(expansion, mismatch)
    expected = [-sum(on(c, *[d] * c.ndim) / factorial(c.ndim) for c in tensors) for d in points]
    found = expansion.log_likelihood(points, mismatch) + mismatch @ mismatch / 2
    np.testing.assert_allclose(found, expected, rtol=1e-10)


def test_series_is_eqs_41_to_44(case):
    expansion, mismatch = case
    F, D1, D2, T1, T2, T3 = map(expansion.tensor, NAMES)
    u1, u2, u3 = expansion.bias_tensors(mismatch)
    inverse, Q = np.linalg.inv(F), 4 * T1 + 3 * D2
    g1, g2, g3, g4, g5 = (np.linalg.matrix_power(inverse @ u2, n) @ inverse @ u1 for n in range(5))
    n2 = -3 / 2 * inverse @ on(D1, g1, g1)
    d2 = g2 + n2
    n3 = inverse @ (u2 @ n2 + on(u3, g1, g1) / 2 - 3 * on(D1, g1, d2) - on(Q, g1, g1, g1) / 6)
    d3 = g3 + n3
    n4 = inverse @ (
        u2 @ n3
        + on(u3, g1, d2)
        - 3 / 2 * (2 * on(D1, g1, d3) + on(D1, d2, d2))
        - on(Q, g1, g1, d2) / 2
        - 5 / 12 * on(T2, g1, g1, g1, g1)
    )
    d4 = g4 + n4
    n5 = inverse @ (
        u2 @ n4
        + (2 * on(u3, g1, d3) + on(u3, d2, d2)) / 2
        - 3 * (on(D1, g1, d4) + on(D1, d2, d3))
        - (on(Q, g1, g1, d3) + on(Q, g1, d2, d2)) / 2
        - 5 / 3 * on(T2, g1, g1, g1, d2)
        - on(T3, g1, g1, g1, g1, g1) / 12
    )
    expected = [g1, d2, d3, d4, g5 + n5]
    np.testing.assert_allclose(series_terms(expansion, mismatch), expected, rtol=1e-9)
    np.testing.assert_allclose(fisher_shift(expansion, mismatch), g1)
    np.testing.assert_allclose(gaussian_shift(expansion, mismatch), np.linalg.solve(F - u2, u1))


def test_high_orders_solve_eq_39(case):
    expansion, mismatch = case
    peak = series_terms(expansion, 0.3 * mismatch, order=25).sum(axis=0)
    tensors = coefficients(expansion, 0.3 * mismatch)
    gradient = sum(on(c, *[peak] * (c.ndim - 1)) / factorial(c.ndim - 1) for c in tensors)
    assert np.abs(gradient).max() < 1e-12


def test_laplace_is_eq_17(case):
    expansion, mismatch = case
    peak, tensors = series_terms(expansion, mismatch).sum(axis=0), coefficients(expansion, mismatch)
    C2, C3, C5 = (
        sum(on(c, *[peak] * (c.ndim - n)) / factorial(c.ndim - n) for c in tensors[n - 1 :])
        for n in (2, 3, 5)
    )
    G = np.linalg.inv(C2)
    third = -np.einsum("ijk,ia,jk->a", C3, G, G) / 2
    fifth = -np.einsum("ijklm,ia,jk,lm->a", C5, G, G, G) / 8
    np.testing.assert_allclose(laplace(expansion, mismatch, peak).offset, third, rtol=1e-9)
    printed = laplace(expansion, mismatch, peak, fifth=True).offset
    np.testing.assert_allclose(printed, third + fifth, rtol=1e-9)


def test_response_is_eq_19_and_sums_to_the_tilted_mean(case):
    expansion, mismatch = case
    generator = np.random.default_rng(1)
    points, weights = 0.1 * generator.normal(size=(300, expansion.size)), generator.random(300)
    nodes = Nodes.of_groups(points, weights, np.arange(300) % 4, "sampling")
    weights = weights / weights.sum()
    tilt = sum(
        np.array([on(b, *[d] * b.ndim) for d in points]) / factorial(b.ndim)
        for b in expansion.bias_tensors(0.3 * mismatch)
    )
    x, B = points - weights @ points, tilt - weights @ tilt
    first, second, third = (weights * B**n @ x for n in (1, 2, 3))
    terms = response_terms(expansion, 0.3 * mismatch, nodes, points, order=30)[0]
    expected = [first, second / 2, third / 6 - first * (weights @ B**2) / 2]
    np.testing.assert_allclose(terms[:3], expected, rtol=1e-9)
    np.testing.assert_allclose(terms.sum(axis=0), np.average(x, 0, weights * np.exp(B)), rtol=1e-9)


def test_tensors_and_likelihoods_agree_with_derivkit():
    derivkit = pytest.importorskip("derivkit")
    from derivkit.forecasting.expansions import build_delta_chi2_dali

    model, theta = smooth_model(3, 6), np.array([0.2, 0.3, 0.4])
    root = np.random.default_rng(0).normal(size=(6, 9))
    covariance = 1e-3 * root @ root.T
    expansion = Forecast(model, named(theta), covariance).expansion
    theirs = derivkit.ForecastKit(model, theta, covariance).dali(forecast_order=3)
    for name, tensor in zip(NAMES, [*theirs[1], *theirs[2], *theirs[3]], strict=True):
        assert np.linalg.norm(expansion.tensor(name) - tensor) < 1e-4 * np.linalg.norm(tensor), name
    offset = np.array([0.3, -0.4, 0.2])
    for order in (2, 3):
        chi2 = build_delta_chi2_dali(theta + offset, theta, theirs, forecast_order=order)
        ours = -2 * expansion.truncated(order).log_likelihood(offset[None])[0]
        assert ours == pytest.approx(chi2, rel=1e-5)
