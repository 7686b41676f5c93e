"""Batches, resources and refusals, none of which needs a job to run."""

import sys
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from fieldshift.campaign import machine as machines
from fieldshift.campaign.config import load_config
from fieldshift.campaign.machine import Machine
from fieldshift.campaign.run import Request, Run
from fieldshift.cli import app
from fieldshift.errors import InputError

LAPTOP = Machine(cores=4, memory_mb=8000, has_mpi=True)


@pytest.fixture
def prepared(project, monkeypatch):
    monkeypatch.chdir(project.folder)

    def prepare(machine=LAPTOP, *, is_default=False, **block):
        config = replace(load_config(project.write(a=block).config), is_default=is_default)
        run = Run(Request.of(config), machine)
        assert not project.results.exists()
        return run

    return prepare


def realizations(run):
    return [step.needs for step in run.steps.values() if step.rule == "realizations"]


def test_a_tiny_ensemble_is_one_batch(prepared):
    assert len(realizations(prepared(realizations=100))) == 1


@pytest.mark.parametrize("ranks", [1, 2, 4])
def test_work_is_shared_evenly_between_the_cores(prepared, ranks):
    batches = realizations(prepared(realizations=80, seconds=2, ranks=ranks))
    assert [batch.seconds for batch in batches] == [20 * ranks] * (8 // ranks)


def test_a_cluster_gets_resources_from_the_study_and_no_flood_of_jobs(prepared, monkeypatch):
    block = {"realizations": 10_000, "seconds": 3000, "ranks": 256, "memory_mb": 2e6}
    run = prepared(replace(Machine.cluster(), has_mpi=True), **block)
    assert 100 < len(realizations(run)) <= 400
    assert sum(batch.seconds for batch in realizations(run)) == 3e7
    for batch in realizations(run):
        assert batch.ranks == 256
        assert 2e6 < 256 * batch.core_memory() < 4e6
        assert 60 * batch.minutes() > 2 * batch.seconds / 256
    monkeypatch.setattr(sys, "executable", "/my env/bin/python")
    with pytest.raises(InputError, match="no blanks"):
        run.check_submission()


def test_more_ranks_than_cores_are_cut_with_a_message(prepared):
    run = prepared(ranks=64)
    assert {batch.ranks for batch in realizations(run)} == {4}
    assert "Using 4 of the 64 ranks" in run.notes["a"][0]


def test_ranks_without_mpi_are_refused_except_in_the_default_config(prepared):
    plain = replace(LAPTOP, has_mpi=False)
    with pytest.raises(InputError, match=r"study a: `ranks: 2` needs MPI.*conda install"):
        prepared(plain, ranks=2)
    assert {batch.ranks for batch in realizations(prepared(plain, ranks=2, is_default=True))} == {1}


def test_a_job_that_will_not_fit_is_refused_with_the_estimate(prepared):
    with pytest.raises(InputError, match=r"\(100 numbers\) needs about 50.0 GB.*has 8.0 GB"):
        prepared(memory_mb=50_000).check_memory()


@pytest.mark.parametrize(
    "allocation",
    [{"MEM_PER_NODE": 600}, {"MEM_PER_CPU": 300, "CPUS_ON_NODE": 2}],
)
def test_the_memory_of_a_slurm_allocation_is_seen(monkeypatch, allocation):
    for name, value in allocation.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    assert Machine.here().memory_mb == pytest.approx(600 * 2**20 / 1e6)


@pytest.mark.parametrize(
    ("line", "limit"),
    [
        ("0::/job/step", "job/memory.max"),
        ("7:memory:/job/step", "memory/job/memory.limit_in_bytes"),
    ],
)
def test_the_memory_of_an_enclosing_control_group_is_seen(tmp_path, monkeypatch, line, limit):
    (tmp_path / "own").write_text(f"3:cpu,cpuacct:/other\n{line}\n")
    (tmp_path / limit).with_name("step").mkdir(parents=True)
    (tmp_path / limit).write_text("700000000\n")
    (tmp_path / limit).with_name("step").joinpath("memory.max").write_text("max\n")
    monkeypatch.setattr(machines, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(machines, "CGROUPS", tmp_path)
    assert Machine.here().memory_mb == 700


def test_plan_shows_what_would_not_fit_and_writes_nothing(project, monkeypatch):
    monkeypatch.setattr("fieldshift.report.plan.slowness", lambda: 3)
    project.write(big={"realizations": 10, "seconds": 25_600, "ranks": 256, "memory_mb": 1e9})
    result = CliRunner().invoke(app, ["plan", str(project.config)])
    assert result.exit_code == 0, result.output
    row = next(line for line in result.output.splitlines() if line.startswith("scale"))
    assert (
        " ".join(row.split()[2:]) == "100 numbers 10 256 1,000,000.0 GB 3,906.2 GB 10 of 10 50 min"
    )
    assert "does not fit" in result.output
    assert not project.results.exists()
