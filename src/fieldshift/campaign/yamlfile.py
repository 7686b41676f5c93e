"""YAML as people expect it to read: ``1e-3`` is a number, keys are text, and no key comes twice."""

import re
from pathlib import Path
from typing import Any

import yaml

from fieldshift.campaign.textfiles import read_text
from fieldshift.errors import InputError

__all__ = ["read_yaml"]

TAG = "tag:yaml.org,2002:"
# The scalars of YAML 1.2. PyYAML follows 1.1, where 1e-3 is text, 010 is eight and `on` is true.
SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?\d+(_\d{3})*",
    "float": r"[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|\.(inf|Inf|INF))|\.(nan|NaN|NAN)",
    "merge": r"<<",
}


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers = {  # noqa: RUF012
        None: [(TAG + name, re.compile(f"({pattern})$")) for name, pattern in SCALARS.items()]
    }

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        lines: dict[str, int] = {}
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.tag != TAG + "merge":
                if key.value in lines:
                    problem = f"the key {key.value!r} is already on line {lines[key.value]}"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                key.tag, lines[key.value] = TAG + "str", key.start_mark.line + 1
        return node


_Loader.add_constructor(TAG + "int", lambda loader, node: int(node.value))


def read_yaml(path: Path) -> Any:
    """The contents of a YAML file, as plain lists, dictionaries, numbers and text."""
    text = read_text(path)
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        cure = "; indent with spaces, not tabs" if "'\\t'" in str(error.problem) else ""
        raise InputError(f"{path}, line {line}: {error.problem}{cure}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{path}: not YAML in UTF-8 ({str(error).splitlines()[0]})") from None
