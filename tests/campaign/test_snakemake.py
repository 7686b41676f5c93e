"""The workflow behaves as Snakemake's users expect."""

import json
import os
import shutil

import pandas as pd
import pytest

from fieldshift.campaign.bundled import SNAKEFILE
from fieldshift.campaign.options import config_from_options, config_from_snakemake


def test_a_table_is_a_target_and_builds_only_what_it_needs(project, small):
    project.write(a=small | {"methods": ["quadrature"]}, b={}, c={})
    project.snakemake("--cores", 2, "--", "results/a/shifts.csv", "results/b/draws.csv")
    assert {"a/shifts.csv", "b/draws.csv"} <= project.tables().keys()
    assert not {"c", "report.html"} & {path.name for path in project.results.iterdir()}
    assert not list(project.results.rglob("*.png"))

    before = project.tables()["a/shifts.csv"]
    project.write(a=small | {"methods": ["quadrature"], "b1": 2})
    project.snakemake("--cores", 1, "--", "results/a/shifts.csv")
    assert project.tables()["a/shifts.csv"].sigma.tolist() == pytest.approx(list(2 * before.sigma))


@pytest.mark.system
def test_summary_dag_report_and_forcing_a_rule(project, small):
    project.write(a=small)
    dag = project.run("--dag")
    assert dag.count("digraph") == 1
    for rule in ("realizations", "quadrature", "tables_a", "figures", "report"):
        assert f'label = "{rule}' in dag
    project.run()

    rows = [line.split("\t") for line in project.run("--summary").splitlines() if "\t" in line]
    status = {row[0]: (row[2], *row[4:]) for row in rows}
    assert status["results/a/shifts.csv"] == ("tables_a", "ok", "no update")
    assert {str(path.relative_to(project.folder)) for path in project.batches()} < status.keys()
    assert len(list(project.results.glob(".fieldshift/logs/a/*.tsv"))) == 4

    project.run("--report", "snakemake.html")
    assert "shifts.csv" in (project.folder / "snakemake.html").read_text()

    batches, table = project.batches(), (project.results / "a" / "shifts.csv").stat().st_mtime_ns
    project.run("-R", "quadrature")
    again = {path.name[:4] for path, _ in project.batches().items() - batches.items()}
    assert again == {"quad"}
    assert (project.results / "a" / "shifts.csv").stat().st_mtime_ns > table

    project.write(a=small | {"threshold": 0.1})
    assert "update pending" in project.run("--summary")
    plan = project.run("--dry-run")
    assert "rule tables_a" in plan
    assert "rule realizations" not in plan


def test_times_mean_nothing_and_a_damaged_batch_is_computed_again(project):
    project.write(a={}).run()
    for age, path in enumerate(
        sorted(project.results.rglob("*.*"), key=lambda p: p.suffix != ".h5")
    ):
        os.utime(path, (1e9 - age, 1e9 - age))
    assert "Nothing to be done" in project.snakemake("--cores", 1)

    tables, (damaged,) = project.tables(), project.results.glob("a/batches/summary*")
    os.truncate(damaged, 100)
    assert f"{damaged} is damaged" in project.run()
    assert damaged.stat().st_size > 100
    project.assert_tables(tables)


def test_one_study_can_be_run_alone(project):
    project.write(a={}, b={"label": "second"}, broken={"no such key": 1})
    assert "did you mean 'broken'" in project.run("--study", "brokn", fails=True)
    project.run("--study", "b")
    assert set(project.tables()) == {"b/draws.csv", "b/summary.csv"}
    assert "second is fine" not in project.run("--study", "a")
    page = (project.results / "report.html").read_text()
    assert "second is fine" in page
    assert "mean is fine" in page


CALLER = """
module shifts:
    snakefile: {snakefile!r}
    config: {config!r}

use rule * from shifts as shifts_*

rule mine:
    default_target: True
    input: "out/a/shifts.csv"
    output: "mine.csv"
    shell: "cp {{input}} {{output}}"
"""


def test_as_a_module_it_takes_the_callers_config(project, small):
    def call(**changes):
        study = small | {"methods": ["quadrature"], "box": "3e2"} | changes
        config = {"results": "out", "studies": {"a": study}, "the caller's own": 1}
        caller = CALLER.format(snakefile=str(SNAKEFILE), config=config)
        (project.folder / "Snakefile").write_text(caller)
        return project.run("--cores", 1, program=["snakemake"])

    call()
    first = pd.read_csv(project.folder / "mine.csv")
    assert [path.name for path in project.folder.glob("out/[!.]*")] == ["a"]
    assert "Nothing to be done" in call()
    call(b1=2)
    assert pd.read_csv(project.folder / "mine.csv").sigma[0] == pytest.approx(2 * first.sigma[0])


def test_a_clone_reads_the_config_beside_its_own_snakefile(project):
    shutil.copy(SNAKEFILE, project.folder)
    shutil.copytree(SNAKEFILE.with_name("workflow"), project.folder / "workflow")
    output = project.write(mine={}).run("--dry-run", program=["snakemake"])
    assert "results/mine/" in output
    assert "field_table1" not in output


def test_names_stay_text_or_are_refused(project):
    name = "$(touch x) 'a', \"b\" {;"
    project.write(**{name: {}}).run()
    assert f"{name}/draws.csv" in project.tables()
    assert not (project.folder / "x").exists()
    assert "reads {x} as a variable" in project.write(**{"a{x}": {}}).run(fails=True)


OPTIONS = {"flat": False, "tolerance": 1e-3, "name": "007", "order": 2, "none": None}
TYPED = '{flat: false, tolerance: 1e-3, name: "007", order: 2, none: null}'


@pytest.fixture
def forecast(project):
    study = {"kind": "dali", "model": "m.py:f", "parameters": {"a": 1}, "covariance": [1]}
    return project.write(a=study | {"systematics": {"t": [1]}, "options": {"flat": True}})


def test_nested_values_on_the_command_line_keep_their_types(forecast):
    entry = f"studies={{a: {{options: {TYPED}}}}}"
    assert config_from_options([forecast.config], [entry]).studies["a"].options == OPTIONS

    merged = json.loads(forecast.config.read_text())
    merged["studies"]["a"]["options"] = {key: str(each).lower() for key, each in OPTIONS.items()}
    config = config_from_snakemake(
        merged, [forecast.config], ["--config", entry], default=SNAKEFILE, is_module=False
    )
    assert config.studies["a"].options == OPTIONS


def test_a_config_file_is_read_as_yaml_1_2_also_through_a_caller(project):
    project.config.write_text("mine: 1\nstudies:\n  on: {kind: toy, seed: 010, weights: w.txt}")
    as_snakemake_has_it = {
        "mine": 1,
        "studies": {True: {"kind": "toy", "seed": 8, "weights": "w.txt"}},
    }
    config = config_from_snakemake(
        as_snakemake_has_it, [project.config], [], default=SNAKEFILE, is_module=True
    )
    assert (config.studies["on"].seed, config.studies["on"].weights) == (
        10,
        project.folder / "w.txt",
    )
