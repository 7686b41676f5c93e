import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from fieldshift.campaign.config import load_study
from fieldshift.campaign.local import run_study
from fieldshift.errors import InputError
from fieldshift.inference import PowerSpectrum, lattice_fisher, omission_shifts
from fieldshift.inference.safe_cutoff import safe_cutoffs
from fieldshift.lattice import Lattice
from fieldshift.operators import build_operators
from fieldshift.studies.operators.report import section
from fieldshift.studies.papers import table1_report
from fieldshift.studies.papers.table1_report import PUBLISHED

DEFAULTS = yaml.safe_load((Path(__file__).parents[2] / "config.yaml").read_text())["studies"]
REFERENCE = json.loads(Path(__file__).with_name("field_values.json").read_text())
SMALL = {
    "kind": "operators",
    "box": 300,
    "cutoff": 0.15,
    "kept": ["g2", "f2"],
    "missing": ["delta2"],
    "realizations": 5,
    "points": 2000,
}
FOURTH = {"define": {"a": "delta**4", "b": "g2**2"}, "kept": ["a"], "missing": ["b"]}
CUBIC = {"kept": ["k3"], "missing": ["delta3"]}


def tables(**changes):
    outcome = run_study(SMALL | changes)
    assert sorted(outcome.tables) == sorted(outcome.study.table_names())
    return outcome.tables


def table1(shifts):
    return shifts.pivot(index="missing", columns="operator").loc[PUBLISHED.index]


def test_quadrature_gives_the_published_table_and_each_step_to_the_complete_one():
    outcome = run_study(DEFAULTS["field_table1"] | {"methods": "quadrature"})
    assert (table1(outcome.tables["shifts"])["shift"] - PUBLISHED).abs().max(axis=None) < 0.01
    assert sorted(outcome.tables) == sorted(outcome.study.table_names())
    steps = outcome.tables["steps"].set_index("step")["shift"]
    for step, key in {
        "standard operators": "standard_operators_data_term_only_delta3_subtracted",
        "Jacobian term": "standard_operators_both_terms_all_subtracted",
    }.items():
        np.testing.assert_allclose(steps[step], np.ravel(REFERENCE["shifts"][key]), atol=0.03)
    data = np.array(REFERENCE["third_order_all_subtracted"]["data_term"])
    expected = np.linalg.solve(data[:5, :5], data[:5, 5:]).T.ravel()
    np.testing.assert_allclose(steps["all subtracted"], expected, atol=0.03)

    shown = table1_report.section(outcome.study, outcome.tables, outcome.records)
    assert re.search(r"from -1.3.* \+3.3.* standard.* \+7.4.* subtracted.* \+8.7", shown.answers[1])
    assert shown.tables[0].frame.shape == (4, 5)
    assert shown.tables[0].caption.count("is redefined as") == 2


def test_beside_published_may_be_false():
    outcome = run_study(SMALL | {"beside_published": False, "cutoff": 0.2, "jacobian": False})
    parts = outcome.study, outcome.tables, outcome.records
    assert "steps" not in outcome.tables
    assert table1_report.section(*parts).answers == section(*parts).answers


@pytest.mark.long
def test_the_lattice_gives_the_published_table():
    shifts = run_study(DEFAULTS["field_table1"] | {"methods": "lattice"}).tables["shifts"]
    assert (table1(shifts)["shift"] - PUBLISHED).abs().max(axis=None) < 0.02
    assert shifts.error.max() < 0.01


def test_tables_have_the_fixed_columns_and_match_the_python_route():
    result = tables(growth=0.5, b1=2, seed=4)
    assert (
        ",".join(result["fisher"]) == "method,cutoff,row,column,data_term,jacobian_term,total,error"
    )
    assert ",".join(result["shifts"]) == (
        "method,cutoff,missing,operator,shift,error,sigma,shift_over_sigma,epsilon,"
        "sigma_error,shift_over_sigma_error"
    )
    operators, power = build_operators(["g2", "f2", "delta2"]), PowerSpectrum.default().grown(0.5)
    fisher = lattice_fisher(
        operators, power, Lattice(box=300, cutoff=0.15), realizations=5, seed=4, b1=2
    )
    direct = omission_shifts(fisher, kept=["g2", "f2"], missing=["delta2"])
    pd.testing.assert_frame_equal(result["shifts"].iloc[:2, 2:], direct, rtol=1e-5)
    assert len(result["comparison"]) == 9


def test_sigma_scales_with_amplitude_bias_and_volume_and_shifts_do_not():
    plain = tables(**CUBIC, methods="quadrature")["shifts"]
    changed = tables(**CUBIC, methods="quadrature", growth=0.5, b1=3, box=None, volume=4 * 300**3)
    np.testing.assert_allclose(changed["shifts"]["shift"], plain["shift"], rtol=1e-5)
    np.testing.assert_allclose(changed["shifts"].sigma, plain.sigma * 4 * 3 / 2, rtol=1e-5)
    np.testing.assert_allclose(changed["shifts"].epsilon, plain.epsilon / 4)


def test_the_data_term_alone_has_no_sigma():
    result = tables(jacobian=False)
    assert result["fisher"].jacobian_term.isna().all()
    assert result["fisher"].total.equals(result["fisher"].data_term)
    assert result["shifts"][["sigma", "shift_over_sigma"]].isna().all(axis=None)


