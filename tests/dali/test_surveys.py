"""Studies as a survey writes them: probes, SACC files, Cobaya inputs, counts and safe cuts."""

import shutil
from pathlib import Path

import getdist
import numpy as np
import pandas as pd
import pytest
import yaml
from dali.cases import maximize
from scipy.special import xlogy

from fieldshift.campaign.config import load_study
from fieldshift.campaign.local import run_study
from fieldshift.errors import InputError
from fieldshift.report.build import render_section
from fieldshift.report.content import Table
from fieldshift.report.formats import to_cells
from fieldshift.report.latex import to_latex
from fieldshift.report.style import styled
from fieldshift.studies.dali import cobaya_model
from fieldshift.studies.dali.blocks import SaccSettings
from fieldshift.studies.dali.report import section
from fieldshift.studies.dali.sacc_file import read_sacc

THEORY = """
import numpy as np
ELL = np.array([30.0, 100, 300, 1000, 3000])
def spectrum(a, n, feedback=0): return a * (ELL / 300) ** n * (1 - feedback * ELL / 3000)
def covariance(a, n, fraction=0.05): return (fraction * spectrum(a, n)) ** 2
def counts(theta): return 50 * theta[0] * np.exp(-np.arange(4) * theta[1])
def tilt(amplitude): return amplitude * np.arange(4.0)
def twice(a, n, feedback): return np.tile(spectrum(a, n, feedback), 2)
def broken(a): raise RuntimeError("no convergence")
"""
exec(THEORY, theory := {})
ELL = theory["ELL"]
SPECTRUM = {"model": "theory.py:spectrum", "covariance": {"errors": [0.05] * 5}}
COUNTS = {"model": "theory.py:counts", "parameters": ["a", "slope"], "likelihood": "poisson"}
STUDY = {
    "kind": "dali",
    "parameters": {"slope": 1, "a": 1, "n": -0.3, "feedback": {"fiducial": 0, "fixed": True}},
    "probes": {"spectrum": SPECTRUM, "counts": COUNTS},
    "systematics": {"baryons": {"parameter": "feedback", "amplitudes": [0.3]}},
    "samples": [],
    "resources": {"cores": 1},
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("theory.py").write_text(THEORY)


def test_probes_with_data_cuts_and_a_requirement_on_all_systematics():
    seen = np.array([55, 16, 9, 0])
    np.savetxt("seen.txt", np.c_[range(4), seen], header="bin number")
    moving = {"function": "theory.py:covariance", "options": {"fraction": 0.04}}
    outcome = run_study(
        STUDY
        | {
            "parameters": STUDY["parameters"] | {"a": {"fiducial": 1, "label": r"\alpha"}},
            "probes": {
                "counts": COUNTS | {"data": {"file": "seen.txt", "column": "number"}},
                "spectrum": SPECTRUM | {"covariance": moving, "scales": {"ell": ELL.tolist()}},
            },
            "systematics": STUDY["systematics"]
            | {"tilt": {"probe": "counts", "function": "theory.py:tilt"}},
            "cuts": {"low": {"scales": [None, 1000]}, "few": {"probe": "spectrum", "keep": "0-3"}},
            "requirement": {
                "pairs": [["a", "n"]],
                "fraction": 1,
                "together": True,
                "sigma": "fisher",
            },
            "interest": ["n", "a"],
            "samples": [0],
        },
        "results",
    )

    def best(feedback, tilt, keep):
        def log_likelihood(t):
            expected, own = theory["counts"](t[[1, 0]]), theory["covariance"](*t[1:], 0.04)
            miss = theory["spectrum"](1, -0.3, feedback) - theory["spectrum"](*t[1:])
            terms = (miss**2 + theory["covariance"](1, -0.3, 0.04)) / own + np.log(own)
            return (
                np.sum(xlogy(seen + theory["tilt"](tilt), expected) - expected)
                - terms[keep].sum() / 2
            )

        return maximize(log_likelihood, np.array([1, 1, -0.3]), [0.1, 0.02, 0.01])[::-1]

    tables = outcome.tables
    assert list(tables["summary"]["parameter"][:3]) == ["n", "a", "slope"]
    for cut, keep in (("all", slice(None)), ("low", slice(4)), ("few", slice(4))):
        fit = tables["estimates"].query(f"systematic == 'none' and cut == {cut!r}")
        np.testing.assert_allclose(fit["value"], best(0, 0, keep), atol=1e-4)
        for name, case in (("baryons", (0.3, 0)), ("tilt", (0, 1)), ("all", (0.3, 1))):
            rows = tables["summary"].query(f"systematic == {name!r} and cut == {cut!r}")
            expected = (best(*case, keep) - best(0, 0, keep)) / rows["sigma"]
            np.testing.assert_allclose(rows["shift_over_sigma"], expected, atol=2e-3)
    assert set(tables["shifts"]["method"]) == {"fisher", "refit"}
    safe = tables["safe_cut"].query("cut == 'all'").set_index("systematic")
    assert safe["limit"].to_dict() == {"baryons": 300, "tilt": 3000, "all": 300}
    assert safe.loc["all", "level"] < 1 < safe.loc["all", "next_level"]
    scan = tables["cut_scan"].query("systematic == 'all' and cut == 'all' and limit == 300")
    np.testing.assert_allclose(
        scan["shift"], best(0.3, 1, slice(3)) - best(0, 0, slice(3)), atol=1e-4
    )

    with styled():
        made = section(outcome.study, tables, outcome.records)
        render_section(made)
    assert (
        "(a, n) under 1σ" in made.answers[0] and "keep ℓ ≤ 300 (7 data points)" in made.answers[0]
    )
    assert any(answer.startswith("The best fit of the data is n = ") for answer in made.answers)
    assert made.plots[0].name.startswith("scale_cut")
    overview = next(plot for plot in made.plots if plot.name == "overview").figure
    assert [text.get_text() for text in overview.axes[0].get_yticklabels()] == [
        "n",
        r"$\alpha$",
        "slope",
    ]
    root = min(Path("results/samples").glob("unbiased*.paramnames"))
    assert getdist.ParamNames(str(root)).parWithName("a").label == r"\alpha"


def test_the_offset_with_no_systematic_has_a_row_and_a_note_is_said_once():
    Path("same.py").write_text("def f(theta): return theta")
    parameters = {
        "a": {"fiducial": 0, "bounds": [0, 9]},
        "b": {"fiducial": 0, "prior_sigma": 1, "prior_mean": 1},
    }
    own = {"model": "same.py:f", "vectorized": True, "covariance": [1, 1], "parameters": parameters}
    outcome = run_study(
        {
            "kind": "dali",
            "systematics": {"s": [-1, 1], "t": [-2, 0]},
            "estimators": ["map", "mean"],
            "samples": [],
        }
        | own
    )
    offsets = outcome.tables["estimates"].query("systematic == 'none'")["offset"]
    np.testing.assert_allclose(offsets, [0, 0.5, np.sqrt(2 / np.pi), 0.5], atol=1e-5)
    assert outcome.tables["summary"].query("systematic == 's' and parameter == 'b'")[
        "shift"
    ].tolist() == pytest.approx([0.5] * 2)
    made = section(outcome.study, outcome.tables, outcome.records)
    assert " ".join(made.answers).count("lies on the lower bound of a") == 1
    assert "the mean is already off the truth: a by +0.80σ, b by +0.71σ" in made.answers[-1]
    shown = {table.name: table for table in made.tables}
    assert list(shown["shifts_in_sigma"].frame["systematic"][:2]) == ["none", "none"]
    assert len(shown["notes"].frame) == 1
    assert not any("inferred minus true" in table.caption.lower() for table in made.tables)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": "theory.py:spectrum", "covariance": [1]}, "either `model`, or else `probes`"),
        ({"covariance": [1] * 9}, "`covariance` is for a study with one `model`"),
        ({"probes": {"p": {"model": "theory.py:spectrum"}}}, "needs `covariance`, `sacc` or"),
        ({"probes": {"p": COUNTS | {"covariance": [1]}}}, "takes the place of `covariance`"),
        ({"probes": {"p": COUNTS | {"parameters": ["a", "slop"]}}}, "did you mean 'slope'"),
        (
            {"probes": {"p": COUNTS | {"model": "theory.py:broken"}}},
            r"broken raised .*no convergence",
        ),
        ({"probes": {"p": SPECTRUM | {"data": [1, 2]}}}, "probes.p: the data has 2 values, but"),
        ({"probes": {"p": SPECTRUM | {"scales": [1, 2]}}}, "must say which scale it is"),
        ({"probes": {"p": SPECTRUM | {"covariance": "a.fits"}}}, "under `sacc`"),
        (
            {"parameters": {"a": 1, "slope": 1}, "systematics": {"s": [1] * 9}},
            "unknown parameter 'n'",
        ),
        ({"parameters": {"a": {"bounds": [0, 1]}}}, "needs a fiducial value"),
        ({"systematics": {"s": [1] * 5}}, "5 values, but all probes together.* 9 data points"),
        ({"systematics": {"s": {"template": [1], "probe": "count"}}}, "did you mean 'counts'"),
        ({"systematics": {"s": {"parameter": "mnu"}}}, "unknown parameter 'mnu'"),
        ({"systematics": {}}, "needs `systematics`, or `data`"),
        ({"interest": ["nn"]}, "did you mean 'n'"),
        ({"derived": {"d": {"formula": "a", "label": r"\no"}}}, "label of d"),
        ({"derived": {"d": {"formula": "a", "label": r"a$\input{b}$c"}}}, "label of d"),
        ({"requirement": {}}, "needs parameters or pairs"),
        ({"cuts": {"c": {"scales": [0, 1]}}}, "no data point has a scale"),
        (
            {
                "probes": {
                    "p": SPECTRUM | {"scales": {"ell": [1] * 5}},
                    "q": COUNTS | {"scales": {"theta": [1] * 4}},
                },
                "requirement": {"parameters": "a"},
            },
            "one cut can't be in both ell and theta",
        ),
    ],
)
def test_faulty_studies(changes, message):
    with pytest.raises(InputError, match=message):
        load_study(STUDY | changes).jobs()


