"""Whatever is killed, and whenever, the same command carries on to the same tables."""

import os
import signal
from contextlib import suppress

import pandas as pd
import psutil
import pytest

from fieldshift.campaign.local import run_config
from fieldshift.campaign.standby import SERVE

MOMENTS = {"early": 0, "late": 7}
SLOW = {"ranks": 2, "seconds": 15}


def kill_rank(run, rank):
    os.kill(rank, signal.SIGKILL)


def kill_job(run, rank):
    (shell,) = set(psutil.Process(run.pid).children()) & set(psutil.Process(rank).parents())
    for process in [shell, *shell.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def kill_everything(run, rank):
    for process in [run, *psutil.Process(run.pid).children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def kill_only_the_run(run, rank):
    run.kill()


def control_c(run, rank):
    os.killpg(run.pid, signal.SIGINT)


KILLS = [kill_rank, kill_job, kill_everything, kill_only_the_run, control_c]
QUICK = [(kill_rank, "early"), (kill_only_the_run, "late"), (control_c, "late")]
CASES = [
    pytest.param(kill, moment, marks=[] if (kill, moment) in QUICK else [pytest.mark.system])
    for kill in KILLS
    for moment in MOMENTS
]


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def clean_tables(new_project):
    clean = new_project("clean").write(a={})
    run_config(clean.config)
    return clean.tables()


@pytest.mark.parametrize(("kill", "moment"), CASES)
def test_a_killed_run_carries_on(project, new_project, mpiexec, kill, moment):
    if moment == "late":
        run_config(project.write(a={"realizations": 4}).config)
    (project.signals / f"hold-{MOMENTS[moment]}").touch()
    run = project.write(a=SLOW).start("--cores", 2)
    ranks = [project.held(run, rank) for rank in (0, 1)]
    finished = project.batches()

    kill(run, ranks[1])
    output, _ = run.communicate(timeout=120)
    assert run.returncode != 0
    assert "Traceback" not in output
    project.wait_until(lambda: all(map(is_gone, ranks)))
    assert not project.tables()

    project.release()
    project.run("--cores", 2)
    assert finished.items() <= project.batches().items()
    project.assert_tables(clean_tables(new_project))


@pytest.mark.system
def test_a_run_outlives_the_process_that_stands_by(project, new_project):
    (project.signals / "hold-5").touch()
    run = project.write(a={}).start()
    project.held(run)
    (standby,) = (p for p in psutil.Process(run.pid).children() if SERVE in p.cmdline())
    standby.kill()
    project.release()
    output, _ = run.communicate(timeout=120)
    assert run.returncode == 0, output
    project.assert_tables(clean_tables(new_project))


REAL = {
    "operators": {
        "box": 700, "cutoff": [0.18, 0.19, 0.2], "kept": "delta3", "missing": "k3",
        "methods": "lattice", "realizations": 12, "precision": "double",
    },
    "mocks": {
        "box": 600, "cutoff": [0.08, 0.09, 0.1], "growth": 0.03, "truth": {"f2": 1, "g2": 0.3},
        "kept": "f2", "realizations": 12, "precision": "double",
    },
    "dali": {
        "model": "model.py:slow", "parameters": {"a": 1, "b": 2}, "covariance": [0.01] * 3,
        "systematics": {name: [0.1, 0, n] for n, name in enumerate("xyz")},
        "resources": {"seconds_per_call": 0.5, "cores": 1},
    },
}  # fmt: skip
MODEL = """
import time
def slow(t):
    time.sleep(0.002)
    return [t[0] ** 2, t[0] * t[1], t[1]]
"""


@pytest.mark.system
@pytest.mark.parametrize("kill", [kill_everything, control_c])
@pytest.mark.parametrize("kind", REAL)
def test_a_killed_run_of_a_real_kind_carries_on(project, new_project, kind, kill):
    clean = new_project("clean")
    for each in (clean, project):
        (each.folder / "model.py").write_text(MODEL)
        each.write(a={"kind": kind, **REAL[kind]})
    run_config(clean.config)
    run = project.start("--cores", 1)
    finished = project.wait_until(project.batches, run)
    kill(run, None)
    run.communicate(timeout=120)
    assert len(project.batches()) < len(clean.batches())

    project.run()
    assert finished.items() <= project.batches().items()
    for name in ("a/shifts.csv", "a/recovered.csv", "a/summary.csv"):
        if name in clean.tables():
            pd.testing.assert_frame_equal(project.tables()[name], clean.tables()[name], rtol=1e-7)


def test_a_second_run_is_refused_only_while_the_first_lives(project, new_project):
    (project.signals / "hold-5").touch()
    first = project.write(a={}).start()
    task = project.held(first)
    assert f"Another run (process {first.pid} " in project.run(fails=True)
    assert "Another run" in project.snakemake("--cores", 1, fails=True)

    kill_everything(first, task)
    first.wait()
    project.release()
    project.snakemake("--cores", 1)
    project.assert_tables(clean_tables(new_project))
