"""What makes a dali study compute again, what does not, and what its cache keeps."""

import os
import py_compile
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import h5py
import numpy as np
import pytest

from fieldshift.campaign.config import load_study
from fieldshift.campaign.fingerprint import fingerprint
from fieldshift.campaign.job import Context
from fieldshift.campaign.local import run_study
from fieldshift.errors import InputError
from fieldshift.studies.dali import isolation
from fieldshift.studies.dali.cache import DiskCache

STUDY = {
    "kind": "dali",
    "model": "model.py:predict",
    "parameters": {"a": 1},
    "covariance": [1, 1, 1],
    "systematics": {"offset": [1, 1, 1]},
    "samples": [],
    "resources": {"cores": 1},
}
HEAD = """
import ctypes, glob, importlib, os, shutil, subprocess, sys, tempfile, time
from functools import cache
from pathlib import Path
import numpy as np

HERE = Path(__file__).parent

def compiled_reader(name):
    library, text = ctypes.CDLL(None), ctypes.create_string_buffer(20)
    library.read(descriptor := library.open(name.encode(), 0), text, 19)
    library.close(descriptor)
    return float(text.value)

def count(theta):
    with open("calls", "a") as log:
        log.write(f"{theta[0]!r}\\n")
"""
COUNTING = """
def predict(theta, pause=0):
    count(theta)
    time.sleep(pause)
    return theta * np.ones(3)
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    if name.endswith(".h5"):
        with h5py.File(name, "w") as file:
            file["w"] = float(text)
    else:
        Path(name).write_text(HEAD + text if name == "model.py" else text)


def run(**changes):
    return run_study(STUDY | changes, "results/study")


def shift(**changes):
    return run(**changes).tables["summary"]["shift"][0]


def jobs(**changes):
    return load_study(STUDY | changes).keeping_cache(Path("results/study").absolute()).jobs()


def key(**changes):
    return fingerprint([job.inputs for job in jobs(**changes)])


def compute(job, *, afresh=False):
    cache = Path("results/study/cache").absolute()
    return isolation.run(job.inputs, Context(None, 1, range(1), {}, cache, afresh=afresh))


def calls():
    """The points of all calls since this was last asked."""
    points = Path("calls").read_text().split()
    Path("calls").unlink()
    return points


EVERY_WAY = """
sys.path.insert(0, str(HERE / "lib"))
import helper, versioned, importlib.metadata
importlib.metadata.entry_points()
importlib.import_module("by_name")
np.loadtxt(os.path.join("data", "joined.txt"))
(HERE.parent / "outside.txt").read_text()
[np.loadtxt(name) for name in glob.glob("bins/*.txt")]
os.path.exists("optional.txt") and np.loadtxt("optional.txt")
subprocess.run(["cat", "argument.txt"], capture_output=True)
SCALE = float(os.environ["SCALE"]) * compiled_reader("compiled.txt")

@cache
def far_away():
    import h5py, lazy, lazily_versioned
    h5py.File("far.h5").close()
    np.loadtxt("far.txt"), np.loadtxt(HERE / "data" / "far.txt")

def predict(theta, table):
    if abs(theta[0] - 1) > 0.5:
        far_away()
    return (1 + SCALE * (theta - 1)) * np.ones(3)

def systematic(amplitude):
    np.loadtxt("systematic.txt")
    if 0 < amplitude < 1:
        np.loadtxt("systematic_between.txt")
    return amplitude * np.ones(3)