@pytest.mark.parametrize(
    ("label", "used"),
    [
        (r"\Omega_\mathrm{m}\,h^2", True),
        *((each, False) for each in (r"\input{a}", "a}{", "^^5c", "a%", "a&b", r"\mathbb{R}")),
    ],
)
def test_only_a_harmless_label_reaches_a_latex_table(label, used):
    table = Table(
        "t", "T", "", pd.DataFrame({"omega_m": [1.5], "b": ["omega_m"]}), symbols={"omega_m": label}
    )
    text = to_latex(table, to_cells(table), "t")
    assert (text.count(f"${label}$"), text.count(r"omega\_m")) == ((2, 0) if used else (0, 2))


def write_sacc(name, scale=1.0, covariance=True):
    """Two spectra with bandpower windows, and between them points in θ."""
    sacc = pytest.importorskip("sacc")
    file, z = sacc.Sacc(), np.linspace(0, 1, 5)
    for tracer in ("near", "far"):
        file.add_tracer("NZ", tracer, z, z)
    window = sacc.BandpowerWindow(np.arange(7.0), np.ones((7, 5)))
    values = scale * theory["spectrum"](1, -0.3)
    file.add_ell_cl("galaxy_shear_cl_ee", "near", "near", ELL, values, window=window)
    file.add_theta_xi(
        "galaxy_shear_xi_plus", "near", "far", np.array([5.0, 50]), np.array([7.0, 8])
    )
    file.add_ell_cl("galaxy_shear_cl_ee", "far", "far", ELL, values, window=window)
    matrix = 0.002 * 0.5 ** np.abs(np.subtract.outer(range(12), range(12)))
    if covariance:
        file.add_covariance(matrix)
    (file.save_fits if name.endswith("fits") else file.save_hdf5)(name, overwrite=True)
    return file.mean, matrix


