"""Imports point one way, and no code can change a result without changing its name."""

import ast
from functools import cache
from pathlib import Path

import pytest

import fieldshift
from fieldshift.campaign.batches import modules
from fieldshift.campaign.config import load_config
from fieldshift.campaign.plan import presenting_code

PACKAGE = Path(fieldshift.__file__).parent
SOURCES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}
LAYERS = {"errors": 0, "operators": 1, "lattice": 2, "quadrature": 2, "inference": 3, "dali": 3}
LAYERS |= {"posterior": 4, "campaign": 5, "report": 6, "cli": 7, "__main__": 8}

IDLE_IN_JOBS = {
    # These name and keep a model's calls, and do no arithmetic.
    "dali": [
        f"fieldshift.campaign.{m}"
        for m in ("fingerprint", "kinds.dali.cache", "kinds.dali.scanning")
    ],
    # Only the tables call posterior.prediction, which imports this.
    "mocks": ["fieldshift.dali"],
}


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


def unhashed(names):
    hashed = within(names)
    return set().union(*map(imports, hashed)) - hashed - {"fieldshift.errors"}


def test_imports_point_one_way():
    for module in within(f"fieldshift.{layer}" for layer in LAYERS):
        layer = module.split(".")[1]
        for other in {name.split(".")[1] for name in imports(module)} - {layer}:
            assert LAYERS[other] < LAYERS[layer], (module, other)


@pytest.mark.parametrize("name", load_config(full=True).studies)
def test_all_code_behind_a_result_is_in_its_hash(name):
    study = load_config(full=True).studies[name]
    computing = {modules(job) for job in study.jobs()}
    for names in computing:
        assert unhashed(names) <= {"fieldshift.campaign.job", *IDLE_IN_JOBS.get(study.kind, ())}
    # The rest of the campaign only reads files into jobs' inputs, and carries records.
    left = unhashed([*presenting_code(study, study.kind), *set().union(*computing)])
    assert {m for m in left if m.rpartition(".")[0] != "fieldshift.campaign"} == set()
