"""The jackknife, against closed forms."""

import numpy as np

from fieldshift.statistics import jackknife, mean_and_error

X, Y = np.random.default_rng(0).normal([[[5]], [[9]]], 1, (2, 600, 3))


def test_the_error_of_a_mean_is_the_usual_one():
    assert np.allclose(mean_and_error(X), (X.mean(axis=0), X.std(axis=0, ddof=1) / 600**0.5))
    assert np.isnan(mean_and_error(X[:1])[1]).all()


def test_the_error_of_a_ratio_is_that_of_linear_propagation():
    ratio, error = jackknife(np.divide, X, Y)
    linear = (X - ratio * Y) / Y.mean(axis=0)
    assert np.allclose(error, linear.std(axis=0, ddof=1) / 600**0.5, rtol=1e-2)


def test_groups_count_as_samples():
    groups = X.reshape(-1, 6, 3).mean(axis=0)
    assert np.allclose(jackknife(np.exp, X, groups=6), jackknife(np.exp, groups))