@pytest.mark.parametrize("name", ["survey.fits", "survey.hdf5"])
def test_a_sacc_file_keeps_its_order(name):
    data, covariance = write_sacc(name)
    whole = read_sacc(SaccSettings(file=name))
    np.testing.assert_array_equal(whole.data, data)
    np.testing.assert_array_equal(whole.covariance, covariance)
    np.testing.assert_array_equal(whole.scales["ell"], [*ELL, np.nan, np.nan, *ELL])
    far = read_sacc(SaccSettings(file=name, tracers="far"))
    np.testing.assert_array_equal(far.covariance, covariance[7:, 7:])
    assert list(far.scales) == ["ell"]
    with pytest.raises(InputError, match="did you mean 'galaxy_shear_cl_ee'"):
        read_sacc(SaccSettings(file=name, data_types="galaxy_shear_cl_e"))
    Path(name).write_bytes(Path(name).read_bytes()[:3000])
    with pytest.raises(InputError, match=r"sacc cannot read it|holds no data point$"):
        read_sacc(SaccSettings(file=name))


@pytest.mark.parametrize(
    ("name", "kind", "size"), [("3x2pt.hdf5", "theta", 457), ("harmonic.fits", "ell", 9)]
)
def test_firecrowns_sacc_files(shared_data, name, kind, size):
    pytest.importorskip("sacc")
    found = read_sacc(SaccSettings(file=shared_data / f"sacc_{name}"))
    assert found.covariance.shape == (size, size) and list(found.scales) == [kind]
    assert (found.scales[kind] > 0).all()