"""
EDITED = """lib/helper.py by_name.py data/joined.txt ../outside.txt bins/0.txt argument.txt
compiled.txt lazy.py far.h5 far.txt data/far.txt systematic.txt systematic_between.txt option.txt
listed/one.txt lib/site-packages/versioned-1.dist-info/METADATA
lib/site-packages/other_name-1.dist-info/METADATA""".split()  # noqa: SIM905
ADDED = ["bins/1.txt", "optional.txt", "listed/two.txt"]
FEW = ["lib/helper.py", "far.h5", "systematic_between.txt", "bins/1.txt"]


@pytest.mark.parametrize("edits", [FEW, pytest.param(EDITED + ADDED, marks=pytest.mark.long)])
def test_every_input_counts_wherever_the_project_is(edits, monkeypatch):
    """But for the variable and compiled.txt, no edit changes a value that every run repeats."""
    write("model.py", 'sys.path.append(str(HERE / "lib/site-packages"))' + EVERY_WAY)
    for name in [*EDITED, "lib/site-packages/versioned.py"]:
        write(name, "1")
    write("lib/site-packages/lazily_versioned/__init__.py", "")
    write("lib/site-packages/other_name-1.dist-info/RECORD", "lazily_versioned/__init__.py,,")
    monkeypatch.setenv("SCALE", "1")
    study = {
        "options": {"table": "option.txt"},
        "depends": "listed",
        "systematics": {"s": {"function": "model.py:systematic", "amplitudes": [0.7, 1]}},
    }
    first = key(**study)
    assert not Path("results").exists() and key(**study) == first
    run(**study)
    assert key(**study) == first

    shutil.copytree("..", "../../copy" + Path.cwd().parent.name, copy_function=shutil.copy)
    monkeypatch.chdir(f"../../copy{Path.cwd().parent.name}/project")
    assert not run(**study).computed
    for name in edits:
        before = Path(name).read_bytes() if name in EDITED else None
        write(name, "2")
        assert key(**study) != first, name
        Path(name).write_bytes(before) if before else Path(name).unlink()
    write("lib/site-packages/unrelated-1.dist-info/entry_points.txt", "[plugins]")
    assert key(**study) == first
    monkeypatch.setenv("SCALE", "1.0001")
    assert key(**study) != first


@pytest.mark.long
def test_a_moved_project_computes_nothing_and_a_lost_cache_hides_nothing(monkeypatch):
    far = "np.loadtxt(HERE / 'far.txt') if theta[0] > 1.2 else 0"
    write("model.py", f"def predict(theta):\n return (theta + ({far}) * (theta - 1.2)) * [1, 1, 1]")
    write("far.txt", "0")
    assert shift() == pytest.approx(1)
    monkeypatch.chdir(Path.cwd().rename("../moved"))
    assert not run().computed
    write("far.txt", "1")
    shutil.rmtree("results/study/cache")
    assert shift() == pytest.approx(0.6)


def test_old_imports_and_bytecode_hide_no_edit(monkeypatch):
    write("model.py", "from notebook_helper import W\npredict = lambda theta: theta * [W, W, W]")
    write("notebook_helper.py", "W = 1")
    py_compile.compile("notebook_helper.py")
    monkeypatch.syspath_prepend(".")
    monkeypatch.setitem(sys.modules, "notebook_helper", __import__("notebook_helper"))
    study = load_study(STUDY)
    assert run_study(study, "results/study").tables["summary"]["shift"][0] == pytest.approx(1)
    facts = Path("notebook_helper.py").stat()
    write("notebook_helper.py", "W = 2")
    os.utime("notebook_helper.py", ns=(facts.st_atime_ns, facts.st_mtime_ns))
    assert run_study(study, "results/study").tables["summary"]["shift"][0] == pytest.approx(0.5)


def test_what_a_model_writes_is_no_input():
    code = """
if not os.path.exists("table.npy"):
    np.save("table.npy", np.ones(3))
W = np.load("table.npy")
Path("far.log").read_text()

def predict(theta, log):
    Path(log).write_text(Path(log).read_text() + ".")
    subprocess.run(f"echo {float(theta[0])!r} > output.txt", shell=True)
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/a.npy", np.loadtxt("output.txt"))
        value = np.load(f"{folder}/a.npy")
    if value > 1.5:
        np.savetxt("far.log", theta)
    return value * W
"""
    write("model.py", code), write("tally.txt", ""), write("far.log", "")
    study = {"options": {"log": "tally.txt"}, "check_calls": 50}
    assert shift(**study) == pytest.approx(1)
    assert not run(**study).computed
    np.save("table.npy", np.full(3, 2.0))
    assert shift(**study) == pytest.approx(0.5)


@pytest.mark.parametrize(
    "noise",
    [
        pytest.param("np.random.default_rng().normal(size=3)", marks=pytest.mark.long),
        pytest.param("SEEDED.normal(size=3)", marks=pytest.mark.long),
        "DRAWN_ON_IMPORT",
    ],
)
def test_noise_is_no_change(noise, monkeypatch):
    write(
        "model.py",
        "SEEDED, DRAWN_ON_IMPORT = np.random.default_rng(0), np.random.default_rng().normal(size=3)"
        f"\npredict = lambda theta: float(os.environ['SCALE']) * theta + 1e-4 * {noise}",
    )
    monkeypatch.setenv("SCALE", "1")
    (job,) = jobs()
    compute(job)
    assert key() == key() == fingerprint([job.inputs])
    monkeypatch.setenv("SCALE", "1.01")
    with pytest.raises(InputError, match="its values changed"):
        compute(job)


def test_derivatives_are_measured_too(monkeypatch):
    slopes = "np.full((3, 1), float(os.environ['SLOPE'])), np.zeros((3,1,1)), np.zeros((3,1,1,1))"
    write("model.py", f"{COUNTING}\ndef exact(theta):\n return {slopes}")
    monkeypatch.setenv("SLOPE", "1")
    study = {"derivatives": "model.py:exact"}
    assert shift(**study) == pytest.approx(1)
    before = key(**study)
    monkeypatch.setenv("SLOPE", "2")
    assert key(**study) != before


@pytest.mark.parametrize(
    ("reader", "cause"), [("np.loadtxt", "w.txt changed"), ("compiled_reader", "values changed")]
)
def test_an_edit_in_mid_run_stores_nothing(reader, cause):
    code = f"""
