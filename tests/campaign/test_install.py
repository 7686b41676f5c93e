"""The last commit, installed where there is no compiler, FFTW, MPI or conda."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from fieldshift.campaign.config import load_config
from fieldshift.studies.papers.table1_report import PUBLISHED

pytestmark = pytest.mark.system

ROOT = Path(__file__).parents[2]
TOOLS = ("bash", "sh", "env", "git", "cat", "cksum", "dirname", "rm", "uname", "which")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A folder with a clone, and with ``bin``, which holds all the commands there are."""
    folder = tmp_path_factory.mktemp("home") / "Zoë's work"
    (folder / "bin").mkdir(parents=True)
    for tool in TOOLS:
        (folder / "bin" / tool).symlink_to(shutil.which(tool))
    (folder / "bin" / "python3").symlink_to(Path(sys.executable).resolve())
    subprocess.run(["git", "clone", "--quiet", ROOT, folder / "clone"], check=True)
    yield folder
    shutil.rmtree(folder)


def bare(home, *command, cwd=None):
    kept = {name: value for name, value in os.environ.items() if not name.endswith("_EXE")}
    done = subprocess.run(
        command,
        cwd=cwd or home,
        env=kept | {"PATH": str(home / "bin"), "CC": "false", "PYTHONPATH": ""},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-8000:]
    return done.stdout


def install(home, name, requirement):
    """A new venv's ``fieldshift`` command, and an empty folder."""
    bare(home, "python3", "-m", "venv", name)
    bare(home, home / name / "bin" / "python", "-m", "pip", "install", "--quiet", requirement)
    (home / f"empty {name}").mkdir()
    return home / name / "bin" / "fieldshift", home / f"empty {name}"


@pytest.fixture(scope="module")
def from_wheel(home):
    """The results of the whole default run, from a wheel."""
    build = ["-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", home, home / "clone"]
    subprocess.run([sys.executable, *build], check=True)
    (wheel,) = home.glob("*.whl")
    fieldshift, folder = install(home, "wheel", wheel)
    output = bare(home, fieldshift, "run", cwd=folder)
    assert "MPI is not installed" in output
    assert output.splitlines()[-1] == f"The report is {folder / 'results' / 'report.html'}"
    bare(home, fieldshift, "init", "starter", cwd=folder)
    bare(home, fieldshift, "plan", "starter/config.yaml", cwd=folder)
    return folder / "results"


@pytest.fixture(scope="module")
def from_git(home):
    (home.parent / "repository").symlink_to(home / "clone")
    return install(home, "git", f"git+{(home.parent / 'repository').as_uri()}")


def head_start(results, folder):
    """Copy all batches but one of each study: the whole run takes minutes, and has been seen."""
    for batches in results.glob("*/batches"):
        copy = shutil.copytree(batches, folder / "results" / batches.relative_to(results))
        min(copy.iterdir(), key=lambda path: path.stat().st_size).unlink()


def assert_papers_tables(results):
    assert {path.parent.name for path in results.glob("*/*.csv")} == set(load_config().studies)
    shifts = pd.read_csv(results / "field_table1" / "shifts.csv")
    for _, rows in shifts.groupby("method"):
        table = rows.pivot(index="missing", columns="operator", values="shift")
        assert (table - PUBLISHED).abs().to_numpy().max() < 0.02


def test_a_wheel_gives_the_papers_tables(from_wheel):
    assert_papers_tables(from_wheel)


def test_the_papers_tables_compile_and_fit_the_page(from_wheel, compile_latex):
    compile_latex(from_wheel.glob("*/tables/*.tex"))


def test_a_git_url_gives_the_papers_tables(home, from_wheel, from_git):
    fieldshift, folder = from_git
    head_start(from_wheel, folder)
    bare(home, fieldshift, "run", cwd=folder)
    assert_papers_tables(folder / "results")


@pytest.mark.long
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_starter_runs_from_each(home, from_wheel, from_git, source):
    fieldshift, folder = home / source / "bin" / "fieldshift", home / f"starter {source}"
    bare(home, fieldshift, "init", folder)
    bare(home, fieldshift, "run", "config.yaml", cwd=folder)
    assert pd.read_csv(folder / "results" / "galaxies" / "errors.csv").sigma.notna().all()


def test_a_clone_works_without_conda(home, from_wheel):
    clone = home / "clone"
    head_start(from_wheel, clone)
    assert "everything runs on one rank" in bare(home, clone / "run")
    assert_papers_tables(clone / "results")
    output = bare(home, clone / "run", "test", "tests/campaign/test_executors.py")
    assert "Making the environment" not in output
    assert bare(home, clone / "run", "exec", "sh", "-c", "pwd -P").strip() == str(home.resolve())
    assert bare(home, "git", "status", "--short", cwd=clone) == ""