def test_an_edited_sacc_file_is_fitted_again():
    study = {key: STUDY[key] for key in ("kind", "systematics", "samples", "resources")}
    study["parameters"] = {"a": 1, "n": -0.3, "feedback": {"fiducial": 0, "fixed": True}}
    study |= {
        "model": "theory.py:twice",
        "sacc": {"file": "s.fits", "data_types": "galaxy_shear_cl_ee"},
    }
    for scale in (1.0, 1.2):
        write_sacc("s.fits", scale)
        fit = run_study(study, "results").tables["estimates"].query("systematic == 'none'")
        np.testing.assert_allclose(fit["value"], [scale, -0.3], atol=1e-5)
    assert not load_study(study | {"data": "fiducial"}).observed
    write_sacc("s.fits", covariance=False)
    with pytest.raises(InputError, match=r"s\.fits: holds no covariance"):
        run_study(study)


BACKGROUND = """
import numpy as np
from cobaya.likelihoods import base_classes
from cobaya.theory import Theory

class Flat(Theory):
    params = {"omegam": None, "H0": None, "w": -1}
    def get_can_provide_params(self): return ["age"]
    def calculate(self, state, want_derived=True, **values):
        state["derived"] = {"age": 1 / values["H0"] / values["omegam"] ** 0.3}
    def get_Hubble(self, z, units="km/s/Mpc"):
        omegam, H0, w = (self.current_state["params"][key] for key in ("omegam", "H0", "w"))
        x = 1 + np.atleast_1d(z)
        rate = H0 * np.sqrt(omegam * x**3 + (1 - omegam) * x ** (3 + 3 * w))
        return rate if units == "km/s/Mpc" else rate / 299792.458
    def get_angular_diameter_distance(self, z):
        z = np.atleast_1d(z)
        return (1 / self.get_Hubble(z[:, None] * (1 + X) / 2, "1/Mpc")) @ W * z / 2 / (1 + z)

class Local(base_classes.H0):
    H0_mean, H0_std = 73.0, 1.0

class Skewed(Local):
    def logp(self, **values): return -abs(super().logp(**values)) ** 0.8

X, W = np.polynomial.legendre.leggauss(16)
"""
OMEGA_M = {"prior": {"min": 0.05, "max": 0.9}, "ref": 0.33, "latex": r"\Omega_\mathrm{m}"}


def cobaya_study(likelihood, params, rest=(), **changes):
    pytest.importorskip("cobaya")
    Path("background.py").write_text(BACKGROUND)
    file = {"theory": {"background.Flat": {"python_path": "."}}, "likelihood": likelihood}
    file |= {"params": params, "packages_path": "packages", "sampler": {"mcmc": None}} | dict(rest)
    Path("input.yaml").write_text(yaml.safe_dump(file, sort_keys=False))
    return {
        "kind": "dali",
        "cobaya": "input.yaml",
        "samples": [],
        "resources": {"cores": 1},
    } | changes


def describe(likelihood, params, rest=(), given=()):
    """In this process, which saves Cobaya's slow import."""
    cobaya_study(likelihood, {"omegam": OMEGA_M, "H0": {"prior": [50, 90]}} | params, rest)
    cobaya_model._load.cache_clear()
    return cobaya_model.describe("input.yaml", list(given), dict(given), alone=True)