@pytest.mark.parametrize(
    ("changes", "methods"),
    [
        ({}, ["lattice", "quadrature"]),
        ({"noise": 1000}, ["quadrature"]),
        (FOURTH, ["quadrature"]),
        (FOURTH | {"subtract": "none"}, ["lattice"]),
    ],
)
def test_each_method_that_supports_a_study_runs(changes, methods):
    assert list(tables(**changes)["shifts"].method.unique()) == methods


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"kept": ["f2", "gg2"]}, "kept: unknown operator 'gg2'.*'g2'"),
        ({"missing": ["delta3"]}, "one order at a time"),
        ({"missing": ["g2"]}, "both kept and missing"),
        ({"kept": ["g2", "g2"]}, "listed twice"),
        ({"kept": ["f2", "x", "g2"], "define": {"x": "3 * g2"}}, "x, g2 are linearly dependent"),
        ({"define": {"unused": "delta +"}}, "definition of 'unused'"),
        ({"coefficients": {"delta3": 1}}, "coefficients: .*'delta3'"),
        ({"subtract": ["delta3"]}, "subtract: .*'delta3'"),
        ({"subtract": False}, "subtract: .*`none`"),
        ({"noise": 1, "methods": ["lattice", "quadrature"]}, "no shot noise"),
        (CUBIC | {"noise": 1, "subtract": "none"}, "needs `subtract: all`"),
        (FOURTH | {"subtract": ["a"]}, "above third order"),
        (
            {"missing": "z", "define": {"z": "d[i](s[i] * delta) - s[i] * d[i](delta) + delta2"}},
            "'z' is zero for every field",
        ),
        ({"box": 60}, "too few modes"),
        ({"box": 1e5}, "covers k = 0.0001 to 3"),
        ({"box": 5e4, "cutoff": 2}, "above the limit"),
        ({"volume": 1e9}, "either `box`"),
        ({"redshift": 1}, "needs `cosmology`"),
    ],
)
def test_bad_studies_are_refused_before_any_job(changes, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load_study(SMALL | changes, tmp_path).jobs()


def test_safe_cutoff_of_a_power_law():
    cutoffs = np.array([0.05, 0.1, 0.2])
    rows = [
        pd.DataFrame({"cutoff": cutoffs, "missing": name, "operator": operator}).assign(
            shift_over_sigma=size * (cutoffs / 0.1) ** 3, epsilon=cutoffs**2, sigma=1, error=0.01
        )
        for name in "abc"
        for operator, size in (("small", 0.1), ("large", -1))
    ]
    coefficients = {"a": -0.25, "b": 100, "c": 0.01}
    safe = safe_cutoffs(
        pd.concat(rows, ignore_index=True), coefficients=coefficients, threshold=0.5
    )
    assert safe.cutoff[0] == pytest.approx(0.1 * 2 ** (1 / 3))
    assert safe.epsilon[0] == pytest.approx(safe.cutoff[0] ** 2)
    assert safe.operator[0] == "large"
    assert safe.cutoff[1:].isna().all()
    assert [note.split()[0] for note in safe.note[1:]] == ["above", "below"]


def test_the_shift_at_the_safe_cutoff_is_the_threshold():
    survey = CUBIC | {"box": 2000, "noise": 3000, "coefficients": {"delta3": 0.4}, "points": 10_000}
    cutoffs = [0.03, 0.04, 0.06, 0.08, 0.1, 0.15, 0.2]
    (safe,) = tables(**survey, cutoff=cutoffs)["safe_cutoff"].itertuples()
    around = [safe.cutoff - 3 * safe.error, safe.cutoff + 3 * safe.error]
    below, above = 0.4 * tables(**survey, cutoff=around)["shifts"].shift_over_sigma.abs()
    assert below < 0.5 < above
    assert safe.error < 0.03 * safe.cutoff


def test_camb_gives_the_bundled_spectrum_and_its_growth(tmp_path, monkeypatch):
    pytest.importorskip("camb")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    cosmology = {"H0": 70, "ombh2": 0.02254, "omch2": 0.12446, "mnu": 0, "ns": 0.967, "As": 2.1e-9}
    study = load_study(SMALL | {"cosmology": cosmology, "redshift": 1}, tmp_path)
    k = np.geomspace(0.01, 0.3, 20)
    growth = 0.6118  # D(z = 1) for Ωm = 0.3, from its integral
    np.testing.assert_allclose(study.spectrum(k), PowerSpectrum.default()(k) * growth**2, rtol=4e-3)
    with pytest.raises(InputError, match="hubble"):
        load_study(SMALL | {"cosmology": cosmology | {"hubble": 1}}, tmp_path).jobs()


@pytest.mark.parametrize(
    ("name", "sigma8"),
    [("class_explanatory00_pk.dat", 0.825), ("camb_planck_matterpower_z0.dat", 0.816)],
)
def test_sigma8_of_public_spectra(shared_data, name, sigma8):
    study = load_study(SMALL | {"power": name}, shared_data)
    assert study.spectrum.sigma8 == pytest.approx(sigma8, abs=1e-3)


@pytest.mark.parametrize(
    ("changes", "answer"),
    [
        ({"cutoff": [0.08, 0.15], "threshold": 5}, "first shifts a kept coefficient by 5σ at Λ"),
        ({"threshold": 0.01}, "above the threshold of 0.01σ"),
        ({"threshold": 1000, "realizations": 1}, "below the threshold of 1000σ"),
        ({"jacobian": False}, "there is no σ"),
    ],
)
def test_the_report_leads_with_the_answer(changes, answer):
    outcome = run_study(SMALL | changes)
    shown = section(outcome.study, outcome.tables, outcome.records)
    assert answer in shown.answers[0]
    texts = [text for each in shown.tables + shown.plots for text in (each.title, each.caption)]
    assert "safe" not in " ".join(shown.answers + texts).lower()
    assert "`kind: survey`" in shown.answers[1]
