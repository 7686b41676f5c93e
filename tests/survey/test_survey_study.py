"""Studies of kind ``survey``: the reference values, the tables, the verdicts and bad input."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from survey.surveys import make_likelihood

from fieldshift.campaign.config import load_study
from fieldshift.campaign.local import run_study
from fieldshift.errors import InputError
from fieldshift.likelihood import Analysis, Response, simulation_box, tune
from fieldshift.likelihood.forecast import Forecaster
from fieldshift.likelihood.goal import Goal
from fieldshift.likelihood.measurement import Measurement
from fieldshift.likelihood.posterior import DivergedError
from fieldshift.report.build import render_section
from fieldshift.studies.survey import verdicts
from fieldshift.studies.survey.report import section

HERE = Path(__file__).parent
REFERENCE = json.loads((HERE / "survey_values.json").read_text())
SMALL = {
    "kind": "survey",
    "volume": 8e10,
    "growth": 0.66,
    "b1": 2,
    "noise": 2500,
    "cutoff": 0.1,
    "cutoff_ratio": 1,
    "simulation_box": 320,
    "accuracy": 0.3,
    "kept": ["delta2", "g2"],
    "missing": ["delta3"],
}


@pytest.mark.long
@pytest.mark.parametrize("case", REFERENCE["cases"], ids=["0.1", "0.2", "redshift space"])
def test_the_reference_values(case):
    settings = {key: case[key] for key in case.keys() & {"cutoff", "simulation_box", "growth_rate"}}
    block = REFERENCE["common"] | settings | {"kind": "survey", "missing": list(case["shifts"])}
    del block["power"]
    tables = run_study(block).tables
    errors = tables["errors"].set_index("parameter")
    shifts = tables["shifts"].query("parameter == 'alpha'").set_index("missing")
    print(errors[["sigma", "error"]], shifts[["shift", "error"]], sep="\n")
    assert errors.sigma["alpha"] == pytest.approx(case["sigma"][0], rel=0.07)
    if "sigma_f_alpha" in case:
        assert errors.sigma["f_alpha"] == pytest.approx(case["sigma_f_alpha"][0], rel=0.07)
    for name, (value, error) in case["shifts"].items():
        assert abs(shifts["shift"][name] - value) < 3 * np.hypot(error, shifts.error[name])


@pytest.fixture(scope="module")
def outcome():
    return run_study(
        SMALL
        | {
            "define": {"twin": "2 * delta2 - g2"},
            "missing": ["poisson_noise", "twin", "delta3"],
            "coefficients": {"twin": 0.25, "delta3": -2, "delta2": 0.3},
            "priors": {"noise": 0},
        }
    )


def test_the_tables_are_those_promised(outcome):
    assert list(outcome.tables) == outcome.study.table_names()
    errors, shifts = outcome.tables["errors"], outcome.tables["shifts"]
    assert list(errors.parameter) == ["alpha", "b1", "delta2", "g2"]
    assert list(shifts.missing.unique()) == ["poisson_noise", "twin", "delta3", "all"]
    assert (errors.sigma / errors.sigma_tree).between(0.5, 1.3).all()
    by_operator = shifts.pivot(index="missing", columns="parameter", values="shift")
    assert np.allclose(by_operator.drop("all").sum(), by_operator.loc["all"])


def test_a_missing_sum_of_kept_operators_moves_those_alone(outcome):
    shifts = outcome.tables["shifts"].query("missing == 'twin'")
    # Missing operators have particles of their own, so the two sides cancel only in the mean.
    assert (shifts.error < 0.03).all()
    assert (abs(shifts["shift"] - [0, 0, 0.5, -0.25]) < 3 * shifts.error).all()


def test_a_large_shift_is_in_the_table_but_in_no_verdict(outcome):
    tables = outcome.tables
    large = tables["shifts"].query("missing == 'delta3' and parameter == 'alpha'").iloc[0]
    assert large["shift"] < -verdicts.LINEAR
    notes = tables["safe_cutoff"].query("parameter == 'alpha'").set_index("missing").note
    assert notes["delta3"].startswith("no verdict")
    assert notes["twin"].startswith("safe up to 0.1")
    described, files = render_section(section(outcome.study, tables, outcome.records))
    assert any("too large for a linear answer" in answer for answer in described["answers"])
    assert any(name.endswith("survey.pdf") for name in map(str, files))


@pytest.mark.parametrize(("step", "converged"), [(2.2, True), (8.0, False)])
def test_chains_that_diverge_get_shorter_steps_or_are_reported(step, converged):
    likelihood = make_likelihood(box=250, growth=0.05, noise=14, kept=[])
    sampler = replace(tune(likelihood), step=step)
    with pytest.raises(DivergedError):
        Response(likelihood, sampler)(3, np.eye(3))
    forecaster = Forecaster(
        likelihood, Analysis(likelihood.parameters, 8e9, priors={"alpha": 0, "noise": 0}), sampler
    )
    forecast = forecaster.finish(forecaster.pilot(), Goal(0.5))
    assert forecast.converged == converged
    assert np.isfinite(forecast.sigma).all() == converged


def test_chains_that_drift_are_made_longer():
    likelihood = make_likelihood(box=250, kept=[])
    sampler = replace(tune(likelihood), burn_in=6, steps=6)
    forecaster = Forecaster(likelihood, Analysis(likelihood.parameters, 8e9), sampler)
    pilot = forecaster.pilot()
    drifting = replace(
        pilot, one_row=pilot.one_row.mean(axis=(0, 1)) * np.c_[[10, 1]] + 0 * pilot.one_row
    )
    assert not forecaster.finish(drifting, Goal(0.5), retries=0).converged
    forecast = forecaster.finish(drifting, Goal(0.5))
    assert forecast.converged
    assert forecast.sampler.burn_in > 6


@pytest.mark.parametrize(("transient", "drifts"), [(0, False), (0.4, True)])
def test_a_transient_is_noticed(transient, drifts):
    rng, analysis = np.random.default_rng(1), Analysis(["alpha", "b1"], 1)
    all_rows = np.eye(2) + rng.normal(0, 0.01, (4, 2, 2, 2))
    one_row = rng.normal([[1 + transient, 0], [1, 0]], 0.2, (24, 2, 2))
    measured = Measurement(np.eye(2)[0], all_rows, one_row)
    assert Goal().is_drifting(measured, analysis) == drifts


def test_the_mocks_asked_for_are_those_that_the_accuracy_needs():
    rng, analysis = np.random.default_rng(1), Analysis(["alpha"], 1)
    measured = Measurement(np.ones(1), np.ones((4, 2, 1, 1)), rng.normal(1, 0.5, (400, 2, 1)))
    # σ goes as R to the power −1/2, and the mean of two halves scatters by 0.5/√2.
    expected = (0.5 / 2**0.5 / 2 / 0.004) ** 2
    assert Goal(0.004).mocks_needed(measured, analysis)[1] == pytest.approx(expected, rel=0.2)


def verdict(significances, notes=("", "", "")):
    rows = {"cutoff": [0.1, 0.2, 0.4], "shift": significances, "shift_over_sigma": significances}
    same = {"missing": "delta3", "parameter": "alpha", "error": 0.01, "sigma": 1}
    return verdicts.safe_cutoffs(pd.DataFrame(rows | same | {"note": notes}), 0.5).iloc[0]


@pytest.mark.parametrize("sign", [1, -1])
def test_the_safe_cutoff_is_where_a_power_law_crosses(sign):
    row = verdict(sign * np.array([0.25, 1, 4]))
    assert row.cutoff == pytest.approx(0.1 * 2**0.5)
    assert 0 < row.error < 0.01


@pytest.mark.parametrize(
    ("significances", "notes", "expected"),
    [
        ([0.1, 0.2, 0.3], ["", "", ""], "safe up to 0.4, the highest"),
        ([0.1, 0.495, 0.3], ["", "", ""], "safe up to 0.4, the highest cutoff tried, though"),
        ([0.6, 0.2, 0.3], ["", "", ""], "unsafe already at 0.1"),
        ([0.1, 0.9, 3], [verdicts.LARGE_SIGMA, "", ""], "unsafe already at 0.2"),
        ([0.1, 0.9, 3], [verdicts.LARGE_SIGMA] * 3, "no verdict at 0.4"),
        ([0.1, 0.2, 3], ["", "", verdicts.UNCONVERGED], "safe up to 0.2; no verdict at 0.4"),
        ([2, 0.2, 0.3], [verdicts.LARGE_SHIFT, "", ""], "no verdict at 0.1"),
        ([np.nan, 0.2, 0.3], ["", "", ""], "no verdict at 0.1"),
    ],
)
def test_no_verdict_rests_on_a_doubtful_number(significances, notes, expected):
    row = verdict(significances, notes)
    assert row.note.startswith(expected)
    assert np.isnan(row.cutoff)


@pytest.mark.parametrize("ratio", [1, 1.2, 1.5])
def test_the_chosen_box_has_the_modes_of_its_volume(ratio):
    likelihood = make_likelihood(box=simulation_box(0.1, 0.1 * ratio), ratio=ratio, kept=[])
    for lattice in likelihood.linear, likelihood.data:
        continuum = lattice.volume * lattice.cutoff**3 / (6 * np.pi**2)
        assert lattice.mode_count == pytest.approx(continuum, rel=0.006)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"noise": 0}, "needs `noise` above 0"),
        ({"noise": "0e0"}, "needs `noise` above 0"),
        ({"priors": {"delta3": 1}}, "priors: unknown fitted parameter 'delta3'"),
        ({"priors": {"f": 1}}, "priors: unknown fitted parameter 'f'"),
        ({"priors": {"b1": -1}}, "priors.b1"),
        ({"kept": [], "priors": {"alpha": 0, "b1": 0, "noise": 0}}, "every parameter is fixed"),
        ({"missing": ["g2"]}, "'g2' is both kept and missing"),
        ({"kept": ["delta2", "g2", "k2"], "define": {"k2": "K[i,j]**2"}}, "linearly dependent"),
        ({"kept": ["delta"]}, "linearly dependent"),
        ({"kept": ["f2"], "missing": ["g2"], "model": "eulerian"}, "linearly dependent"),
        ({"kept": ["poisson_noise"]}, "can only be missing"),
        ({"kept": ["x"], "define": {"x": "noise * delta"}}, "can only be missing"),
        ({"kept": ["x"], "define": {"x": "2 * noise"}}, "linearly dependent"),
        ({"kept": ["k2_noise"], "coefficients": {"k2_noise": -200}}, "noise turns negative"),
        ({"kept": ["x"], "define": {"x": "n[i] * d[i](delta)"}}, "changes sign with n"),
        ({"growth_rate": True}, "needs `cosmology`"),
        ({"growth_rate": -1}, "from 0 to 2"),
        ({"kept": ["b1"]}, "'b1' is no operator"),
        ({"missing": ["all"], "define": {"all": "delta3"}}, "'all' has its own meaning"),
        ({"coefficients": {"delta_3": 1}}, "did you mean 'delta3'"),
        ({"model": "eulerian", "growth_rate": 0.8}, "needs the Lagrangian"),
        ({"cutoff_ratio": 0.9}, "cutoff_ratio"),
        ({"simulation_box": 100}, "simulation_box: too few modes"),
    ],
)
def test_bad_input_is_refused_before_any_job(change, message):
    with pytest.raises(InputError, match=message):
        load_study(SMALL | change).jobs()


def test_noise_is_required():
    with pytest.raises(InputError, match="needs `noise` above 0"):
        load_study({key: value for key, value in SMALL.items() if key != "noise"})


def test_any_number_of_ranks_gives_the_same(mpirun):
    assert json.loads(mpirun(2, HERE / "on_ranks.py")) < 0.01
