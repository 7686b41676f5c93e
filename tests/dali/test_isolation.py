"""A user's function that crashes, exits or hangs, and the processes that it runs in."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from fieldshift.campaign.config import load_study
from fieldshift.campaign.local import run_study
from fieldshift.errors import InputError

STUDY = {
    "kind": "dali",
    "model": "model.py:predict",
    "parameters": {"a": 1, "b": {"fiducial": 7, "fixed": True}},
    "covariance": [1, 1],
    "systematics": {"offset": [1, 1]},
    "samples": [],
    "resources": {"cores": 1},
}
MODEL = """
import ctypes, os, resource, sys, time
import numpy as np
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

def fail():
    {fault}

def predict(theta, pause=0):
    time.sleep(pause)
    with open("processes", "a") as log:
        print(os.getpid(), file=log)
    if np.any({where}):
        fail()
    return theta[..., [0, 0]]

def systematic(amplitude):
    if amplitude == 0.5:
        fail()
    return [amplitude, amplitude]
"""
SEGFAULT, HANG = "ctypes.string_at(0)", "ctypes.PyDLL(None).sleep(100)"
two_cores = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(fault="pass", where="theta[..., 0] > 1.5"):
    Path("model.py").write_text(MODEL.format(fault=fault, where=where))


def processes():
    return {int(word) for word in Path("processes").read_text().split()}


def alive():
    running = (psutil.Process(pid) for pid in processes() if psutil.pid_exists(pid))
    return [process for process in running if process.status() != psutil.STATUS_ZOMBIE]


@pytest.mark.parametrize(
    ("fault", "changes", "words"),
    [
        (SEGFAULT, {}, r"crashed \(Segmentation fault"),
        (SEGFAULT, {"vectorized": True}, "crashed"),
        pytest.param("os._exit(0)", {}, "exited with status 0", marks=pytest.mark.long),
        (HANG, {"timeout": 1}, "no answer within 1 s, the limit that `timeout` sets"),
    ],
)
def test_a_death_is_reported_with_its_point(fault, changes, words):
    write(fault)
    with pytest.raises(InputError, match=rf"the model model\.py:predict .*{words}") as caught:
        run_study(STUDY | changes, "results/study")
    assert float(re.search(r"at a = (\S+), b = 7$", str(caught.value))[1]) > 1.5
    assert not alive() and not list(Path("results").rglob("*.h5"))


@pytest.mark.parametrize(("where", "ending"), [("True", "at a = 1, b = 7"), ("False", "on import")])
def test_a_death_before_any_job(where, ending):
    write(SEGFAULT, where)
    with Path("model.py").open("a") as file:
        file.write("fail()" if ending == "on import" else "")
    with pytest.raises(InputError, match=f"crashed .* {ending}"):
        load_study(STUDY).jobs()


def test_a_model_prints_nothing_before_its_jobs_but_its_last_words(capfd):
    write("print('STOP: no convergence', flush=True); os._exit(3)", "theta[0] > 1")
    with pytest.raises(InputError, match=r"status 3 at a = 1\.01.*\nSTOP: no convergence"):
        load_study(STUDY).jobs()
    assert capfd.readouterr() == ("", "")


def test_a_program_that_hangs_is_ended():
    write("os.system('echo $$ >> processes; exec sleep 100')", "True")
    with pytest.raises(InputError, match="no answer"):
        load_study(STUDY | {"timeout": 0.5}).jobs()
    assert len(processes()) == 2 and not alive()


def test_a_systematic_that_dies_is_not_taken_for_undefined():
    write(SEGFAULT, "False")
    systematics = {"s": {"function": "model.py:systematic", "amplitudes": [0.5, 1]}}
    with pytest.raises(InputError, match=r"model\.py:systematic crashed .* at amplitude = 0\.5"):
        run_study(STUDY | {"systematics": systematics})


@pytest.mark.long
@two_cores
def test_a_death_in_the_pool():
    write(SEGFAULT, "IN_POOL and theta[0] < 1")
    with Path("model.py").open("a") as file:
        file.write(f"IN_POOL = os.getppid() != {os.getpid()}")
    with pytest.raises(InputError, match=r"crashed .* at a = (0\.|-)"):
        run_study(STUDY | {"options": {"pause": 0.01}, "resources": {"cores": 2}})
    assert not alive()


@two_cores
def test_a_script_needs_no_guard():
    write()
    study = STUDY | {"options": {"pause": 0.01}, "resources": {"cores": 2}, "check_calls": 50}
    Path("script.py").write_text(
        "from fieldshift.campaign.local import run_study\n"
        f"print(round(run_study({study!r}).tables['summary']['shift'][0], 6))"
    )
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("1.0\n", "")
    assert len(processes()) == 2 + 1 + 2  # to plan, for the job, and in its pool


def test_a_hung_model_ends_with_its_run():
    write(f"open('hung', 'w'); {HANG}", "True")
    script = f"from fieldshift.campaign.local import run_study; run_study({STUDY!r})"
    with subprocess.Popen([sys.executable, "-c", script]) as run:
        while not Path("hung").exists() and run.poll() is None:
            time.sleep(0.02)
        hung = alive()
        run.kill()
    deadline = time.monotonic() + 10
    while alive() and time.monotonic() < deadline:
        time.sleep(0.02)
    assert hung and not alive()


@pytest.mark.long
def test_the_limit_is_no_part_of_a_result():
    write()
    run_study(STUDY, "results/study")
    assert not run_study(STUDY | {"timeout": 5}, "results/study").computed


def test_settings_and_tables_do_not_call_the_model():
    write()
    outcome = run_study(STUDY)
    Path("processes").unlink()
    study = load_study(STUDY)
    study.check(), study.notes(), study.export(outcome.records, Path("exported"))
    assert set(study.tables(outcome.records)) == set(study.table_names())
    assert not Path("processes").exists()
