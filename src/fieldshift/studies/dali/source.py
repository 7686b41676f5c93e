"""A user's Python functions: which files decide their results, and how they are loaded."""

import importlib
import importlib.util
import sys
import sysconfig
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import chdir, contextmanager, suppress
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from fieldshift.campaign.fingerprint import fingerprint
from fieldshift.errors import InputError
from fieldshift.studies.dali.scanning import scan

__all__ = ["UserFunction", "describe_function", "user_code"]

INSTALLED = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]
LARGEST_READ = 50e6
"""Bytes. A larger data file is known by its size and its time of change."""


def describe_function(
    reference: tuple[Path, str], options: Mapping[str, Any], depends: Sequence[Path] = ()
) -> dict[str, Any]:
    """The arguments of a ``UserFunction``, found without running any of its code.

    Its digest covers its file, the user's own modules that this imports, and the files that any
    of them, or an option, names in a string and does not write to.
    """
    folder, text = reference
    place, _, name = text.rpartition(":")
    file = folder / Path(place).expanduser() if place.endswith(".py") else _module(place, folder)
    if file is None or not file.is_file():
        raise InputError(f"{text}: there is no {file or f'module {place}'}")
    modules, texts = [file], []
    written: set[str] = set()
    for module in modules:
        uses = scan(module)
        found = (_module(each, module.parent, file.parent, folder) for each in uses.imports)
        modules += [m for m in dict.fromkeys(found) if m and m not in modules and _is_own(m)]
        texts += uses.strings
        written |= uses.written
    texts += _strings(options)
    written.update(_strings([value for key, value in options.items() if key in written]))
    # A log that the model itself writes would make every run look new.
    texts = [each for each in texts if each not in written and not each.endswith(".log")]
    for path in depends:
        if not path.exists():
            raise InputError(f"depends: there is no {path}")
    data = [base / each for each in dict.fromkeys(texts) for base in (folder, file.parent)]
    data += [inner for path in depends for inner in (path, *sorted(path.rglob("*")))]
    digest = fingerprint(name, options, modules, list(filter(None, map(_contents, data))))
    return {
        "folder": str(folder),
        "place": str(file) if place.endswith(".py") else place,
        "name": name,
        "options": dict(options),
        "modules": [str(module) for module in modules if _is_own(module)],
        "digest": digest,
    }


@dataclass
class UserFunction:
    """Loaded at its first call, in whichever process makes that."""

    folder: str
    place: str
    name: str
    options: dict[str, Any]
    modules: list[str]
    digest: str

    @cached_property
    def loaded(self) -> Callable[[Any], Any]:
        function = getattr(_load(self.place, self.digest), self.name, None)
        if not callable(function):
            raise InputError(f"{self.place} has no function {self.name!r}")
        return partial(function, **self.options)

    def __call__(self, argument: Any) -> Any:
        return self.loaded(argument)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "loaded"}


@contextmanager
def user_code(functions: Sequence[UserFunction]) -> Iterator[None]:
    """Run in the config's folder with the user's modules importable, and forget them afterwards."""
    path, bytecode, before = sys.path[:], sys.dont_write_bytecode, set(sys.modules)
    homes = [str(Path(each.place).parent) for each in functions if each.place.endswith(".py")]
    # Bytecode is judged by size and whole seconds, so it can hide a quick edit.
    sys.path[:0], sys.dont_write_bytecode = [*homes, functions[0].folder], True
    importlib.invalidate_caches()
    try:
        with chdir(functions[0].folder):
            for function in functions:
                _ = function.loaded  # so that a fault in the file is not blamed on a point
            yield
    finally:
        sys.path[:], sys.dont_write_bytecode = path, bytecode
        own = {module for function in functions for module in function.modules}
        for name in sys.modules.keys() - before:
            if getattr(sys.modules[name], "__file__", None) in own:
                del sys.modules[name]
        _load.cache_clear()


@cache
def _load(place: str, digest: str) -> Any:
    try:
        if not place.endswith(".py"):
            return importlib.import_module(place)
        name = Path(place).stem
        name = f"{name}_{digest}" if name in sys.modules else name
        spec = importlib.util.spec_from_file_location(name, place)
        assert spec is not None
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        exec(compile(Path(place).read_bytes(), place, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise InputError(f"{place} raised {type(error).__name__} on import ({error})") from error
    return module


def _module(name: str, *folders: Path) -> Path | None:
    """The file of a module: in one of ``folders``, or wherever Python would find it."""
    parts = name.lstrip(".").split(".")
    if level := len(name) - len(name.lstrip(".")):
        bases = [[folders[0], *folders[0].parents][level - 1]]
    else:
        bases = list(folders)
        with suppress(ImportError, ValueError):
            spec = importlib.util.find_spec(parts[0])
            if spec and spec.has_location and spec.origin and spec.parent == "":
                return next(_files(bases, parts), Path(spec.origin))
            bases += [
                Path(home).parent for home in (spec and spec.submodule_search_locations) or ()
            ]
    return next(_files(bases, parts), None)


def _files(bases: list[Path], parts: list[str]) -> Iterator[Path]:
    for base in bases:
        stem = base.joinpath(*parts)
        options = [stem / "__init__.py", Path(f"{stem}.py"), *stem.parent.glob(f"{stem.name}.*so")]
        yield from filter(Path.is_file, options)


def _is_own(file: Path) -> bool:
    libraries = [*INSTALLED, Path(__file__).parents[3]]
    return not any(file.is_relative_to(library) for library in libraries)


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _strings(item)


def _contents(path: Path) -> Path | tuple[int, int] | None:
    with suppress(OSError, ValueError):
        if path.is_file():
            facts = path.stat()
            return path if facts.st_size < LARGEST_READ else (facts.st_size, facts.st_mtime_ns)
    return None
