import ast
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "src" / "fieldshift"
FIELD = {"operators", "lattice", "quadrature"}
NUMERICAL = FIELD | {"inference", "posterior", "dali"}
MAY_IMPORT = {
    "operators": set(),
    "lattice": {"operators"},
    "quadrature": {"operators"},
    "inference": FIELD,
    "dali": set(),
    "posterior": FIELD | {"inference", "dali"},
    "campaign": NUMERICAL,
    "report": NUMERICAL | {"campaign"},
}


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_imports_point_one_way(package):
    used = {
        node.module.split(".")[1]
        for path in (SOURCE / package).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("fieldshift.")
    }
    assert used - {package, "errors"} <= MAY_IMPORT[package]
