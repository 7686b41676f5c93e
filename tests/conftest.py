"""Options and fixtures shared by all the tests."""

import importlib.util
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
OPTIONAL = {
    "long": "also run the slow statistical tests",
    "system": "also run the tests that install the package, use SLURM or kill many runs",
}


def pytest_addoption(parser):
    for mark, text in OPTIONAL.items():
        parser.addoption(f"--{mark}", action="store_true", help=text)


def pytest_collection_modifyitems(config, items):
    unwanted = [mark for mark in OPTIONAL if not config.getoption(mark)]
    left_out = [item for item in items if any(map(item.get_closest_marker, unwanted))]
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if item not in left_out]


@pytest.fixture(scope="session")
def shared_data():
    """The folder of other people's public files beside the checkout."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("../shared/data is absent")
    return folder


@pytest.fixture(scope="session")
def mpiexec():
    """The MPI launcher. Skips the test where there is no MPI."""
    launcher = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")
    if not (launcher and importlib.util.find_spec("mpi4py_fft")):
        pytest.skip("MPI is not installed")
    return launcher


@pytest.fixture(scope="session")
def mpirun(mpiexec):
    """``mpirun(ranks, script, *arguments)`` runs Python on MPI ranks and returns what it prints."""

    def run(ranks, *arguments, timeout=240):
        command = [mpiexec, "-n", ranks, sys.executable, "-m", "mpi4py", *arguments]
        done = subprocess.run(
            list(map(str, command)), capture_output=True, text=True, timeout=timeout
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run
