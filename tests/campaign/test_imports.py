"""Imports point one way, and have no cycles, also inside functions and under TYPE_CHECKING."""

import ast
import sys
from functools import cache
from graphlib import TopologicalSorter
from importlib import import_module
from pathlib import Path

import fieldshift
from fieldshift.campaign.imports import deferred

PACKAGE = Path(fieldshift.__file__).parent
SOURCES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}
ORDER = [
    "errors kinds",
    "files statistics",
    "operators",
    "lattice quadrature",
    "inference dali measurement",
    "forward",
    "posterior likelihood",
    "campaign",
    "report",
    "studies",
    "cli",
    "__main__",
]
LAYERS = {name: level for level, names in enumerate(ORDER) for name in names.split()}


@cache
def imports(module):
    found = set()
    for node in ast.walk(ast.parse(SOURCES[module].read_text())):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            inside = [f"{node.module}.{alias.name}" for alias in node.names]
            found |= {name if name in SOURCES else node.module for name in inside}
    return found & SOURCES.keys()


def within(names):
    return {m for m in SOURCES if any(f"{m}.".startswith(f"{name}.") for name in names)}


def test_imports_point_one_way():
    for module in within(f"fieldshift.{layer}" for layer in LAYERS):
        layer = module.split(".")[1]
        for other in {name.split(".")[1] for name in imports(module)} - {layer}:
            assert LAYERS[other] < LAYERS[layer], (module, other)


def test_no_modules_import_each_other():
    assert len(list(TopologicalSorter({m: imports(m) for m in SOURCES}).static_order())) > 100


def test_a_deferred_module_is_imported_at_its_first_use(tmp_path, monkeypatch):
    (tmp_path / "heavy.py").write_text("weight = 3")
    monkeypatch.syspath_prepend(tmp_path)
    with deferred("heavy"):
        heavy = import_module("heavy")
    assert "heavy" not in sys.modules
    assert heavy.weight == sys.modules.pop("heavy").weight == 3
