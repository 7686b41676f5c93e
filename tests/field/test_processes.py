import errno
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import fieldshift
from fieldshift.errors import InputError
from fieldshift.forward import MODELS
from fieldshift.lattice import Lattice, estimate_cost
from fieldshift.lattice.caches import FEATURES
from fieldshift.operators import THIRD_ORDER, build_operators, delta

JOB = """
import ctypes, fcntl, sys
def flock(*_):
    raise OSError(int(sys.argv[2]), "no locks here")
if sys.argv[2] != "works":
    fcntl.flock = (lambda *_: None) if sys.argv[2] == "local" else flock

from fieldshift.lattice import Lattice, noise
from fieldshift.lattice._simd.fourier import lane_transform
from fieldshift.lattice._simd.lanes import WIDE
lattice = Lattice(box=100, cutoff=0.2, precision=sys.argv[1])
modes = lattice.white_noise(1, 0).real[:16].repeat(WIDE)
points, address = 0 * modes, lane_transform(8, 4, lattice.real, forward=False)
ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(address)(modes.ctypes, points.ctypes)
print(abs(points).sum() / WIDE, sum(noise._fill.stats.cache_hits.values()))
"""


@pytest.mark.parametrize("ranks", [2, 3])
def test_ranks_agree_on_odd_and_even_grids(mpirun, ranks):
    worst = json.loads(mpirun(ranks, Path(__file__).with_name("on_ranks.py")))
    assert worst["double"] < 1e-12
    assert worst["single"] < 1e-5


@pytest.fixture
def jobs(tmp_path):
    """Runs jobs at once from an unwritable install. Gives how many found their kernel cached."""
    package = tmp_path / "site" / "fieldshift"
    shutil.copytree(Path(fieldshift.__file__).parent, package, ignore=lambda *_: ["__pycache__"])
    # Permissions do not bind root, but nobody can write into a file as if it were a folder.
    (package / "lattice" / "__pycache__").touch()
    environment = os.environ | {"PYTHONPATH": str(package.parent), "HOME": str(tmp_path / "home")}
    environment.pop("XDG_CACHE_HOME", None)
    modes = Lattice(box=100, cutoff=0.2).white_noise(1, 0).real[:16].astype(float).view(complex)
    expected = abs(np.fft.ifft(modes, norm="forward").view(float)).sum()

    def together(*arguments):
        commands = [[sys.executable, "-c", JOB, *each.split()] for each in arguments]
        started = [subprocess.Popen(c, env=environment, stdout=subprocess.PIPE) for c in commands]
        values, hits = np.array([job.communicate()[0].split() for job in started], float).T
        assert values == pytest.approx(expected, rel=1e-5)
        return hits.sum()

    return together


def test_caches_serve_jobs_that_start_at_once_whatever_locks_do(jobs, tmp_path):
    jobs("single 524", f"double {errno.ENOLCK}", "single local")
    assert jobs("single works", "double works") == 2
    assert len(list(tmp_path.rglob("*.code"))) == 4


def test_damaged_caches_are_replaced(jobs, tmp_path):
    jobs("single works")
    entries = list(tmp_path.rglob("*.code"))
    assert len(entries) == 2
    for damage in (lambda _: b""), (lambda content: content[:-99] + bytes(99)):
        for path in entries:
            path.write_bytes(damage(path.read_bytes()))
        assert jobs("single works") == 0
    assert jobs("single works") == 1


def test_no_cache_is_needed(jobs, tmp_path):
    (tmp_path / "home").touch()
    assert jobs("single works") == 0


def test_more_ranks_than_planes_are_refused_and_never_enlarge_the_grid():
    cubic, survey = build_operators(THIRD_ORDER), {"box": 2000, "cutoff": 0.2}
    assert estimate_cost(cubic.values(), **survey, ranks=256).grid == "256³"
    with pytest.raises(InputError, match="at most 256 can be used"):
        estimate_cost(cubic.values(), **survey, ranks=1024)
    with pytest.raises(InputError, match="at most 192 can be used"):
        estimate_cost([delta, delta**2, delta**3], **survey, ranks=256)
    for model in MODELS.values():
        with pytest.raises(InputError, match="can be used"):
            model.estimate_cost({}, **survey, data_cutoff=0.2, ranks=256)
    lattice = Lattice(box=100, cutoff=0.2, comm=SimpleNamespace(rank=0, size=50))
    with pytest.raises(InputError, match="at most 15 can be used"):
        lattice.compile([delta**3])


def test_costs_are_estimated_without_loading_compiled_code():
    script = (
        "import sys; from fieldshift.forward import MODELS\n"
        "for m in MODELS.values(): m.estimate_cost({}, box=600, cutoff=0.1, data_cutoff=0.1)\n"
        "assert not {'numba', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.long
@pytest.mark.parametrize(("processor", "features"), [("generic", ""), ("haswell", "+avx2,+fma")])
def test_narrower_vectors_give_the_same(processor, features):
    """Machines without AVX-512 run other code than those with it."""
    if features and not all(each in FEATURES for each in features.split(",")):
        pytest.skip("this machine cannot run that code")
    names = "field/test_fourier.py", "field/test_lattice.py", "forward/test_models.py"
    files = [Path(__file__).parents[1] / name for name in names]
    environment = os.environ | {"NUMBA_CPU_NAME": processor, "NUMBA_CPU_FEATURES": features}
    subprocess.run([sys.executable, "-m", "pytest", "-q", *files], env=environment, check=True)
