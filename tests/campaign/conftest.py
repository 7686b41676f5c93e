"""A folder with a config in it, and ways to run it as a user would."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest

from fieldshift.campaign.bundled import SNAKEFILE

TOY = Path(__file__).parent / "toy"


class Project:
    def __init__(self, folder):
        self.folder = folder
        self.results = folder / "results"
        self.config = folder / "config.yaml"
        self.signals = folder / "signals"
        self.signals.mkdir(parents=True)
        path = os.pathsep.join(filter(None, [str(TOY), os.environ.get("PYTHONPATH")]))
        self.environment = {**os.environ, "PYTHONPATH": path, "TOY_SIGNALS": str(self.signals)}
        self.started = []

    def write(self, **studies):
        studies = {name: {"kind": "toy", **block} for name, block in studies.items()}
        self.config.write_text(json.dumps({"studies": studies}))
        return self

    def start(self, *options, program=("fieldshift", "run", "config.yaml")):
        process = subprocess.Popen(
            [sys.executable, "-m", *program, *map(str, options)],
            cwd=self.folder,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
            # A shell's background job ignores Ctrl-C, and so would its children.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
        )
        self.started.append(process)
        return process

    def run(self, *options, fails=False, **how):
        process = self.start(*options, **how)
        output, _ = process.communicate(timeout=600)
        assert bool(process.returncode) == fails, output
        return output

    def snakemake(self, *options, **how):
        program = ("snakemake", "--snakefile", str(SNAKEFILE), "--configfile", "config.yaml")
        return self.run(*options, program=program, **how)

    def batches(self):
        """Each stored batch, with what would change if it were written again."""
        files = self.results.glob("*/batches/*.h5")
        return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in files}

    def files(self):
        """The contents of every file, but for Snakemake's own."""
        found = (path for path in self.folder.rglob("*") if ".snakemake" not in path.parts)
        return {path: path.read_bytes() for path in found if path.is_file()}

    def tables(self):
        files = sorted(self.results.glob("*/*.csv"))
        return {str(path.relative_to(self.results)): pd.read_csv(path) for path in files}

    def assert_tables(self, expected, tolerance=1e-12):
        tables = self.tables()
        assert tables.keys() == expected.keys() != set()
        for name, table in tables.items():
            pd.testing.assert_frame_equal(table, expected[name], rtol=tolerance, atol=tolerance)

    def wait_until(self, condition, process=None):
        deadline = time.monotonic() + 120
        while not (found := condition()):
            assert process is None or process.poll() is None, process.stdout.read()
            assert time.monotonic() < deadline
            time.sleep(0.02)
        return found

    def held(self, process, rank=0):
        """The id of the process of a rank, once the toy task is waiting at a hold."""
        waiting = self.wait_until(lambda: list(self.signals.glob(f"waiting-{rank}-*")), process)
        return int(waiting[0].name.rpartition("-")[2])

    def release(self):
        for path in self.signals.iterdir():
            path.unlink()


@pytest.fixture
def new_project(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(TOY)
    projects = []

    def make(name):
        projects.append(Project(tmp_path / name))
        return projects[-1]

    yield make
    for process in (process for project in projects for process in project.started):
        if process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        process.stdout.close()


@pytest.fixture
def small():
    """A real study of a second or so."""
    return {
        "kind": "operators",
        "box": 300,
        "cutoff": 0.15,
        "kept": ["f2", "delta2"],
        "missing": ["g2"],
        "realizations": 6,
        "points": 256,
        "precision": "double",
    }


@pytest.fixture
def project(new_project):
    return new_project("my café")


@pytest.fixture
def compile_latex(tmp_path):
    """Set files of tables in an article, and require that each is labelled and fits its page."""
    if not shutil.which("pdflatex"):
        pytest.skip("LaTeX is not installed")

    def compile_files(files):
        tables = [path.read_text() for path in files]
        assert tables and all(r"\label{tab:" in table for table in tables)
        body = "\\clearpage\n".join(tables)
        document = rf"\documentclass{{article}}\begin{{document}}{body}\end{{document}}"
        (tmp_path / "all.tex").write_text(document)
        command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "all.tex"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout
        assert not re.search(r"Overfull .hbox.*\n+ ?\[\] ?\n|Float too large", done.stdout), (
            done.stdout
        )

    return compile_files
