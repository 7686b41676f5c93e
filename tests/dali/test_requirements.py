"""Requirements and safe scale cuts, against SciPy's fit at every cut and widths from grids."""

import numpy as np
import pytest
from dali.cases import BAO_PARAMETERS, TEMPLATES, Desi, dense_moments, paper_forecast, predict
from scipy.optimize import brentq, least_squares
from scipy.stats import truncnorm

from fieldshift.dali import Forecast, Model, Parameter
from fieldshift.errors import InputError

ELL = np.tile(np.geomspace(20, 3000, 14).round(), 2)
BIN = np.repeat([1.0, 1.6], 14)
FIDUCIAL = np.array([1, -0.5, 0])
PARAMETERS = {"a": 1.0, "n": -0.5, "m": Parameter(0, prior_sigma=0.05)}


def spectrum(theta):
    a, n, m = theta
    return a**BIN * (ELL / 300) ** n * (1 + m * BIN) / (1 + a * ELL / 1000)


ERRORS = spectrum(FIDUCIAL) * 0.6 / np.sqrt(ELL)
COVARIANCE = np.outer(ERRORS, ERRORS) * 0.6 ** np.abs(np.subtract.outer(range(28), range(28)))
BARYONS = -0.1 * spectrum(FIDUCIAL) * ELL**2 / (ELL**2 + 1500**2)


def refit(template, keep):
    """The shift and the Fisher covariance, with the dropped rows taken out of C itself."""
    whiten = np.linalg.inv(np.linalg.cholesky(COVARIANCE[keep][:, keep]))

    def residuals(theta, added):
        return np.append(
            whiten @ (spectrum(theta) - spectrum(FIDUCIAL) - added)[keep], theta[2] / 0.05
        )

    slopes = least_squares(residuals, FIDUCIAL, "3-point", args=(0,)).jac
    best = least_squares(residuals, FIDUCIAL, "3-point", args=(template,), xtol=1e-12, ftol=1e-12).x
    return best - FIDUCIAL, np.linalg.pinv(slopes.T @ slopes)


def level(template, keep, columns):
    shift, covariance = refit(template, keep)
    return np.sqrt(
        shift[columns] @ np.linalg.solve(covariance[np.ix_(columns, columns)], shift[columns])
    )


@pytest.fixture(scope="module")
def forecast():
    return Forecast(spectrum, PARAMETERS, COVARIANCE, derived={"twice": "2 * a"})


@pytest.mark.parametrize(
    ("template", "names", "columns", "cancels"),
    [
        (BARYONS, [("a", "n")], [0, 1], False),
        (BARYONS, ["twice"], [0], False),
        (0.03 * spectrum(FIDUCIAL) * np.cos(2.2 * np.log(ELL / 3000) + 0.9), ["n"], [1], True),
    ],
)
@pytest.mark.parametrize("angles", [False, True])
def test_the_safe_cut_is_the_most_generous_of_all(
    forecast, template, names, columns, cancels, angles
):
    limits = np.unique(ELL)[1:]
    levels = np.array([level(template, limit >= ELL, columns) for limit in limits])
    best = np.flatnonzero(levels <= 0.3)[-1]
    assert (levels[:best] > 0.3).any() == cancels and best < len(limits) - 1
    before, scales = forecast.checking_calls, 1 / ELL if angles else ELL
    found = forecast.safe_cut(template, scales, names, angles=angles, sigma="fisher")
    assert found.cut.scale == (1 / limits[best] if angles else limits[best])
    assert ("stricter cut" in found.note) == cancels and found.scan[-1].method == "refit"
    assert found.cut.method == found.scan[best + 2].method == "refit"
    assert [found.cut.level.size, found.scan[best + 2].level.size] == pytest.approx(
        levels[best : best + 2], abs=1e-3
    )
    assert forecast.checking_calls - before < 2 * forecast.derivatives.calls


def test_points_with_no_scale_stay_and_a_cut_may_be_needless_or_hopeless(forecast):
    found = forecast.safe_cut(
        BARYONS * (BIN > 1), np.where(BIN > 1, ELL, np.nan), ["n"], sigma="fisher"
    )
    keep = (BIN == 1) | (found.cut.scale >= ELL)
    assert found.cut.points == keep.sum() < 28
    assert found.cut.level.size == pytest.approx(level(BARYONS * (BIN > 1), keep, [1]), abs=1e-3)
    assert forecast.safe_cut(BARYONS, ELL, ["n"], amplitude=1e-3).cut.points == 28
    hopeless = forecast.safe_cut(
        spectrum([1, 0.5, 0]) - spectrum(FIDUCIAL), ELL, ["n"], sigma="fisher"
    )
    assert hopeless.cut is None
    with pytest.raises(InputError, match="27 scales for 28"):
        forecast.safe_cut(BARYONS, ELL[1:], ["n"])
    with pytest.raises(InputError, match="a and twice depend on each other"):
        forecast.safe_cut(BARYONS, ELL, [("a", "twice")])


def test_one_bin_of_several_tracers_is_one_scale(forecast):
    found = forecast.safe_cut(BARYONS, ELL * (1 + 1e-5 * BIN), ["n"], sigma="fisher")
    assert [cut.points for cut in found.scan] == list(range(2, 29, 2))


