"""The default study against the paper's printed tables, and against an exact solution."""

import numpy as np
import pytest
from dali.cases import TEMPLATES
from scipy.optimize import fsolve

from fieldshift.campaign.bundled import DEFAULT_CONFIG
from fieldshift.campaign.local import run_study
from fieldshift.campaign.yamlfile import read_yaml
from fieldshift.dali.benchmark import predict
from fieldshift.report.build import render_section
from fieldshift.studies.papers.dali_report import section

FIDUCIAL = np.array([0.15, 0.05])
PRECISION = np.linalg.inv([[0.01, 0.0024], [0.0024, 0.0064]])


@pytest.fixture(scope="module")
def outcome():
    block = read_yaml(DEFAULT_CONFIG)["studies"]["dali_benchmark"]
    del block["full"]
    return run_study(block | {"mcmc": block["mcmc"] | {"steps": 1500}, "paper": {"grid": 461}})


def exact(template, amplitude):
    """Two data points and two parameters: the maximum fits the data. The mean is a plain sum."""
    data = predict(FIDUCIAL) + amplitude * np.array(template)
    peak = fsolve(lambda theta: predict(theta) - data, FIDUCIAL, xtol=1e-12)
    points = np.stack(np.meshgrid(np.linspace(-0.4, 1.1, 120), np.linspace(-1.3, 0.2, 400)), -1)
    residuals = predict(points) - data
    weights = np.exp(-(residuals @ PRECISION * residuals).sum(axis=-1) / 2)
    return {"map": peak, "mean": np.tensordot(weights, points) / weights.sum()}


def test_summary_is_exact(outcome):
    summary = outcome.tables["summary"]
    assert len(summary) == 3 * 21 * 2 * 2
    assert (summary["note"] == "").all()
    unbiased = exact([0, 0], 0)
    for (name, amplitude), rows in summary.groupby(["systematic", "amplitude"]):
        for estimator, place in exact(TEMPLATES[name], amplitude).items():
            found = rows.loc[rows["estimator"] == estimator, "shift"]
            np.testing.assert_allclose(found, place - unbiased[estimator], atol=1e-6)


@pytest.mark.parametrize(
    ("table", "row", "tolerance"),
    [
        *(("table6", row, 5e-6) for row in ("numerical", "fisher", "analytic", "mcmc")),
        ("table7", "analytic", 5e-6),
        ("table7", "numerical", 1e-4),
        ("table7", "response", 1e-4),
    ],
)
def test_printed_shifts(outcome, table, row, tolerance):
    rows = outcome.tables[table].query("row == @row")
    assert len(rows) == 3 * 4 * 2
    assert (rows["shift"] - rows["published"]).abs().max() <= tolerance


def test_tables_2_to_4(outcome):
    table = outcome.tables["table3"]
    fisher = table[table["quantity"].str.startswith("fisher")]
    assert [float(f"{value:.3g}") for value in fisher["value"]] == list(fisher["published"])
    assert len(fisher) == 6
    assert table.drop(fisher.index)["value"].max() < 1e-5
    assert outcome.tables["table2"]["value"].max() < 1e-3
    assert outcome.tables["table4"]["value"].max() < 1e-8


def test_chains_agree_with_the_exact_means(outcome):
    shifts = outcome.tables["shifts"].set_index(["systematic", "amplitude", "parameter"])
    chains, means = (shifts[shifts["method"] == method] for method in ("emcee", "quadrature"))
    pulls = ((chains["shift"] - means["shift"]) / chains["error"]).dropna()
    assert len(pulls) == 24
    assert pulls.abs().max() < 4


def test_defaults_beat_the_paper(outcome):
    shifts = outcome.tables["shifts"]
    assert shifts["fisher_distance"].notna().all()
    worst = shifts.groupby("method")["fisher_distance"].max()
    assert worst["series"] < 0.005
    assert worst["laplace"] < 0.01
    assert worst["response"] < 0.01
    assert worst["series_order3"] == pytest.approx(0.091, abs=5e-4)
    assert worst["eq17_order3"] == pytest.approx(1.32, abs=5e-3)
    assert worst["fisher"] == pytest.approx(23.1, abs=5e-2)


def test_nonadditive_part(outcome):
    rows = outcome.tables["nonadditive"].query("amplitude == 20 and estimator == 'map'")
    both, alpha, beta = (
        exact(TEMPLATES[name], 20)["map"] for name in ("alpha+beta", "alpha", "beta")
    )
    by_method = rows.groupby("method")["nonadditive"]
    np.testing.assert_allclose(
        by_method.get_group("refit"), both - alpha - beta + FIDUCIAL, atol=1e-7
    )
    np.testing.assert_allclose(by_method.get_group("fisher"), 0, atol=1e-12)


def test_report(outcome):
    made = section(outcome.study, outcome.tables, outcome.records)
    assert {f"figure{number}" for number in range(1, 9)} <= {plot.name for plot in made.plots}
    assert {f"table{number}" for number in range(2, 8)} <= {table.name for table in made.tables}
    assert "--full" in " ".join(made.answers)


@pytest.mark.long
def test_every_figure_can_be_saved(outcome):
    _, files = render_section(section(outcome.study, outcome.tables, outcome.records))
    assert sum(name.endswith(".pdf") for name in files) == 9
