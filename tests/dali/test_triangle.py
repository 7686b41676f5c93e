"""The densities of the triangle plot against those that the samples were drawn from."""

import numpy as np
import pytest

from fieldshift.report.triangle import Marginals


@pytest.mark.parametrize(("slope", "bend", "lowest"), [(30, 0, None), (0, 2, None), (1, 0, 0.0)])
def test_densities(slope, bend, lowest):
    """A narrow degeneracy, a curved one, and a bound, with a parameter of the size of 1e-9."""
    x, rest = np.random.default_rng(0).normal(size=(2, 10_000))
    x = x if lowest is None else np.abs(x)
    values = np.column_stack([1e-9 * x, slope * x + bend * x**2 + rest])
    marginals = Marginals.of_samples(values, None, [(lowest, None), (None, None)])
    u, v, density = marginals.pairs[0, 1]
    u = 1e9 * u
    exact = np.exp(-(u**2 + (v - slope * u - bend * u**2) ** 2) / 2)
    exact /= exact.sum()
    ranked = np.argsort(density, axis=None)[::-1]
    for level in (0.68, 0.95):
        inside = ranked[np.cumsum(density.flat[ranked]) < level]
        assert exact.flat[inside].sum() == pytest.approx(level, abs=0.025)
    places, single = marginals.singles[0]
    np.testing.assert_allclose(single / single.max(), np.exp(-((1e9 * places) ** 2) / 2), atol=0.06)
