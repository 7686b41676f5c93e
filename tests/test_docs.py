"""Every example in the manual, in examples/ and from ``fieldshift init`` works as it stands."""

import importlib.util
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fieldshift.campaign.config import load_config

ROOT = Path(__file__).parents[1]
PAGES = [str(path.relative_to(ROOT)) for path in [*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")]]
EXAMPLES = sorted(
    str(path.relative_to(ROOT))
    for path in ROOT.glob("examples/**/*.yaml")
    if "studies:" in path.read_text()
)


def blocks(page, language):
    """The fenced blocks of a page, each with the number of lines before it."""
    text = (ROOT / page).read_text()
    found = re.finditer(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    return [(text.count("\n", 0, block.start(1)), block[1]) for block in found]


def python(folder, *arguments):
    done = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def skip_without_packages(text):
    wanted = re.findall(r"\b(camb|cobaya|pyccl|sacc)\b", text.replace("cosmology:", "camb "))
    for package in wanted:
        if not importlib.util.find_spec(package):
            pytest.skip(f"{package} is not installed")


@pytest.mark.parametrize("page", sorted(page for page in PAGES if blocks(page, "python")))
def test_python_blocks_run(page, tmp_path):
    script = ""
    for before, code in blocks(page, "python"):
        script += "\n" * (before - script.count("\n")) + code  # tracebacks give the page's lines
    skip_without_packages(script)
    (tmp_path / "page.py").write_text(script)
    python(tmp_path, "page.py")


@pytest.mark.parametrize(
    "config",
    [
        pytest.param(code, id=f"{page}:{before}")
        for page in sorted(PAGES)
        for before, code in blocks(page, "yaml")
        if re.search("^studies:", code, re.MULTILINE)
    ],
)
def test_yaml_blocks_are_valid(config, tmp_path):
    (tmp_path / "config.yaml").write_text(config)
    for full in (False, True):
        assert load_config(tmp_path / "config.yaml", full=full).studies


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", (ROOT / page).read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!\w+:)([^)#]+)", prose)
    assert [target for target in targets if not ((ROOT / page).parent / target).exists()] == []


def run(folder, config):
    output = python(folder, "-m", "fieldshift", "run", config)
    report = Path(output.splitlines()[-1].removeprefix("The report is "))
    assert report.is_relative_to(folder)
    for study in load_config(folder / config).studies:
        assert list((report.parent / study).glob("*.csv"))


def test_the_starter_is_valid(tmp_path):
    python(tmp_path, "-m", "fieldshift", "init", "mine")
    assert "In all, about" in python(tmp_path, "-m", "fieldshift", "plan", "mine/config.yaml")


@pytest.mark.system
def test_the_starter_runs(tmp_path):
    python(tmp_path, "-m", "fieldshift", "init", "my forecast")
    run(tmp_path, "my forecast/config.yaml")


@pytest.mark.system
@pytest.mark.parametrize(
    "config",
    [
        pytest.param(
            c, marks=[pytest.mark.long] if re.search("camb|cobaya|shear|survey", c) else []
        )
        for c in EXAMPLES
    ],
)
def test_examples_run(config, tmp_path):
    skip_without_packages((ROOT / config).read_text().lower())
    leftovers = shutil.ignore_patterns("results", ".snakemake")
    shutil.copytree(ROOT / "examples", tmp_path / "examples", ignore=leftovers)
    run(tmp_path, config)


@pytest.mark.parametrize("config", EXAMPLES)
def test_examples_are_valid(config):
    assert load_config(ROOT / config).studies
