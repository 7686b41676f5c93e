"""What worked with a release still does: its manual's programs, and the results that it wrote."""

import importlib.util
import io
import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import h5py
import pandas as pd
import pytest

from fieldshift.campaign.config import load_config
from fieldshift.campaign.local import run_config
from fieldshift.campaign.store import read_record

ROOT = Path(__file__).parents[1]
RELEASE = "5c15aeb"
PAGES = [
    "README.md",
    *(f"docs/{page}.md" for page in ("api", "config", "dali", "mocks", "results")),
]
CONFIG = """
studies:
  operators: {kind: operators, box: 300, cutoff: 0.15, kept: [f2], missing: [g2], points: 256}
  mocks: {kind: mocks, box: 400, cutoff: 0.1, growth: 0.05, truth: {f2: 1, g2: 1}, kept: [f2]}
  dali:
    kind: dali
    model: model.py:predict
    parameters: {a: 1, b: 2}
    covariance: [0.01, 0.01, 0.01]
    systematics: {tilt: [0.01, 0.02, 0.03]}
"""

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """The release's files."""
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"this copy lacks the commit {RELEASE}")
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return folder


def python(folder, *arguments, first_on_path=""):
    path = os.pathsep.join(filter(None, [str(first_on_path), os.environ.get("PYTHONPATH")]))
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", PAGES)
def test_its_manuals_programs_run(released, page, tmp_path):
    program = "\n".join(blocks(released / page, "python"))
    assert program
    (tmp_path / "page.py").write_text(program)
    python(tmp_path, "page.py")


def test_the_names_in_its_manual_exist(released):
    text = "".join(page.read_text() for page in released.glob("**/*.md"))
    for name in set(re.findall(r"`(fieldshift(?:\.\w+)+)", text)):
        module, _, last = name.rpartition(".")
        assert hasattr(importlib.import_module(module), last) or importlib.import_module(name)


def test_its_configs_are_valid(released, tmp_path):
    files = [released / "config.yaml", *released.glob("examples/**/*.yaml")]
    for page in released.glob("docs/*.md"):
        for number, block in enumerate(b for b in blocks(page, "yaml") if "studies:" in b):
            files.append(tmp_path / f"{page.stem}{number}.yaml")
            files[-1].write_text(block)
    for file in files:
        assert load_config(file, full=True).studies


def test_its_starter_runs(released, tmp_path):
    shutil.copytree(released / "src" / "fieldshift" / "starter", tmp_path / "mine")
    assert "The report is" in python(tmp_path, "-m", "fieldshift", "run", "mine/config.yaml")


def test_its_plugin_example_runs(released, tmp_path):
    (tmp_path / "config.yaml").write_text("studies: {a: {kind: toy}}")
    plugin = released / "tests" / "campaign" / "toy"
    output = python(tmp_path, "-m", "fieldshift", "run", "config.yaml", first_on_path=plugin)
    assert "mean is fine" in output
    assert len(pd.read_csv(tmp_path / "results" / "a" / "draws.csv")) == 8


@pytest.mark.parametrize(
    "command",
    [
        ("-m", "fieldshift", "run", "config.yaml"),
        ("-c", "from fieldshift.campaign.local import *; run_config('config.yaml')"),
    ],
    ids=["run", "run_config"],
)
def test_its_results_open_whole_and_lose_no_batch(released, tmp_path, command):
    (tmp_path / "config.yaml").write_text(CONFIG)
    (tmp_path / "model.py").write_text("def predict(t):\n    return [t[0] ** 2, t[0] * t[1], t[1]]")
    python(tmp_path, *command, first_on_path=released / "src")
    results = tmp_path / "results"
    (results / "dali" / "mine.csv").write_text("mine")
    batches = {path: path.read_bytes() for path in results.glob("*/batches/*.h5")}
    before = pd.read_csv(results / "dali" / "summary.csv")
    assert {path.parts[-3] for path in batches} == {"operators", "mocks", "dali"}
    for path in batches:
        with h5py.File(path) as file:
            assert len(read_record(path)) == len(file["record"]) > 0

    python(tmp_path, "-m", "fieldshift", "run", "config.yaml")
    assert {path: path.read_bytes() for path in batches} == batches
    assert (results / "dali" / "mine.csv").read_text() == "mine"
    assert not list(results.rglob("*.outdated"))
    after = run_config(tmp_path / "config.yaml")["dali"]
    assert after.computed == []
    assert list(after.tables["summary"]["shift"]) == pytest.approx(list(before["shift"]), abs=1e-5)
