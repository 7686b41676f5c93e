"""A key covers the code that a job runs, and no other."""

import ast
import importlib
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import fieldshift
from fieldshift.campaign.code import trace_code
from fieldshift.campaign.config import load_study

PACKAGE = {
    "__init__.py": "from pack.maths import scaled, unused\n",
    "task.py": '''
        """A task."""
        from typing import TYPE_CHECKING
        from pack import scaled, whole
        if TYPE_CHECKING:
            from pack.tables import Table

        def task(x: "Table") -> float:
            """Its docstring."""
            from .late import offset
            return scaled(x) + offset + whole.by_name("one")

        def other_task():
            return 10
    ''',
    "maths.py": """
        from math import sin as wave
        FACTORS = {"a": 20}
        FACTORS["b"] = 30

        def register(function):
            FACTORS["c"] = function

        @register
        def registered():
            return 40

        def scaled(x):
            return FACTORS["a"] * wave(x)  # a comment

        def unused():
            return 50
    """,
    "late.py": "offset = 60\nbeside = 70\n",
    "whole.py": "def one():\n    return 80\ndef by_name(name):\n    return globals()[name]()\n",
    "tables.py": "class Table:\n    width = 90\n",
}
HARMLESS = ["A task", "Its docstring", "a comment", "float", "10", "50", "70", "90"]
DECISIVE = ["20", "30", "40", "60", "80", "sin"]


@pytest.mark.parametrize("word", HARMLESS + DECISIVE)
def test_only_an_edit_to_code_that_runs_changes_the_hash(tmp_path, monkeypatch, word):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "pack").mkdir()

    def write(change):
        for name, text in PACKAGE.items():
            text = text.replace("\n        ", "\n").rstrip(" ")
            (tmp_path / "pack" / name).write_text(text.replace(word, word + change))
        importlib.invalidate_caches()

    write("")
    code = trace_code(["pack.task:task"])
    write("1")
    assert code.is_unchanged() == (word in HARMLESS)


STUDIES = [
    {
        "kind": "operators",
        "box": 300,
        "cutoff": 0.1,
        "kept": "delta3",
        "missing": "k3",
        "points": 64,
    },
    {"kind": "mocks", "box": 300, "cutoff": 0.1, "growth": 0.1, "truth": {"f2": 1}, "kept": "f2"},
]


@pytest.mark.parametrize("block", STUDIES)
def test_every_file_whose_functions_a_job_calls_is_in_its_key(block, tmp_path):
    """The profiler sees what really runs, with none of the tracing's assumptions."""
    from fieldshift.campaign.job import Context

    own = Path(fieldshift.__file__).parent
    for job in load_study(block).jobs():
        module, function = job.task.split(":")
        task, called = getattr(importlib.import_module(module), function), set()
        context = Context(None, 1, range(1), {}, tmp_path)
        task(job.inputs, context)  # imports and compiles
        sys.setprofile(lambda frame, *_, called=called: called.add(Path(frame.f_code.co_filename)))
        try:
            task(job.inputs, context)
        finally:
            sys.setprofile(None)
        called = {path for path in called if path.is_relative_to(own) and path.name != "job.py"}
        assert called and called <= set(trace_code([job.task]).files)


def test_no_key_changes_with_comments_docstrings_or_the_code_of_tables(tmp_path):
    copy = tmp_path / "fieldshift"
    shutil.copytree(Path(fieldshift.__file__).parent, copy, ignore=shutil.ignore_patterns("__py*"))
    tasks = sorted({job.task for block in STUDIES for job in load_study(block).jobs()})
    for path in copy.rglob("*.py"):
        tree = ast.parse(path.read_text())
        for node in ast.walk(tree):
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
                node.value.value = "Another docstring."
        shows = path.stem in ("tables", "report", "figures", "safe_cutoff", "style")
        path.write_text(f"# A comment\n{ast.unparse(tree)}\n" + "print('an edit')\n" * shows)
    script = f"from fieldshift.campaign.code import *; print(trace_code({tasks}).digest)"
    edited = subprocess.check_output([sys.executable, "-B", "-c", script], cwd=tmp_path, text=True)
    assert edited.strip() == trace_code(tasks).digest
