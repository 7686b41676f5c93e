"""The growth rate, the line of sight and stochastic operators, against closed forms."""

import numpy as np
import pytest
from survey.surveys import make_likelihood

from fieldshift.campaign.config import load_study
from fieldshift.errors import InputError
from fieldshift.inference import PowerSpectrum
from fieldshift.likelihood import (
    Analysis,
    Response,
    simulation_box,
    survey_forecast,
    tree_level_sigma,
    tune,
)
from fieldshift.likelihood.posterior import Mock
from fieldshift.operators import build_operators
from fieldshift.quadrature import Kernels
from fieldshift.statistics import mean_and_error


def test_the_counterterms_are_powers_of_k_and_mu():
    k = np.random.default_rng(1).normal(size=(1, 3, 5))
    names = ["k2_mu2_delta", "k2_mu4_delta", "k4_mu4_delta", "k2_noise"]
    k2, kz2 = (k[0] ** 2).sum(axis=0), k[0, 2] ** 2
    kernels = Kernels(k)(build_operators(names, stochastic=True).values())
    assert kernels == pytest.approx(np.array([kz2, kz2**2 / k2, kz2**2, k2 / 2]))


def test_definitions_hide_the_line_of_sight_and_the_noise():
    own = build_operators(["x"], {"n": "2", "noise": "delta", "x": "n * noise * delta"})
    assert own["x"] == 2 * build_operators(["delta2"])["delta2"]


@pytest.mark.parametrize(
    ("name", "message"), [("k2_mu2_delta", "has a line of sight"), ("k2_noise", "only a survey")]
)
def test_other_kinds_refuse_them(name, message):
    block = {"kind": "operators", "box": 500, "cutoff": 0.1, "kept": "delta", "missing": name}
    with pytest.raises(InputError, match=message):
        load_study(block).jobs()


def test_the_growth_rate_comes_from_camb():
    pytest.importorskip("camb")
    cosmology = {"H0": 70, "ombh2": 0.022, "omch2": 0.125, "mnu": 0}
    block = {"kind": "survey", "volume": 8e9, "noise": 2500, "cutoff": 0.1, "kept": []}
    study = load_study(block | {"cosmology": cosmology, "redshift": 1, "growth_rate": True})
    assert study.truth["f"] == pytest.approx((2.4 / 3.1) ** 0.55, rel=0.005)


def test_the_second_order_part_is_z2():
    b1, f, b2, bg2 = 1.7, 0.8, 0.4, -0.3
    likelihood = make_likelihood(box=320, precision="double", b1=b1, f=f, delta2=b2, g2=bg2)
    model, vectors = likelihood.model, likelihood.linear.wavevectors.T
    k1, k2 = np.array([1, 0, 2]), np.array([-2, 1, 1])
    k = k1 + k2

    def coefficient(sign):
        delta = 1e-3 * sign * ((vectors == k1).all(axis=1) | (vectors == k2).all(axis=1))
        return model(delta.astype(complex), likelihood.theta[:-1])[(vectors == k).all(axis=1)][0]

    (p1, p2, p), (mu1, mu2, mu) = zip(
        *((np.linalg.norm(v), v[2] / np.linalg.norm(v)) for v in (k1, k2, k)), strict=True
    )
    cos = k1 @ k2 / (p1 * p2)
    shift = cos / 2 * (p1 / p2 + p2 / p1)
    density, velocity = 5 / 7 + shift + 2 / 7 * cos**2, 3 / 7 + shift + 4 / 7 * cos**2
    tidal = bg2 - 2 / 7 * (b1 - 1)  # the Eulerian coefficient
    mapping = mu1 / p1 * (b1 + f * mu2**2) + mu2 / p2 * (b1 + f * mu1**2)
    z2 = b1 * density + f * mu**2 * velocity + f * mu * p / 2 * mapping + b2 + tidal * (cos**2 - 1)
    assert (coefficient(1) + coefficient(-1)) / 4e-6 == pytest.approx(z2, rel=2e-3)


def test_no_growth_rate_is_real_space():
    rows = []
    for rate, kept in ({}, [0, 1, 2]), ({"f": 0}, [0, 1, 3]):
        likelihood = make_likelihood(box=250, kept=["g2"], **rate)
        direction = np.eye(len(likelihood.parameters))[:1]
        rows.append(Response(likelihood, tune(likelihood))(3, direction)[:, 0, kept])
    assert rows[1] == pytest.approx(rows[0], rel=0.01, abs=1e-3 * np.abs(rows[0]).max())