@pytest.fixture
def installed(shared_data):
    """The files of DESI DR2 and Union3, where `cobaya-install` would put them."""
    bao, sn = (Path("packages/data", name) for name in ("bao_data/desi_bao_dr2", "sn_data/Union3"))
    for folder, pattern in ((bao, "desi_*"), (sn, "union3_*")):
        folder.mkdir(parents=True)
        (folder.parent / "version.dat").write_text("v99")
        for path in shared_data.glob(pattern):
            shutil.copyfile(path, folder / path.name)
    dataset = "data_file = Union3/union3_lcparam.txt\nmag_covmat_file = Union3/union3_covmat.txt"
    (sn / "full_long.dataset").write_text(dataset)


@pytest.mark.parametrize(
    ("likelihood", "own", "expected"),
    [
        pytest.param(
            "bao.desi_dr2",
            {
                "h_rd": {"prior": [50, 150], "drop": True},
                "rdrag": "lambda h_rd, H0: 100 * h_rd / H0",
            },
            "omegam = 0.2975 ± 0.0086, h_rd = 101.54 ± 0.73",
            id="desi",
            marks=pytest.mark.system,
        ),
        pytest.param("sn.union3", {}, "omegam = 0.356 ± 0.027", marks=pytest.mark.long),
    ],
)
def test_flat_lcdm_through_cobaya(installed, likelihood, own, expected):
    outcome = run_study(cobaya_study({likelihood: None}, {"omegam": OMEGA_M, "H0": 70} | own))
    with styled():
        made = section(outcome.study, outcome.tables, outcome.records)
        render_section(made)
    assert made.answers[0].startswith(f"The best fit of the data is {expected}")


@pytest.mark.long
def test_cobayas_own_posterior_has_the_same_maximum(installed):
    likelihood = {"bao.desi_dr2": None, "sn.union3": None, "background.Local": {"python_path": "."}}
    likelihood["gaussian"] = {
        "mean": [0.31, 147],
        "cov": [[4e-4, 0.01], [0.01, 1]],
        "input_params": ["omegam", "rdrag"],
    }
    params = {
        "omegam": OMEGA_M,
        "logH": {
            "prior": {"min": 3, "max": 5},
            "ref": {"dist": "norm", "loc": 4.2, "scale": 0.1},
            "drop": True,
        },
        "H0": {"value": "lambda logH: np.exp(logH)", "latex": "H_0"},
        "rdrag": {"prior": {"dist": "norm", "loc": 145, "scale": 2}, "ref": 148},
        "w": -1,
        "age": None,
        "three": {"derived": "lambda H0: 3"},
    }
    systematics = {"w": {"parameter": "w"}, "offset": {"probe": "sn.union3", "template": [1] * 22}}
    study = cobaya_study(likelihood, params, systematics=systematics, amplitudes=[0.1])
    tables = run_study(study, "results").tables
    fit = tables["estimates"].query("systematic == 'none'").set_index("parameter")
    assert list(fit.index) == ["omegam", "logH", "rdrag", "union3_offset", "H0", "age"]

    from cobaya.model import get_model

    model = get_model(yaml.safe_load(Path("input.yaml").read_text()))
    best = maximize(lambda t: model.logpost(t), np.array([0.3, 4.2, 146]), fit["sigma"][:3])
    derived = model.logposterior(best, as_dict=True)["derived"]
    known = fit.drop("union3_offset")
    expected = [*best, derived["H0"], derived["age"]]
    np.testing.assert_allclose((known["value"] - expected) / known["sigma"], 0, atol=2e-3)
    shifts = tables["summary"].set_index(["systematic", "parameter"])["shift"]
    np.testing.assert_allclose(shifts["offset"], [0, 0, 0, 0.1, 0, 0], atol=1e-4)
    assert abs(shifts["w", "omegam"]) > 1e-3

    assert not run_study(study, "results").computed
    mean = next(Path("packages").rglob("*_mean.txt"))
    mean.write_text(mean.read_text().replace("7.94", "7.54"))
    assert run_study(study, "results").tables["estimates"]["value"][0] != fit["value"]["omegam"]


