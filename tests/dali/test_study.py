"""Studies of kind dali: their tables, their cache, and what reruns."""

from pathlib import Path

import getdist
import numpy as np
import pytest
import yaml

from fieldshift.campaign.config import load_study
from fieldshift.campaign.local import run_study
from fieldshift.errors import InputError
from fieldshift.report.build import render_section
from fieldshift.studies.dali.report import section

MODEL = """
import os, time
import numpy as np
from helper import POWER

X = np.loadtxt("x.txt")

def predict(theta, scale=1, pause=0):
    time.sleep(pause) if pause else None
    with open(f"calls-{os.getpid()}", "a") as log:
        log.write(".")
    return scale * theta[0] * X ** (POWER * theta[1])

def feedback(amplitude):
    return amplitude**2 * X
"""
TILT = [0.03, 0.01, 0, -0.02]
STUDY = {
    "kind": "dali",
    "model": "model.py:predict",
    "parameters": {"a": 1, "n": {"fiducial": 0.5, "bounds": [0, 2]}},
    "covariance": [1e-3] * 4,
    "systematics": {"tilt": TILT},
    "samples": [],
    "check_calls": 500,
    "resources": {"cores": 1},
}

FREE = {"check_calls": None}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.py").write_text(MODEL)
    Path("helper.py").write_text("POWER = 1")
    Path("x.txt").write_text("0.5 1 2 3")


def calls():
    return sum(path.stat().st_size for path in Path().glob("calls-*"))


def run(**changes):
    """The outcome, and the model calls that it really made for derivatives."""
    before = calls()
    outcome = run_study(STUDY | changes, "results")
    return outcome, calls() - before - outcome.tables["calls"]["checking_calls"].sum()


def test_tables_and_samples():
    systematics = {
        **STUDY["systematics"],
        "baryons": {"function": "model.py:feedback", "amplitudes": [0.1, 0.2]},
        "data": {"contaminated": (np.sqrt([0.5, 1, 2, 3]) + np.array(TILT)).tolist()},
        "$both_%": {"sum": {"tilt": 2, "data": -1}},
    }
    outcome, _ = run(
        systematics=systematics,
        derived={"amplitude": "a * 2^n"},
        cuts={"small": {"drop": 0}},
        requirement={"parameters": "amplitude"},
        pairs=[["a", "n"]],
        samples=[1],
        check_calls=None,
        simulations=100,
    )
    tables = outcome.tables
    assert " ".join(tables["summary"]) == (
        "systematic amplitude estimator parameter shift error sigma shift_over_sigma method "
        "note cut"
    )
    assert " ".join(tables["shifts"]).startswith(
        "systematic amplitude estimator method parameter shift reliable"
    )
    shifts = tables["summary"].groupby(["cut", "systematic"])["shift"]
    for cut in ("all", "small"):
        for name in ("data", "$both_%"):
            expected = shifts.get_group((cut, "tilt"))
            np.testing.assert_allclose(shifts.get_group((cut, name)), expected, rtol=1e-5)
    assert len(shifts.get_group(("all", "baryons"))) == 6
    assert set(tables["requirements"]["parameter"]) == {"amplitude"}
    assert list(tables["calls"]["data_points"]) == [4, 3]

    with_it, without = (
        getdist.loadMCSamples(f"results/samples/{root}", no_cache=True)
        for root in ("tilt_1", "unbiased")
    )
    assert with_it.getParamNames().list() == ["a", "n", "amplitude"]
    assert with_it.ranges.getUpper("n") == 2
    sigma = tables["parameters"]["sigma"][:3]
    np.testing.assert_allclose(np.sqrt(without.getVars()), sigma, rtol=0.05)
    moved = with_it.getMeans() - without.getMeans() - shifts.get_group(("all", "tilt")).to_numpy()
    assert (np.abs(moved) < 0.05 * sigma).all()

    made = section(outcome.study, tables, outcome.records)
    assert "To keep the shift in amplitude under 0.3σ" in made.answers[0]
    render_section(made)


