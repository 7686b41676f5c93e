"""Boltzmann codes at their default accuracy, with automatic steps.

Each systematic is the model's own change for a known step in the parameters, so the right shift
is that step. The right σ comes from plain differences over half a σ, and the right width of the
samples from reweighting some of them with the true model.
"""

from functools import cache

import numpy as np
import pytest
from dali.cases import Shear

from fieldshift.dali import Forecast

pytestmark = pytest.mark.long

PLANCK = {"cosmomc_theta": 0.01041, "omch2": 0.12, "ombh2": 0.0224, "tau": 0.055, "ns": 0.965}
MULTIPOLES, WAVENUMBERS = np.arange(30, 1500), np.geomspace(0.02, 1, 25)
REDSHIFTS = np.array([0.3, 0.5, 0.7, 0.9, 1.3, 1.5, 2.3])


@cache
def lensed_spectra(omk, omch2):
    camb = pytest.importorskip("camb")
    changes = {"omk": omk, "omch2": omch2, "lmax": 1500, "lens_potential_accuracy": 0}
    results = camb.get_results(camb.set_params(**PLANCK | changes, As=2.1e-9))
    return results.get_lensed_scalar_cls(CMB_unit="muK")[MULTIPOLES, :2].T.ravel()


@cache
def halofit(omch2, amplitude, ns):
    camb = pytest.importorskip("camb")
    cosmology = {"H0": 67.5, "ombh2": 0.0224, "omch2": omch2, "As": amplitude, "ns": ns}
    settings = camb.set_params(**cosmology, WantCls=False, halofit_version="takahashi")
    settings.set_matter_power(redshifts=[0.5], kmax=2, nonlinear=True, silent=True)
    return camb.get_results(settings).get_matter_power_interpolator().P(0.5, WAVENUMBERS)


@cache
def distances(omk, omch2, w):
    camb = pytest.importorskip("camb")
    results = camb.get_background(camb.set_params(**PLANCK | {"omk": omk, "omch2": omch2, "w": w}))
    both = results.angular_diameter_distance(REDSHIFTS), 1 / results.h_of_z(REDSHIFTS)
    return np.concatenate(both) / results.get_derived_params()["rdrag"]


def camb_case(function, parameters, relative):
    def model(theta):
        return function(*map(float, theta))

    return model, parameters, (relative * model(list(parameters.values()))) ** 2


def shear_case():
    pytest.importorskip("pyccl")
    shear = Shear(bins=2)
    return shear, shear.parameters, shear.covariance


CASES = {
    "lensed spectra": lambda: camb_case(
        lambda omk, omch2, amplitude: amplitude * lensed_spectra(omk, omch2),
        {"omk": 0.0, "omch2": 0.12, "A": 1.0},
        np.tile(np.sqrt(2 / (2 * MULTIPOLES + 1) / 0.6), 2),
    ),
    "halofit": lambda: camb_case(halofit, {"omch2": 0.12, "As": 2.1e-9, "ns": 0.965}, 0.02),
    "distances": lambda: camb_case(distances, {"omk": 0.0, "omch2": 0.12, "w": -1.0}, 0.004),
    "shear": shear_case,
}


@pytest.mark.parametrize("name", CASES)
def test_a_known_step_is_recovered(name):
    model, parameters, covariance = CASES[name]()
    forecast = Forecast(model, parameters, covariance)
    fiducial, size = forecast.space.fiducial, forecast.space.size
    assert forecast.expansion_holds

    def whitened(offset):
        change = forecast.whiten(model(fiducial + offset) - forecast.derivatives.prediction)
        return np.append(change, offset @ forecast.space.prior)

    axes = np.linalg.cholesky(forecast.covariance).T
    slopes = np.array([whitened(axis / 2) - whitened(-axis / 2) for axis in axes])
    sigma = np.sqrt(np.diag(axes.T @ np.linalg.inv(slopes @ slopes.T) @ axes))
    np.testing.assert_allclose(forecast.sigma, sigma, rtol=0.05)

    # A Gaussian prior would pull back a step in its own parameter.
    free = np.flatnonzero(~forecast.space.prior.any(axis=1))
    step = np.zeros(size)
    step[free] = np.linalg.cholesky(np.linalg.inv(forecast.fisher[np.ix_(free, free)])).sum(axis=1)
    bias = forecast.bias(model(fiducial + step) - model(fiducial))
    shift = bias.shift(compare=False)
    np.testing.assert_allclose(shift.value / sigma, step / sigma, atol=0.05)

    values, weights = bias.samples(true=False)
    generator = np.random.default_rng(0)
    count = 600 if name == "shear" else 60  # with its nine parameters, 60 would scatter by 2.4%
    offsets = generator.choice(values, count, p=weights / weights.sum()) - fiducial
    true = [-np.sum((whitened(offset) - bias.mismatch(1)) ** 2) / 2 for offset in offsets]
    ratios = np.exp(true - forecast.expansion.log_likelihood(offsets, bias.mismatch(1)))
    widths = np.sqrt(np.diag(np.cov(offsets.T, aweights=ratios, ddof=0)))
    np.testing.assert_allclose(offsets.std(axis=0), widths, rtol=0.05)