@pytest.mark.parametrize(
    ("likelihood", "params", "rest", "message"),
    [
        ({"planck_2018_lowl.TT": None}, {}, {}, r"the likelihood planck_2018_lowl\.TT can't be"),
        ({"mine": "lambda H0: -H0**2"}, {}, {}, "the likelihood mine can't be used"),
        ({"background.Skewed": {"python_path": "."}}, {}, {}, "Skewed is not Gaussian in its"),
        (
            {
                "gaussian_mixture": {
                    "means": [[1], [2]],
                    "covs": [[[1]], [[1]]],
                    "input_params": ["H0"],
                }
            },
            {},
            {},
            "several modes",
        ),
        (
            {"H0.riess2020": None},
            {"w": {"prior": {"dist": "cauchy"}, "ref": -1}},
            {},
            "w is cauchy",
        ),
        ({"H0.riess2020": None}, {}, {"prior": {"edge": "lambda H0: 0"}}, "external prior edge"),
        ({"bao.desi_dr2": None}, {"rdrag": 147}, {}, "cobaya-install"),
    ],
)
def test_what_cobaya_cannot_give_is_refused_by_name(likelihood, params, rest, message):
    with pytest.raises(InputError, match=message):
        describe(likelihood, params, rest)


@pytest.mark.parametrize(
    "name", ["pantheonplus", "pantheonplusshoes", "desy5", "desdovekie", "pantheon"]
)
def test_each_form_of_cobayas_supernovae(name):
    """``describe`` compares each with Cobaya's own value. The files are made up."""
    folder, z = Path("packages/data/sn_data"), np.linspace(0.005 if "plus" in name else 0.02, 1, 9)
    folder.mkdir(parents=True)
    (folder / "version.dat").write_text("v99")
    columns = dict.fromkeys(["zhd", "zhel", "zcmb"], z) | {
        "is_calibrator": 1.0 * (z < 0.01),
        "ceph_dist": 31.5 + 0 * z,
    }
    columns |= dict.fromkeys(["m_b_corr", "mu", "mb"], 5 * np.log10(z * (1 + z / 2)) + 24)
    small = "muerr_final idsurvey muerr muerr_vpec muerr_sys probia_beams dz dmb dx1 dcolor"
    table = pd.DataFrame({"set": 1} | columns | dict.fromkeys(small.split(), 0.1))
    text = table.to_csv(sep="," if name.startswith("des") else " ", index=False)
    (folder / "table.txt").write_text("#" + text)
    covariance = 0.02 * 0.4 ** np.abs(np.subtract.outer(range(9), range(9)))
    np.savetxt(folder / "cov.txt", np.append(9, covariance))
    np.savez(folder / "cov.npz", [9], np.linalg.inv(covariance)[np.triu_indices(9)])
    matrix = "cov.npz" if name == "desdovekie" else "cov.txt"
    dataset = f"data_file = table.txt\nhas_mag_covmat = T\nmag_covmat_file = {matrix}"
    (folder / "own.dataset").write_text(dataset)
    likelihood = {f"sn.{name}": {"dataset_file": "own.dataset"}}
    if shoes := name.endswith("shoes"):
        likelihood[f"sn.{name}"]["use_abs_mag"] = True
        likelihood["H0.riess2020Mb"] = None
    found = describe(likelihood, {"Mb": {"prior": [-20, -18]}} if shoes else {})
    assert list(found.parameters) == ["omegam", "H0", "Mb" if shoes else f"{name}_offset"]
    assert len(found.data[f"sn.{name}"]) == (8 if name == "pantheonplus" else 9)


def test_a_parameter_that_only_the_study_names_is_given_to_cobaya():
    likelihood = {
        "gaussian": {"mean": [-0.9], "cov": [[1]], "input_params": ["w"]},
        "H0.riess2020": None,
    }
    found = describe(likelihood, {}, given={"w": -0.8})
    assert found.parameters["w"] == {"fiducial": -0.8} and found.freed == ["w"]
    values = cobaya_model.predict(
        file="input.yaml", freed=["w"], derived=[], omegam=0.3, H0=60, w=-0.7
    )
    np.testing.assert_allclose(values, [-0.7, 60])
