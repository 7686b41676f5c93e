"""What a user's Python file imports, names and writes, read from its syntax alone."""

import ast
import re
from dataclasses import dataclass
from pathlib import Path

from fieldshift.errors import InputError

__all__ = ["Uses", "scan"]

WRITERS = re.compile(r"save\w*|to_csv|tofile|touch|write_(text|bytes)|\w*FileHandler")
WRITE_MODE = re.compile(r"[wax][bt+]*|r[bt]?\+b?|O_(WRONLY|RDWR|APPEND)")


@dataclass(frozen=True)
class Uses:
    imports: list[str]
    """Every module that an import statement could mean, with its packages."""
    strings: list[str]
    written: set[str]
    """The strings and variables that make up the paths that it writes to."""


def scan(file: Path) -> Uses:
    try:
        nodes = list(ast.walk(ast.parse(file.read_bytes()))) if file.suffix == ".py" else []
    except SyntaxError as error:
        raise InputError(f"{file}, line {error.lineno}: {error.msg}") from None
    constants = [node.value for node in nodes if isinstance(node, ast.Constant)]
    return Uses(_imports(nodes), [c for c in constants if isinstance(c, str)], _written(nodes))


def _imports(nodes: list[ast.AST]) -> list[str]:
    names = []
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            stem = "." * getattr(node, "level", 0) + (getattr(node, "module", None) or "")
            for alias in node.names:
                full = f"{stem}.{alias.name}" if stem.strip(".") else stem + alias.name
                names += [full[:end] for end, sign in enumerate(f"{full}.") if sign == "." and end]
    return names


def _written(nodes: list[ast.AST]) -> set[str]:
    written: set[str] = set()
    assigned: list[tuple[set[str], ast.AST]] = []
    for node in nodes:
        match node:
            case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name), args=arguments):
                settings = _words(*arguments, *node.keywords) if name == "open" else ()
                if WRITERS.fullmatch(name) or any(map(WRITE_MODE.fullmatch, settings)):
                    # The path is the object of ``path.write_text``, or else the first argument.
                    written |= _words(node.func, *([] if "write" in name else arguments[:1]))
            case ast.Assign(targets=targets, value=value):
                assigned.append((_words(*targets), value))
            case ast.arguments():
                pairs = zip(node.args[::-1], node.defaults[::-1], strict=False)
                assigned += [({argument.arg}, default) for argument, default in pairs]
    while more := _words(*(value for names, value in assigned if names & written)) - written:
        written |= more
    return written


def _words(*trees: ast.AST) -> set[str]:
    """The variables, attributes and strings in some expressions."""
    nodes = (node for tree in trees for node in ast.walk(tree))
    words = (getattr(node, field, None) for node in nodes for field in ("id", "attr", "value"))
    return {word for word in words if isinstance(word, str)}
