"""Fits with a known linear field."""

from pathlib import Path

import numpy as np
import pytest
from fit.fields import linear_field, make_mock, make_model
from scipy.optimize import least_squares

from fieldshift.errors import InputError
from fieldshift.likelihood import known
from fieldshift.likelihood.known import fit_known
from fieldshift.measurement import grid_from_modes, modes_from_grid

TRUTH = {"alpha": 0.8, "b1": 2.2, "laplacian_delta": 5, "delta2": 0.3, "g2": -0.4}


@pytest.fixture(scope="module")
def model():
    return make_model()


@pytest.mark.parametrize(
    ("options", "more"),
    [({"kind": "eulerian"}, {}), ({}, {"alpha": 1.5}), ({"redshift_space": True}, {"f": 0.7})],
)
def test_a_field_without_noise_gives_its_parameters(options, more):
    truth = TRUTH | more
    data, linear = make_mock(make_model(refinement=3, **options), 0, truth, 0)
    fit = fit_known(make_model(**options), data, linear)
    for name, value in zip(fit.parameters[:-1], fit.values, strict=False):
        assert value == pytest.approx(truth[name], rel=0.01 if "lap" in name else 1e-3)
    assert fit.values[-1] < 0.01


def test_the_fit_is_that_of_scipy_with_priors(model):
    data, linear = make_mock(model, 1, TRUTH, 2500)
    priors, centres = {"b1": 0.02, "g2": 0}, {"b1": 2, "g2": -0.5}
    fit = fit_known(model, data, linear, centres=centres, priors=priors)
    finer = make_model(refinement=2)
    weight = np.sqrt(model.data.volume / fit.values[-1] * model.data.multiplicity)

    def residuals(values):
        theta = model.scaled(dict(zip(model.parameters, [*values, -0.5], strict=True)))
        return np.append(
            (weight * (data - finer(linear, theta))).view(float), (values[1] - 2) / 0.02
        )

    best = least_squares(residuals, [1, 2, 3, 0.5], diff_step=1e-2, jac="3-point", x_scale="jac")
    sigma = np.sqrt(np.diag(np.linalg.inv(best.jac.T @ best.jac)))
    assert (np.abs(fit.values[:4] - best.x) < 0.03 * sigma).all()
    np.testing.assert_allclose(fit.sigma[:4], sigma, rtol=0.01)
    assert (fit.values[4], fit.sigma[4]) == (-0.5, 0)


def test_values_scatter_about_the_truth_by_their_sigma():
    model, count = make_model(box=400, ratio=1), 60
    fits = [fit_known(model, *make_mock(model, n, TRUTH, 1000)) for n in range(count)]
    pulls = np.array([(fit.values - [*TRUTH.values(), 1000]) / fit.sigma for fit in fits])
    assert (np.abs(pulls.mean(axis=0)) < 3.5 / count**0.5).all()
    assert (np.abs(pulls.std(axis=0) - 1) < 3.5 / (2 * count) ** 0.5).all()
    assert max((fit.errors / fit.sigma).max() for fit in fits) < 0.1


def test_a_fit_that_does_not_converge_quotes_nothing(model, monkeypatch):
    monkeypatch.setattr(known, "MOST_STEPS", 2)
    fit = fit_known(model, *make_mock(model, 0, TRUTH, 100))
    assert "did not converge" in fit.doubt
    assert np.isnan([fit.values, fit.errors, fit.sigma]).all()


def test_fields_of_different_frames_are_refused(model):
    data, linear = make_mock(model, 0, TRUTH, 500)
    with pytest.raises(InputError, match="does not follow the initial field"):
        fit_known(model, data, linear_field(model.linear, 1))
    large = make_model(box=1500, cutoff=0.12, ratio=1)
    linear_modes = linear_field(large.linear, 0)
    swapped = modes_from_grid(large.data, grid_from_modes(large.linear, linear_modes).T)
    with pytest.raises(InputError, match="order of axes"):
        fit_known(large, swapped, linear_modes)
    k = model.data.fundamental * model.data.wavevectors
    with pytest.raises(InputError, match=r"offset .* by \(([34]\.\d+(, )?){3}\) Mpc/h"):
        fit_known(model, data * np.exp(-3.9j * k.sum(axis=0)), linear)
    data, linear = make_mock(make_model(redshift_space=True), 0, TRUTH | {"f": 0.8}, 500)
    with pytest.raises(InputError, match="line of sight"):
        fit_known(model, data, linear)


def test_ranks_change_nothing(mpirun):
    one, two = (
        np.array(mpirun(ranks, Path(__file__).with_name("on_ranks.py")).split(), float)
        for ranks in (1, 2)
    )
    np.testing.assert_allclose(two, one, rtol=2e-4)
