"""Whatever is killed, and whenever, the same command carries on to the same tables."""

import os
import signal
from contextlib import suppress

import psutil
import pytest

from fieldshift.campaign.local import run_config

MOMENTS = {"early": 0, "late": 7}


def kill_rank(run, rank):
    os.kill(rank, signal.SIGKILL)


def kill_job(run, rank):
    (shell,) = psutil.Process(run.pid).children()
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
    (project.signals / f"hold-{MOMENTS[moment]}").touch()
    run = project.write(a={"ranks": 2}).start("--cores", 2)
    ranks = [project.held(run, rank) for rank in (0, 1)]
    finished = project.batches()
    assert len(finished) == MOMENTS[moment] // 2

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
