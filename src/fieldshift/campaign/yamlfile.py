"""YAML 1.2, where ``1e-3`` is a number, with keys that are text and limits on what it can cost."""

import re
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, MappingNode, Node, ScalarNode
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from fieldshift.campaign.textfiles import read_text
from fieldshift.errors import InputError

__all__ = ["parse_yaml", "read_yaml"]

MAX_DEPTH = 30
MAX_REPEATED = 200_000
"""The characters that aliases may add to a text."""
TOO_DEEP = f"is nested more than {MAX_DEPTH} deep, or an alias is inside its own anchor; flatten it"

TAG = "tag:yaml.org,2002:"
# Names such as 2027-01-02 and 1_2 are not dates and numbers.
NAME = re.compile(r"\d{4}-.*|[\d_]*_(?!\d{3}(_|$))[\d_]*|=")


def read_yaml(path: Path) -> Any:
    """The contents of a YAML file, as plain lists, dictionaries, numbers and text."""
    return parse_yaml(read_text(path), path)


def parse_yaml(text: str, source: object) -> Any:
    """The same for ``text``. Errors begin with ``source``, which says where it came from."""
    yaml = YAML(typ="safe", pure=True)
    yaml.composer.warn_double_anchors = False
    try:
        if (root := yaml.compose(text)) is None:
            return None
        _prepare(root, room=2 * len(text) + MAX_REPEATED, depth=0)
        return yaml.constructor.construct_document(root)
    except MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        cure = "; indent with spaces, not tabs" if "'\\t'" in str(error.problem) else ""
        raise InputError(f"{source}, line {line}: {error.problem}{cure}") from None
    except RecursionError:
        raise InputError(f"{source}: {TOO_DEEP}") from None
    except (YAMLError, ValueError, LookupError, AssertionError) as error:
        problem = str(error).partition("\n")[0]
        raise InputError(f"{source}: not YAML in UTF-8 ({problem})") from None


def _prepare(node: Node, room: int, depth: int) -> int:
    """Walk a document as its aliases expand it, before it is built. Returns the room left."""
    if depth > MAX_DEPTH:
        raise _problem(node, TOO_DEEP)
    if room < 0:
        raise _problem(node, f"aliases repeat over {MAX_REPEATED} characters; use fewer of them")
    if isinstance(node, ScalarNode):
        if NAME.fullmatch(node.value):
            node.tag = TAG + "str"
        return room - len(node.value) - 1
    for child in _entries(node) if isinstance(node, MappingNode) else node.value:
        room = _prepare(child, room, depth + 1)
    return room - 1


def _entries(mapping: MappingNode) -> list[Node]:
    """Its keys, made text, and its values. The library misses repeated keys beside a ``<<``."""
    lines: dict[str, int] = {}
    for key, _ in mapping.value:
        if not isinstance(key, ScalarNode):
            raise _problem(key, "a key must be a name; put it in quotes")
        if key.value in lines:
            raise _problem(key, f"the key {key.value!r} is already on line {lines[key.value]}")
        lines[key.value] = key.start_mark.line + 1
        if key.tag != TAG + "merge":
            key.tag = TAG + "str"
    return [node for entry in mapping.value for node in entry]


def _problem(node: Node, problem: str) -> MarkedYAMLError:
    return MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
