"""The values that whole studies give for each form of input, and the limits on their settings."""

import numpy as np
import pytest

from fieldshift.campaign import cosmology
from fieldshift.campaign.config import load_study
from fieldshift.campaign.local import run_study
from fieldshift.errors import InputError
from fieldshift.inference import PowerSpectrum, quadrature_fisher
from fieldshift.inference.resolution import table_errors
from fieldshift.operators import build_operators

DEFAULT = PowerSpectrum.default()
K, P = DEFAULT.k, DEFAULT.power
PLANCK = {"H0": 67.4, "ombh2": 0.0224, "omch2": 0.12}
FIELD = {"kind": "operators", "box": 300, "cutoff": 0.1, "kept": ["f2", "delta2"], "missing": "g2"}
FIELD |= {"methods": "quadrature", "points": 2000}
THIRD = {"kept": "ss_hess_delta", "missing": "o_td"}
DALI = {
    "kind": "dali",
    "model": "model.py:predict",
    "parameters": {"n_s": 0.965, "sigma8": 0.81},
    "covariance": [0.01, 0.01],
    "systematics": {"s": [0.05, 0.05]},
    "samples": [],
    "resources": {"cores": 1},
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.py").write_text("def predict(theta):\n    return theta\n")
    return tmp_path


def saved(*columns, header=""):
    np.savetxt("input.txt", np.column_stack(columns), header=header)
    return "input.txt"


def spectrum(**settings):
    return load_study(FIELD | settings).spectrum


def shift(**settings):
    return run_study(FIELD | settings).tables["shifts"]["shift"].iloc[-1]


def sigma(**settings):
    return run_study(DALI | settings).tables["summary"]["sigma"][0]


def test_a_montepython_prior_applies_to_each_of_its_parameters(folder):
    (folder / "p.covmat").write_text("#  n_s,   sigma8\n 1.6e-05\t 0.0\t\n 0.0\t 3.6e-05\t\n")
    assert sigma(priors="p.covmat") == pytest.approx((1 / 0.01 + 1 / 1.6e-5) ** -0.5)


def test_a_singular_fisher_matrix_adds_to_that_of_the_data():
    fisher = np.outer([20, 10], [20, 10])
    expected = np.linalg.inv(fisher + 100 * np.eye(2))[0, 0] ** 0.5
    prior = {"fisher": saved(*fisher, header="n_s sigma8")}
    assert sigma(priors=prior) == pytest.approx(expected, rel=1e-5)


def test_errors_and_inverses():
    assert sigma(covariance={"errors": saved([0.1, 0.1], header="MUERR")}) == pytest.approx(0.1)
    inverse = saved([100, 0], [0, 100], header="inverse covariance")
    assert sigma(covariance={"inverse": inverse}) == pytest.approx(0.1)


def test_hartlap_on_variances_alone_has_n_of_one():
    estimates = np.random.default_rng(1).normal(size=(200_000, 8)).var(axis=1, ddof=1)
    assert (sigma(simulations=8) / 0.1) ** 2 == pytest.approx(np.mean(1 / estimates), rel=0.01)


def test_columns_of_a_spectrum():
    right, nonlinear = shift(), P * (1 + (K / 0.1) ** 2)
    for header in ("k P_halofit P", "k  (h/Mpc)   P(k)  (Mpc/h)^3   P_linear(k) (Mpc/h)^3"):
        assert shift(power=saved(K, nonlinear, P, header=header)) == right
    assert shift(power={"file": saved(nonlinear, P, K), "k": 2, "p": 1}) == right


@pytest.mark.parametrize(
    ("columns", "header", "settings", "cause"),
    [
        ((K, 1.9e7 * np.sqrt(P / K / (P / K)[0])), "", {}, "outside 0.05 to 3"),
        ((K, P * K**3 / (2 * np.pi**2)), "", {}, "σ8 is 0.027"),
        ((K * 0.7, P / 0.7**3), "", {"sigma8": 0.849}, "Check its units"),
        ((K[:450], P[:450]), "", {"sigma8": 0.849}, "reaches 0.5"),
        ((K, P), "z = 0.8", {"growth": 0.66}, "second time"),
        ((K, P), "sigma8(z=0) = 0.8, saved at z=1", {"growth": 0.66}, "second time"),
        ((K[::66], P[::66]), "", {}, "rows are far apart"),
        ((K[307:], P[307:]), "", THIRD, "starts at 0.0197"),
    ],
)
def test_tables_that_cannot_give_the_answer(columns, header, settings, cause):
    with pytest.raises(InputError, match=f"input.txt: .*{cause}"):
        spectrum(power=saved(*columns, header=header), **settings)


def test_sigma8_checks_or_sets_the_amplitude():
    own = DEFAULT.sigma8
    for factor in (1.01, 1e-6, 1e9):
        np.testing.assert_allclose(spectrum(power=saved(K, factor * P), sigma8=own).power, P)
    assert spectrum(power=saved(K, 1e-4 * P), sigma8=own / 100).sigma8 == pytest.approx(own / 100)
    rescaled = {"file": saved(K, P / 4, header="z = 1"), "rescale": True}
    np.testing.assert_allclose(spectrum(power=rescaled, sigma8=own, growth=3).power, 9 * P)
    assert spectrum(sigma8=0.7).sigma8 == pytest.approx(0.7)
    assert PowerSpectrum(K[:500], P[:500]).sigma8 == pytest.approx(own, rel=1e-6)


def test_a_power_law_needs_few_rows():
    k = np.geomspace(1e-5, 10, 5)
    assert spectrum(power=saved(k, 500 / k), kept="delta2")(np.array(0.05)) == pytest.approx(1e4)


@pytest.mark.parametrize("name", ["camb_planck_matterpower_z0.dat", "class_explanatory00_pk.dat"])
def test_real_spectra_have_rows_enough(shared_data, name):
    settings = {"power": str(shared_data / name), "cutoff": [0.1, 0.3], "growth": 0.5}
    assert 0.4 < spectrum(**settings, **THIRD).sigma8 < 0.42


@pytest.mark.parametrize(
    ("first", "rows"), [(1e-4, 10), (1e-4, 30), (1e-4, 100), (0.002, 400), (0.01, 400)]
)
def test_the_measured_error_of_a_table_is_near_the_true_one(shared_data, first, rows):
    truth = PowerSpectrum(*np.loadtxt(shared_data / "camb_planck_matterpower_z0.dat").T)
    k, operators = np.geomspace(first, 1, rows), build_operators(["ss_hess_delta", "o_td"])
    table = PowerSpectrum(k, truth(k))
    exact, found = (
        quadrature_fisher(operators, power, box=100, cutoff=0.2, points=2000).total.mean(axis=0)
        for power in (truth, table.refined())
    )
    change = np.abs((found - exact) / np.sqrt(np.outer(*[np.diag(exact)] * 2))).max()
    assert change / 3 < max(table_errors(table, operators, 0.2)) < 10 * change


@pytest.fixture
def cache(folder, monkeypatch):
    monkeypatch.setattr(cosmology, "user_cache_path", lambda name: folder / "cache")
    return folder / "cache"


def test_cosmology_is_always_linear(cache):
    pytest.importorskip("camb")
    linear = spectrum(cosmology=PLANCK)
    asked = spectrum(cosmology=PLANCK | {"NonLinear": "NonLinear_both"})
    np.testing.assert_allclose(asked.power, linear.power, rtol=1e-6)
    assert spectrum(cosmology=PLANCK, sigma8=0.7).sigma8 == pytest.approx(0.7)


def test_the_cache_of_cosmologies_changes_no_result(cache, monkeypatch):
    pytest.importorskip("camb")
    table, calls = np.random.default_rng(0).random(2 * cosmology.POINTS + 1), []
    monkeypatch.setattr(cosmology, "_solve", lambda *_: calls.append(1) or table)

    def solves():
        calls.clear()
        np.testing.assert_array_equal(np.ravel(cosmology.camb_power(PLANCK, 0)), table[:-1])
        return len(calls)

    assert [solves(), solves()] == [1, 0]
    (path,) = cache.iterdir()
    for damage in (b"", b"abc", bytes(table.nbytes)):
        path.write_bytes(damage)
        assert [solves(), solves()] == [1, 0]
    path.unlink()
    cache.rmdir()
    cache.write_text("no folder can be made here")
    assert [solves(), solves()] == [1, 1]


def sums(levels, parts):
    tower = {f"s{n + 1}": {"sum": [f"s{n}"] * parts} for n in range(levels)}
    return {"systematics": {"s0": [1, 1], **dict(reversed(tower.items()))}}


@pytest.mark.parametrize(
    ("study", "cause"),
    [
        (FIELD | {"realizations": 10**9}, "realizations: .*100000"),
        (FIELD | {"cutoff": [0.1] * 101}, "cutoff: .*at most 100"),
        (DALI | {"amplitudes": list(range(1001))}, "amplitudes: .*at most 1000"),
        (DALI | sums(9, 10), "over 1000 terms"),
        (DALI | sums(900, 1), "nested over 10 deep"),
        (DALI | {"derived": {"x": "n_s" + " + 1" * 200}}, "more than 100 deep"),
        (DALI | {"covariance": {"errors": [1, 1], "inverse": [1, 1]}}, "exactly one of"),
        (DALI | {"priors": {"fischer": "a"}}, "did you mean 'fisher'"),
        (FIELD | {"power": {"file": "a", "rescale": True}}, "needs `sigma8`"),
    ],
)
def test_limits_and_bad_keys(study, cause):
    with pytest.raises(InputError, match=cause):
        load_study(study).jobs()