def test_no_number_is_reported_as_such():
    outcome, _ = run(check_calls=0, estimators=["map", "mean"], samples=None)
    summary = outcome.tables["summary"]
    assert summary["shift"].isna().all() and summary["note"].str.contains("check_calls").all()
    assert not outcome.tables["shifts"]["reliable"].any()
    made = section(outcome.study, outcome.tables, outcome.records)
    assert all("no shift" in answer for answer in made.answers)
    assert Path("results/samples/tilt_1_dali.txt").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": "model.py"}, "model.py:predict"),
        ({"model": "absent.py:predict"}, "there is no .*absent.py"),
        ({"model": "model.py:forecast"}, "has no function 'forecast'"),
        ({"options": {"tilt": 1}}, "raised TypeError .* at a = 1, n = 0.5"),
        ({"covariance": [1] * 3}, "'tilt' has 4 values, but the covariance is for 3"),
        ({"covariance": [1] * 3, "systematics": {"s": "x.txt"}}, "x.txt has 4 values"),
        ({"covariance": [1] * 3, "systematics": {"s": [1] * 3}}, "returned 4 values"),
        ({"covariance": "absent.txt"}, "absent.txt"),
        ({"systematics": {"s": {"sum": ["s"]}}}, "contains itself"),
        ({"systematics": {"s": {"sum": ["t"]}}}, "unknown systematic 't'"),
        ({"systematics": {"s": {"column": 1}}}, "exactly one of"),
        ({"parameters": {"a": {"fiducial": 1, "prior": 1}}}, "unknown key 'prior'"),
        ({"requirement": {"parameters": ["nn"]}}, "did you mean 'n'"),
        ({"cuts": {"one": {"keep": [0]}}}, "with the cut 'one', a combination of a, n"),
        ({"paper": {}}, "paper's own benchmark"),
    ],
)
def test_faulty_studies(changes, message):
    with pytest.raises(InputError, match=message):
        run(**changes)


def test_the_bao_example_takes_desi_files(shared_data, monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[2] / "examples" / "bao")
    text = Path("config.yaml").read_text(encoding="utf-8")
    for ours, theirs in (("survey", "mean"), ("covariance", "cov")):
        path = shared_data / f"desi_gaussian_bao_ALL_GCcomb_{theirs}.txt"
        text = text.replace(f"{ours}.txt", f'"{path}"')
    lighter = {"estimators": ["map"], "cuts": {}, "requirement": None, "samples": []}
    summary = run_study(yaml.safe_load(text)["studies"]["bao"] | lighter).tables["summary"]
    omega_m = summary.loc[summary["parameter"] == "omega_m", "shift"]
    np.testing.assert_allclose(omega_m, [-0.0142, -0.0670, -0.0474], atol=1e-4)


def test_a_cut_named_by_a_number_is_a_posterior_of_its_own():
    outcome = run_study(STUDY | {"cuts": {"500": {"drop": 0}}, "samples": [1]} | FREE, "results")
    sigma = outcome.tables["parameters"].groupby("cut")["sigma"]
    for root, cut in (("unbiased", "all"), ("unbiased_500x", "500"), ("tilt_1", "all")):
        samples = getdist.loadMCSamples(f"results/samples/{root}", no_cache=True)
        assert samples.weights.sum() == 20_000
        np.testing.assert_allclose(np.sqrt(samples.getVars()), sigma.get_group(cut), rtol=0.05)


def test_a_posterior_with_no_end_gives_its_best_fit_and_a_note():
    Path("flat.py").write_text("from numpy import tanh\ndef f(theta): return tanh(theta)")
    flat = {"model": "flat.py:f", "parameters": {"a": 0}, "covariance": [0.25], "samples": None}
    outcome = run_study(STUDY | FREE | flat | {"systematics": {"s": [0.1]}}, "results")
    (row,) = outcome.tables["summary"].itertuples()
    assert row.shift == pytest.approx(np.arctanh(0.1), abs=1e-6)
    assert "no samples" in row.note and "no end" in row.note
    assert not list(Path("results").glob("samples/*"))


def test_the_plan_for_a_slow_model_counts_only_what_is_asked_for():
    slow = STUDY | FREE | {"samples": None, "resources": {"seconds_per_call": 1}}
    counts = [
        sum(job.seconds for job in load_study(slow | {"estimators": [name]}).jobs())
        for name in ("map", "mean")
    ]
    assert counts[0] < 150 and counts[1] > 10_000


def test_a_model_is_timed_for_the_plan_but_its_work_is_divided_as_before():
    quick, slow = (load_study(STUDY | {"options": {"pause": t}}).jobs() for t in (0, 0.2))
    assert [job.label for job in slow] == [job.label for job in quick]
    calls = int(slow[0].detail.split()[1].replace(",", ""))
    assert slow[0].is_timed and slow[0].seconds > 0.2 * calls