@pytest.mark.long
def test_at_small_amplitude_the_errors_are_kaisers():
    """With α fixed, the errors of b1 and f are those of b1σ8 and fσ8."""
    growth, noise, f, volume = 0.02, 2.3, 0.8, 8e9
    box = simulation_box(0.1, 0.1)
    likelihood = make_likelihood(box=box, growth=growth, noise=noise, kept=[], f=f)
    fixed = survey_forecast(likelihood, volume=volume, priors={"alpha": 0, "noise": 0})
    free = survey_forecast(likelihood, volume=volume, priors={"noise": 0})
    k, mu = np.meshgrid((np.arange(400) + 0.5) / 4000, (np.arange(100) + 0.5) / 100)
    power, kaiser = PowerSpectrum.default().grown(growth)(k), 2 + f * mu**2
    slopes = 2 * kaiser * power / (kaiser**2 * power + noise) * np.array([1 + 0 * mu, mu**2])
    fisher = np.einsum("aij,bij,ij", slopes, slopes, k**2) * volume / (4 * np.pi**2) / 4e5
    exact = np.sqrt(np.diag(np.linalg.inv(fisher)))
    print("over Kaiser:", fixed.sigma[:2] / exact, free.sigma[-1] / exact[1])
    assert [*fixed.sigma[:2], free.sigma[-1]] == pytest.approx([*exact, exact[1]], rel=0.03)


def test_the_noises_k2_term_has_the_information_of_its_power_spectrum():
    growth, noise, truth = 0.05, 60, {"k2_noise": 50}
    likelihood = make_likelihood(
        box=320, growth=growth, noise=noise, model="eulerian", kept=list(truth), **truth
    )
    measure = Response(likelihood, tune(likelihood))
    rows = np.mean([measure(3 + n, np.eye(4)[2:3]) for n in range(12)], axis=(0, 1, 2))
    power, k2 = PowerSpectrum.default().grown(growth), likelihood.data.radial(np.square)
    shape = 1 + 50 * k2
    slopes = np.array([noise * k2, shape]) / (4 * likelihood.data.radial(power) + noise * shape)
    assert rows[2:] == pytest.approx(likelihood.data.gram(slopes[0], slopes) / 2, rel=0.1)

    analysis = Analysis(likelihood.parameters, 320**3, {}, {"alpha": 0, "b1": 0, "noise": 0})
    kept, truth = build_operators(truth, stochastic=True), truth | {"b1": 2, "noise": noise}
    (tree,) = tree_level_sigma(analysis, kept, power, cutoff=0.1, truth=truth)
    k = (np.arange(1000) + 0.5) / 1e4
    slope = noise * k**2 / (4 * power(k) + noise * (1 + 50 * k**2))
    assert tree**-2 == pytest.approx(320**3 * slope**2 @ k**2 / (4e4 * np.pi**2), rel=1e-3)


@pytest.mark.long
def test_poisson_samples_have_the_bispectrum_of_poisson_noise():
    box, noise, cells, rng = 250, 1000, 16, np.random.default_rng(1)
    likelihood = make_likelihood(
        box=box, growth=0.25, noise=noise, model="eulerian", kept=[], missing=["poisson_noise"]
    )
    lattice, unit = likelihood.data, (noise / box**3) ** 0.5
    places, mean_count = tuple(lattice.wavevectors), (box / cells) ** 3 / noise
    bands = [
        lattice.radial(lambda k: 1.0 * (k < 0.06)),
        lattice.radial(lambda k: 1.0 * (k >= 0.06)),
    ]

    def on_grid(modes):
        cube = np.zeros((cells, cells, cells // 2 + 1), complex)
        cube[places] = modes
        return np.fft.irfftn(cube, norm="forward")

    def third_moments(modes):
        long, short = (on_grid(band * modes) for band in bands)
        return np.array([np.mean(long * short**2), np.mean(short**3)])

    sampled, predicted = [], []
    for number in range(4000):
        # The signal is Gaussian here, so that the noise makes all of the bispectrum.
        linear, white = (lattice.white_noise(1, number, stream=n) for n in (0, 1))
        signal = 2 * likelihood.amplitude * linear
        counts = rng.poisson(mean_count * np.maximum(1 + on_grid(signal), 0))
        sample = np.fft.rfftn(counts / mean_count, norm="forward")[places]
        sampled.append(third_moments(sample) - third_moments(signal))
        mock = Mock(linear, white, signal / unit + white)
        change = 1e-3 * likelihood.derivatives(mock)[-1]
        ahead, behind = (third_moments(unit * (mock.data + each)) for each in (change, -change))
        predicted.append((ahead - behind) / 2e-3)
    (found, error), (expected, other) = (mean_and_error(np.array(x)) for x in (sampled, predicted))
    print(found, error, expected, other)
    assert (error < 0.1 * expected).all()
    assert (np.abs(found - expected) < 3 * np.hypot(error, other)).all()