def test_a_cut_that_cannot_be_judged_is_told():
    scales = np.arange(1.0, 5)
    model = Model(lambda t: t + 0 * np.sqrt(3 - t) * scales, vectorized=True)
    found = Forecast(model, {"a": 0.0}, np.ones(4)).safe_cut(
        [0, 0, 0, 20], scales, ["a"], sigma="fisher"
    )
    assert found.cut.scale == 3 and "the cut at 4 may meet it too" in found.note


def test_a_safe_cut_is_judged_by_the_width_at_that_cut():
    """The bounds narrow the posterior of a few points, and not that of many."""
    scales = np.arange(1.0, 41)
    forecast = Forecast(lambda t: t[0] + 0 * scales, {"a": Parameter(0, (-0.4, 0.4))}, np.ones(40))
    template = 0.01 * scales
    edges = 0.4 * np.sqrt(scales)
    widths = truncnorm.std(-edges, edges) / np.sqrt(scales)
    levels = np.cumsum(template) / scales / widths
    found = forecast.safe_cut(template, scales, ["a"]).cut
    assert (
        found.scale
        == scales[levels <= 0.3][-1]
        < forecast.safe_cut(template, scales, ["a"], sigma="fisher").cut.scale
    )
    assert found.level.against == "posterior"
    assert found.level.size == pytest.approx(levels[found.points - 1], abs=0.01)


def test_a_requirement_on_a_pair(forecast):
    found = forecast.bias(BARYONS).requirement(["m", ("a", "n")])[1]
    exact = brentq(lambda a: level(a * BARYONS, slice(None), [0, 1]) - 0.3, 0, 1)
    assert (found.parameter, found.against) == ("a, n", "fisher")
    assert found.amplitude == pytest.approx(exact, rel=1e-3)


@pytest.mark.parametrize("vectorized", [True, False])
@pytest.mark.parametrize(
    ("names", "against"), [("u", "fisher"), ("v", "posterior"), (("u", "v"), "posterior")]
)
def test_a_curved_posterior_is_measured_by_its_own_width(vectorized, names, against):
    paper = paper_forecast()
    covariance, fiducial = [[0.01, 0.0024], [0.0024, 0.0064]], np.array([0.15, 0.05])
    parameters = {"u": Parameter(0.15, (-2, 2)), "v": Parameter(0.05, (-2, 2))}
    bias = Forecast(Model(predict, vectorized), parameters, covariance).bias(TEMPLATES["alpha"])
    found = bias.requirement([names])[1]
    assert found.against == against

    def log_density(theta):
        return -np.sum(paper.whiten(predict(theta) - predict(fiducial)) ** 2) / 2

    spread = dense_moments(log_density, [(-0.3, 0.6), (-0.4, 0.1)], 120)[1]
    spread = spread if against == "posterior" else paper.covariance
    data, columns = (
        predict(fiducial) + found.amplitude * np.array(TEMPLATES["alpha"]),
        ["uv".index(n) for n in names],
    )
    shift = (least_squares(lambda theta: predict(theta) - data, fiducial).x - fiducial)[columns]
    size = np.sqrt(shift @ np.linalg.solve(spread[np.ix_(columns, columns)], shift))
    assert size == pytest.approx(0.3, abs=0.01)


def test_a_width_that_cannot_be_measured_is_not_guessed():
    bias = Forecast(Model(np.tanh, vectorized=True), {"a": 0.0}, [0.25]).bias([1])
    found = bias.requirement(["a"])[1]
    assert (
        np.isnan(found.amplitude)
        and "width is unknown" in found.note
        and "sigma: fisher" in found.note
    )
    assert bias.requirement(["a"], sigma="fisher")[1].amplitude == pytest.approx(
        np.tanh(0.15), rel=1e-3
    )


@pytest.mark.parametrize(
    ("vectorized", "seed"),
    [(False, 1), *(pytest.param(seed < 2, seed, marks=pytest.mark.long) for seed in range(8))],
)
def test_desi_is_held_to_its_own_width(shared_data, vectorized, seed):
    """On a grid in Ωm, w0 and wa. The model is linear in 1/h_rd, which is summed in closed form."""
    desi = Desi(shared_data)
    forecast = Forecast(Model(desi, vectorized), BAO_PARAMETERS, desi.covariance, seed=seed)
    found = forecast.bias(desi.template).requirement(["wa"])[1]
    axes = [
        np.linspace(low, high, 2 * n + 1)[1::2]
        for low, high, n in ((0.01, 0.5, 100), (-1.6, 0.2, 45), (-3, 2, 30))
    ]
    points = np.stack(np.meshgrid(*axes, [101.5]), axis=-1).reshape(-1, 4)
    shapes, data = forecast.whiten(desi(points)), forecast.whiten(forecast.prediction)
    lengths = (shapes**2).sum(axis=1)
    scale = shapes @ data / lengths
    weights = np.exp(-(data @ data - scale**2 * lengths) / 2) / np.sqrt(lengths) / scale**2
    width = np.sqrt(np.cov(points[:, 2], aweights=weights, ddof=0))
    assert found.against == "posterior" and width < 0.7 * forecast.sigma[2]
    assert abs(forecast.shift(desi.template, found.amplitude)["wa"]) / width == pytest.approx(
        0.3, abs=0.01
    )
