"""Whole runs, from the command line."""

import shutil
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from fieldshift.cli import app


def test_a_campaign_is_added_to_and_never_stale(project):
    output = project.write(a={"seconds": 2}, b={}).run("--cores", 2)
    assert output.splitlines()[-1] == f"The report is {project.results / 'report.html'}"
    batches, tables = project.batches(), project.tables()

    shutil.rmtree(project.folder / ".snakemake")
    assert "Nothing to be done" in project.run("--cores", 1)
    assert "Nothing to be done (all requested files" in project.snakemake("--cores", 1)

    (project.results / "a" / "extra" / "what.txt").unlink()
    output = project.write(a={"seconds": 2}, b={"label": "renamed"}).run()
    assert "a: tables to make" in output
    assert project.batches() == batches
    assert (project.results / "a" / "extra" / "what.txt").read_text() == "the largest"
    assert project.tables()["a/draws.csv"].equals(tables["a/draws.csv"])
    assert "renamed is fine" in (project.results / "report.html").read_text()

    (project.signals / "refuse-8-0").touch()
    output = project.write(a={"seconds": 2}, b={"realizations": 9}).run(fails=True)
    assert output.splitlines()[-1] == "Error: study b: rank 0 refuses draw 8"
    assert output.count("Error") == 1
    assert (project.results / "b" / "draws.csv.outdated").exists()
    assert set(project.tables()) == {"a/draws.csv", "a/summary.csv"}
    assert not (project.results / "report.html").exists()
    assert project.batches() == batches


def test_snakemakes_own_options_apply(project):
    project.write(a={"full": {"realizations": 3}})
    assert "This was a dry-run" in project.run("--dry-run")
    assert not project.results.exists()
    project.run("--full", "--config", "results=results/here", "studies={a: {scale: 1e-3}}")
    draws = (project.results / "here" / "a" / "draws.csv").read_text().splitlines()[1:]
    assert len(draws) == 3
    assert all(abs(float(row.partition(",")[0])) < 1e-3 for row in draws)


def test_bad_input_is_one_line_and_leaves_nothing(project):
    project.write(a={}, b={"weights": "absent.txt"})
    message = f"Error: study b: {project.folder / 'absent.txt'}: No such file or directory"
    assert project.run(fails=True).splitlines() == [message]
    assert project.snakemake("--cores", 1, fails=True).count(message) == 1
    assert not project.results.exists()


def test_a_bug_on_one_rank_ends_the_job(project, mpiexec):
    (project.signals / "crash-3-1").touch()
    output = project.write(a={"ranks": 2}).run("--cores", 2, fails=True)
    assert "ZeroDivisionError: a bug" in output


def test_a_launcher_of_separate_worlds_is_an_error(project, mpiexec):
    launcher = project.folder / "wrong"
    launcher.write_text('#!/bin/sh\nshift 2\n"$@" &\n"$@"\nstatus=$?\nwait\nexit $status\n')
    launcher.chmod(0o755)
    output = project.write(a={"ranks": 2}).run("--cores", 2, "--launcher", "./wrong", fails=True)
    assert "asked for 2 ranks, but started separate worlds of 1" in output
    assert not project.batches()


@pytest.mark.system
@pytest.mark.parametrize("where", ["results", "everything"])
def test_a_full_disk_is_a_clear_error(project, where):
    disk = project.results if where == "results" else project.folder
    disk.mkdir(exist_ok=True)
    mount = ["mount", "-t", "tmpfs", "-o", "size=100k", "tmpfs", disk]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("cannot mount a small disk")
    try:
        output = project.write(a={"scale": list(range(5))}).run(fails=True)
        assert "No space left" in output.splitlines()[-1]
        assert "Traceback" not in output
        kept = project.batches()
        subprocess.run(["mount", "-o", "remount,size=50m", disk], check=True)
        project.run()
        assert kept.items() <= project.batches().items()
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def test_init_overwrites_nothing(tmp_path):
    assert CliRunner().invoke(app, ["init", str(tmp_path / "new")]).exit_code == 0
    (tmp_path / "new" / "config.yaml").write_text("mine")
    result = CliRunner().invoke(app, ["init", str(tmp_path / "new")])
    assert result.exit_code == 1
    assert "already has" in result.output
    assert (tmp_path / "new" / "config.yaml").read_text() == "mine"


@pytest.mark.parametrize(
    ("module", "slow"),
    [
        ("fieldshift.cli", {"numpy", "pydantic", "snakemake"}),
        ("fieldshift.campaign.worker", {"matplotlib", "mpi4py", "pandas", "pydantic", "snakemake"}),
    ],
)
def test_start_up_imports_nothing_slow(module, slow):
    code = f"import sys, {module}; print(*sys.modules)"
    assert not slow & set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
