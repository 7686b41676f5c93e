"""Orders, resources and refusals, none of which needs a job to run."""

import sys
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from fieldshift.campaign.config import load_config
from fieldshift.campaign.machine import Machine
from fieldshift.campaign.run import prepare_run
from fieldshift.cli import app
from fieldshift.errors import InputError

LAPTOP = Machine(cores=4, memory_mb=8000, has_mpi=True, launcher="mpiexec")


def prepared(project, machine=LAPTOP, *, is_default=False, **block):
    config = replace(load_config(project.write(a=block).config), is_default=is_default)
    with prepare_run(config, machine, dry=True) as run:
        assert not project.results.exists()
        return run


def ensemble_orders(run):
    return [order for order in run.orders.values() if not order.after]


def test_tiny_jobs_share_a_process(project):
    assert len(ensemble_orders(prepared(project, scale=list(range(20))))) == 1


@pytest.mark.parametrize("ranks", [1, 2, 4])
def test_work_is_shared_evenly_between_the_cores(project, ranks):
    orders = ensemble_orders(prepared(project, realizations=80, seconds=2, ranks=ranks))
    assert len(orders) == 4 // ranks
    assert sum(order.seconds for order in orders) == 160
    assert max(order.seconds for order in orders) <= 60 * ranks


def test_a_cluster_gets_resources_from_the_study_and_no_flood_of_jobs(project, monkeypatch):
    monkeypatch.setattr(sys, "executable", "/my env/bin/python")
    with pytest.raises(InputError, match="no blanks"):
        prepared(project, Machine.cluster())
    monkeypatch.setattr(sys, "executable", "/env/bin/python")
    block = {"realizations": 10_000, "seconds": 3000, "ranks": 256, "memory_mb": 2e6}
    orders = ensemble_orders(prepared(project, replace(Machine.cluster(), has_mpi=True), **block))
    assert 100 < len(orders) <= 400
    assert sum(order.seconds for order in orders) == 3e7
    for order in orders:
        assert (order.rule, order.ranks) == ("mpi_batch", 256)
        assert 2e6 < order.total_memory() < 4e6
        assert 60 * order.minutes() > 2 * order.seconds / 256


def test_more_ranks_than_cores_are_cut_with_a_message(project):
    run = prepared(project, ranks=64)
    assert {order.ranks for order in ensemble_orders(run)} == {4}
    assert "Using 4 of the 64 ranks" in run.notes["a"][0]


def test_ranks_without_mpi_are_refused_except_in_the_default_config(project):
    plain = replace(LAPTOP, has_mpi=False)
    with pytest.raises(InputError, match=r"study a: `ranks: 2` needs MPI.*conda install"):
        prepared(project, plain, ranks=2)
    run = prepared(project, plain, ranks=2, is_default=True)
    assert {order.ranks for order in run.orders.values()} == {1}


def test_a_job_that_will_not_fit_is_refused_with_the_estimate(project):
    with pytest.raises(InputError, match=r"\(100 numbers\) needs about 50.0 GB.*has 8.0 GB"):
        prepared(project, memory_mb=50_000)


def test_plan_shows_what_would_not_fit_and_writes_nothing(project):
    project.write(big={"realizations": 10, "seconds": 25_600, "ranks": 256, "memory_mb": 1e9})
    result = CliRunner().invoke(app, ["plan", str(project.config)])
    assert result.exit_code == 0, result.output
    row = next(line for line in result.output.splitlines() if line.startswith("scale"))
    assert (
        " ".join(row.split()[2:]) == "100 numbers 10 256 1,000,000.0 GB 3,906.2 GB 10 of 10 17 min"
    )
    assert "does not fit" in result.output
    assert not project.results.exists()
