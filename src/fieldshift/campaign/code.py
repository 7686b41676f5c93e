"""The code that a function runs, as a hash that no comment, docstring or unrelated edit changes.

From the function, names are followed through imports to whole top-level definitions. Where that
cannot be done from the text alone, the whole module or package counts.
"""

import ast
import importlib.util
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path

from fieldshift.campaign.fingerprint import fingerprint

__all__ = ["Code", "trace_code"]

DATA = (".txt", ".csv", ".json", ".yaml", ".html", ".css")
EVERYTHING, ON_IMPORT = "*", ""
# Other decorators may register what they decorate, which then runs without being named.
INERT_DECORATORS = {"cache", "contextmanager", "dataclass", "intrinsic", "kernel", "njit"}

Name = tuple[str, str]
"""A module, and a name in it. An empty module stands for the one in which the name is used."""


@dataclass(frozen=True)
class Code:
    roots: tuple[str, ...]
    digest: str
    files: tuple[Path, ...]
    text: str
    """A hash of those files as they stand, which is far quicker to check."""

    def is_unchanged(self) -> bool:
        return fingerprint(self.files) == self.text or trace_code(self.roots).digest == self.digest


def trace_code(roots: Iterable[str]) -> Code:
    """Hash all that ``roots`` reach inside fieldshift and their own packages.

    Args:
        roots: Each is ``module:name``, or a module or package that counts whole, with its data.
    """
    roots = tuple(sorted(set(roots)))
    followed = {"fieldshift", *(root.partition(":")[0].partition(".")[0] for root in roots)}
    waiting = [(root.partition(":")[0], root.partition(":")[2] or EVERYTHING) for root in roots]
    modules: dict[str, _Module] = {}
    found: dict[Name, object] = {}
    while waiting:
        module_name, name = reached = waiting.pop()
        if reached in found:
            continue
        found[reached] = None
        if module_name.partition(".")[0] not in followed:
            continue
        if module_name not in modules:
            modules[module_name] = _read(module_name)
            waiting.append((module_name, ON_IMPORT))
        module = modules[module_name]
        if name == EVERYTHING:
            waiting += [(module_name, each) for each in (*module.definitions, *module.children())]
            found[reached] = fingerprint(module.data())
        elif name in module.definitions:
            found[reached] = [each.syntax for each in module.definitions[name]]
            for definition in module.definitions[name]:
                waiting += [(where or module_name, what) for where, what in definition.uses]
        elif name in module.children():
            waiting.append((f"{module_name}.{name}", EVERYTHING))
        else:
            waiting.append((module_name, EVERYTHING))
    files = tuple(modules[name].path for name in sorted(modules))
    return Code(roots, fingerprint(sorted(found.items())), files, fingerprint(files))


@dataclass
class _Definition:
    syntax: str
    uses: set[Name] = field(default_factory=set)


@dataclass(frozen=True)
class _Module:
    path: Path
    definitions: dict[str, list[_Definition]]

    def children(self) -> list[str]:
        inside = self._inside()
        modules = [p for p in inside if p.suffix == ".py" or (p / "__init__.py").exists()]
        return [path.stem for path in modules if path != self.path]

    def data(self) -> list[Path]:
        return [path for path in self._inside() if path.suffix in DATA]

    def _inside(self) -> list[Path]:
        return sorted(self.path.parent.glob("[!.]*")) if self.path.stem == "__init__" else []


def _read(name: str) -> _Module:
    top, *inner = name.split(".")
    spec = importlib.util.find_spec(top)
    for part in inner:  # without importing the packages on the way
        spec = spec and PathFinder.find_spec(part, list(spec.submodule_search_locations or ()))
    if spec is None:
        raise ModuleNotFoundError(name)
    path = Path(
        spec.origin or Path(next(iter(spec.submodule_search_locations or ())), "__init__.py")
    )
    source = path.read_bytes() if path.suffix == ".py" and path.exists() else b""
    return _Module(
        path, _definitions(source, name if path.stem == "__init__" else name.rpartition(".")[0])
    )


@cache
def _definitions(source: bytes, package: str) -> dict[str, list[_Definition]]:
    definitions: dict[str, list[_Definition]] = defaultdict(list, {ON_IMPORT: []})
    for statement in _statements(ast.parse(source).body):
        if isinstance(statement, ast.Import | ast.ImportFrom):
            for alias, origin in _imports(statement, package):
                definitions[alias].append(_Definition(":".join(origin), {origin}))
            continue
        definition = _Definition("")
        definition.syntax = fingerprint(_syntax(statement, definition.uses, package))
        for name in _defined(statement):
            definitions[name].append(definition)
    for definition in (each for group in definitions.values() for each in group):
        if definition.uses & {("", "globals"), ("", "eval")}:
            definition.uses.add(("", EVERYTHING))
        # The other names are local or built in.
        definition.uses = {
            (where, what)
            for where, what in definition.uses
            if where or what in definitions or what == EVERYTHING
        }
    return dict(definitions)


def _statements(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in body:
        if isinstance(statement, ast.If) and ast.unparse(statement.test) == "TYPE_CHECKING":
            yield from _statements(statement.body + statement.orelse)
        elif not _is_docstring(statement):
            yield statement


def _imports(node: ast.Import | ast.ImportFrom, package: str) -> Iterator[tuple[str, Name]]:
    for alias in node.names:
        if isinstance(node, ast.Import):
            yield alias.asname or alias.name.partition(".")[0], (alias.name, EVERYTHING)
        else:
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            local = ON_IMPORT if alias.name == EVERYTHING else alias.asname or alias.name
            yield local, (module, alias.name)


def _defined(statement: ast.stmt) -> list[str]:
    """The names through which a statement takes effect."""
    match statement:
        case ast.FunctionDef() | ast.ClassDef():
            calls = {ast.unparse(each).partition("(")[0] for each in statement.decorator_list}
            return [statement.name] if calls <= INERT_DECORATORS else [statement.name, ON_IMPORT]
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return [name]
    nodes = [node for node in ast.walk(statement) if isinstance(node, ast.Name)]
    return [ON_IMPORT, *sorted({node.id for node in nodes if isinstance(node.ctx, ast.Store)})]


def _syntax(node: object, uses: set[Name], package: str) -> object:
    """A tree without docstrings and signatures' types, the same in every version of Python."""
    if isinstance(node, list):
        return [_syntax(each, uses, package) for each in node if not _is_docstring(each)]
    if not isinstance(node, ast.AST):
        return repr(node)
    if isinstance(node, ast.Name):
        uses.add(("", node.id))
        return node.id
    if isinstance(node, ast.arg):
        return node.arg
    if isinstance(node, ast.Import | ast.ImportFrom):
        uses.update(origin for _, origin in _imports(node, package))
    parts: list[object] = [type(node).__name__]
    for name, value in ast.iter_fields(node):
        if value is not None and value != [] and name not in ("returns", "ctx"):
            parts += name, _syntax(value, uses, package)
    return parts


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