def predict(theta):
    if abs(theta[0] - 1) > 0.5 and os.path.exists("edit"):
        os.system("rm edit; echo 2 > w.txt; sleep 0.05")
    return theta * {reader}("w.txt") * np.ones(3)
"""
    write("model.py", code), write("w.txt", "1"), write("edit", "")
    with pytest.raises(InputError, match=f"when this run began: .*{cause}"):
        run()
    assert not [*Path("results").rglob("*.h5"), *Path("results").rglob("*.calls")]
    write("w.txt", "1")
    assert shift() == pytest.approx(1)


def test_an_edit_while_a_job_waits_is_found_at_its_start():
    write("model.py", COUNTING)
    (job,) = jobs()
    write("model.py", COUNTING + "# edited")
    calls()
    with pytest.raises(InputError, match=r"model\.py changed"):
        compute(job)
    assert len(calls()) == 2


def test_calls_are_kept_until_they_are_outdated_or_forced():
    write("model.py", COUNTING)
    mine = [Path("results/study/cache/model-emulator", n) for n in ("weights", "a" * 16 + ".calls")]
    for path in mine:
        write(str(path), "mine")
    slow = {"options": {"pause": 0.003}, "check_calls": 50}
    (job,) = jobs(**slow)
    repeated = set(calls())
    assert len(repeated) == 2
    compute(job)
    new = set(calls()) - repeated
    (job,) = jobs(**slow, systematics={"offset": [1, 1, 1], "same": [1, 1, 1]})
    assert len(calls()) == 2
    compute(job)
    assert new and len(calls()) == 4

    compute(job, afresh=True)
    assert set(calls()) - repeated == new
    compute(job, afresh=True)  # as another job of the same run
    assert len(calls()) == 4

    earlier = set(Path("results").rglob("*.calls"))
    compute(*jobs())
    assert earlier & set(Path("results").rglob("*.calls")) == {mine[1]}
    assert all(path.read_text() == "mine" for path in mine)


@pytest.mark.long
def test_cluster_jobs_share_the_stencil():
    write("model.py", COUNTING)
    split = run(resources={"jobs": 2, "cores": 1}, check_calls=0)
    points = calls()
    assert len(split.computed) == 4
    assert len({point for point in points if points.count(point) > 1}) == 2


@pytest.mark.long
def test_the_cache_survives_a_kill():
    write("model.py", COUNTING)
    study = STUDY | {"options": {"pause": 0.05}, "check_calls": 0}
    script = f"from fieldshift.campaign.local import run_study as r; r({study!r}, 'results/study')"
    write("calls", "")
    with subprocess.Popen([sys.executable, "-c", script]) as job:
        while len(Path("calls").read_text().split()) < 13 and job.poll() is None:
            time.sleep(0.01)
        job.send_signal(signal.SIGKILL)
    before = calls()
    run(**study)
    assert len(set(before[6:11]) - set(calls())) >= 4


def test_a_cache_that_cannot_be_written_is_done_without():
    write("model.py", COUNTING), write("blocked", "")
    (job,) = jobs()
    assert isolation.run(job.inputs, Context(None, 1, range(1), {}, Path("blocked/cache")))


def test_a_damaged_cache_gives_nothing_wrong():
    cache = DiskCache(Path("cache"))
    for name in "abc":
        cache[name] = np.full(4, ord(name), dtype=float)
    (path,) = Path("cache").iterdir()
    content = bytearray(path.read_bytes()[:-3])
    content[30] ^= 1
    path.write_bytes(content)
    cache = DiskCache(Path("cache"))
    assert cache.get("a") is None and cache.get("c") is None
    assert list(cache.get("b")) == [98] * 4
    path.unlink()
    assert cache.get("b") is None


@pytest.mark.long
def test_values_may_depend_on_the_threads(monkeypatch):
    write("model.py", "predict = lambda t: t + [int(os.environ['OMP_NUM_THREADS']) / 100, 0, 0]")
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    (job,) = jobs()
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert compute(job)


@pytest.mark.parametrize(("path", "cause"), [("absent", "there is no"), (".", "holds the results")])
def test_faulty_depends(path, cause):
    with pytest.raises(InputError, match=f"depends: .*{cause}"):
        jobs(depends=path)
