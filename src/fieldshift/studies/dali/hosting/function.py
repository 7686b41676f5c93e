"""A user's function, and how it is loaded and called in the process that hosts it."""

import importlib
import importlib.util
import os
import secrets
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from time import time
from typing import Any, Literal, NamedTuple

import numpy as np

from fieldshift.dali.keywords import of_array
from fieldshift.errors import InputError, about
from fieldshift.studies.dali.hosting.process import Beacon
from fieldshift.studies.dali.hosting.uses import Use, trust
from fieldshift.studies.dali.hosting.watcher import Watcher

__all__ = ["THREADS", "Part", "UserFunction", "arrays", "call", "load", "loaded", "probe", "uses"]

FIRST_LIMIT, LATER_LIMIT = 600, 60
"""The least seconds, by default, for an import or the first call after it, and for later calls."""
FACTOR = 100
"""By default a call may also take that many times as long as expected, or as the slowest so far."""
THREADS = "_THREADS"
MOST_VALUES = 100_000
"""Of one result that are compared."""


class Part(NamedTuple):
    """One Python function. A study's model has one for each probe, and for a moving covariance."""

    reference: str
    """``file.py:function`` or ``package.module:function``."""
    options: dict[str, Any] = {}  # noqa: RUF012
    vectorized: bool = False
    parameters: Sequence[str] | None = None
    """Those that it may take; once it is loaded, those that it does."""
    role: str = ""
    size: int = 0
    """Of its result, once it has been probed."""
    failure: str = ""
    """Why it has none."""
    seconds: float = np.inf
    """Of its quickest call so far."""


@dataclass(frozen=True)
class UserFunction:
    role: Literal["model", "derivatives", "systematic"]
    folder: Path
    """That of the config, in which it runs."""
    parts: Sequence[Part]
    names: tuple[str, ...]
    """Of the numbers in its argument."""
    points: Sequence[np.ndarray]
    """Where it is probed. Each has alternatives as rows, of which the first that works is taken."""
    depends: Sequence[Path] = ()
    timeout: float | None = None
    """Seconds that one call may take. By default the limit follows the calls' own times."""
    seconds: float = 0
    """That the user expects a call to take."""
    threads: dict[str, str] = field(
        default_factory=lambda: {k: v for k, v in os.environ.items() if k.endswith(THREADS)}
    )
    """The variables that set the libraries' threads where the run starts. Jobs have their own."""

    def limit(self, least: float, slowest: float = 0) -> float:
        return self.timeout or max(least, FACTOR * self.seconds, FACTOR * slowest)

    def subject(self, *parts: Part) -> str:
        """Its name in a message, or that of some of its parts."""
        return " or ".join(f"the {p.role or self.role} {p.reference}" for p in parts or self.parts)


class _Loaded:
    here: "_Loaded"
    """A process hosts one function, with all its parts."""

    def __init__(self, user: UserFunction, known: Sequence[Use], log: Path | None) -> None:
        self.user, self.started, self.slowest = user, time(), 0.0
        self.limit = user.limit(FIRST_LIMIT)
        self.watcher = Watcher(user.folder, known, log, user.depends)
        self.watcher.note_module("numpy", Path(np.__file__))
        self.functions, self.parts = [], list(user.parts)
        alone = sum(not part.role for part in user.parts) == 1
        for place, part in enumerate(user.parts):
            function = self.watched(partial(_import, user.folder, part), np.empty(0), place)
            names = tuple(user.names if part.parameters is None else part.parameters)
            if user.role == "model" and user.names:
                with about(user.subject(part)):
                    function, names = of_array(function, names, alone=alone)
            self.functions.append(function)
            self.parts[place] = part._replace(parameters=names)

    def watched(self, function: Callable[[Any], Any], argument: Any, part: int) -> Any:
        watcher, beacon = self.watcher, Beacon.here
        watcher.began = began = time()
        beacon.show(began, self.limit, np.asarray(argument), part)
        try:
            return function(argument)
        finally:
            if watcher.commands:
                watcher.note_commands()
            watcher.began = beacon.state[0] = 0
            if (seconds := time() - began) > self.slowest and np.size(argument):
                self.slowest = seconds
                self.limit = self.user.limit(LATER_LIMIT, seconds)


def load(user: UserFunction, known: Sequence[Use], logs: Path | None = None) -> None:
    """Make this process the function's host. Uses beyond the ``known`` go to a log in ``logs``."""
    os.chdir(user.folder)
    sys.dont_write_bytecode = True
    trust(known)
    _Loaded.here = _Loaded(user, known, logs and logs / f"{secrets.token_hex(8)}.uses")


def loaded() -> UserFunction:
    """The function that this process hosts, with all that has been learnt of its parts."""
    return replace(_Loaded.here.user, parts=_Loaded.here.parts)


def call(argument: Any, /, part: int = 0) -> Any:
    """One part of the function that this process hosts."""
    return _Loaded.here.watched(_Loaded.here.functions[part], argument, part)


def arrays(argument: Any, part: int = 0) -> Any:
    """``call``, with a result that needs none of the user's modules."""
    if _Loaded.here.user.role == "derivatives":
        return [np.asarray(tensor, dtype=float) for tensor in call(argument)]
    return np.asarray(call(argument, part), dtype=float)


def probe(backwards: bool = False) -> np.ndarray:
    """The function at its points, one a row. A failure gives NaN; a job will explain it."""
    user, step = _Loaded.here.user, -1 if backwards else 1
    columns = []
    for part in range(len(user.parts)):
        rows = [_first_that_works(part, alternatives) for alternatives in user.points[::step]][
            ::step
        ]
        size = max(map(len, rows))
        columns.append([row if len(row) == size else np.full(size, np.nan) for row in rows])
    return np.hstack(columns)


def uses() -> list[Use]:
    """All that the function has opened so far, and the files that its settings name."""
    user, watcher = _Loaded.here.user, _Loaded.here.watcher
    inside = [path for folder in user.depends for path in sorted(folder.rglob("*"))]
    texts = _strings([part.options for part in user.parts])
    for path in (*inside, *(user.folder / text for text in texts)):
        with suppress(OSError, ValueError):
            if path.is_file() and "__pycache__" not in path.parts:
                watcher.note(path, since=_Loaded.here.started)
    listed = [Use.of(path, user.folder) for path in user.depends if path.is_file()]
    return [*watcher.uses, *listed]


def _first_that_works(place: int, alternatives: np.ndarray) -> np.ndarray:
    user, parts, values = _Loaded.here.user, _Loaded.here.parts, np.empty(0)
    part = parts[place]
    for point in alternatives[:, [user.names.index(name) for name in part.parameters or ()]]:
        argument = float(point[0]) if user.role == "systematic" else point.copy()
        began = time()
        try:
            with np.errstate(all="ignore"):
                result = arrays(point[None].copy() if part.vectorized else argument, place)
            values = np.concatenate(result if isinstance(result, list) else [result], axis=None)
        except (Exception, SystemExit) as error:
            parts[place] = parts[place]._replace(failure=f"{type(error).__name__} ({error})")
            continue
        parts[place] = part._replace(size=len(values), seconds=min(part.seconds, time() - began))
        if np.isfinite(values).all():
            break
    return np.where(np.isfinite(values), values, np.nan)[:: 1 + len(values) // MOST_VALUES]


def _import(folder: Path, part: Part, _: object) -> Callable[[Any], Any]:
    place, _, name = part.reference.rpartition(":")
    file = folder / Path(place).expanduser() if place.endswith(".py") else None
    if file and not file.is_file():
        raise InputError(f"{part.reference}: there is no {file}")
    sys.path[:0] = [str(file.parent if file else folder), str(folder)]
    try:
        module = _import_file(file) if file else importlib.import_module(place)
    except SyntaxError as error:
        raise InputError(f"{error.filename}, line {error.lineno}: {error.msg}") from None
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{place}.".startswith(f"{error.name}."):
            raise InputError(f"{part.reference}: there is no module {place}") from None
        raise InputError(f"{place} raised {type(error).__name__} on import ({error})") from error
    if not callable(function := getattr(module, name, None)):
        raise InputError(f"{place} has no function {name!r}")
    return partial(function, **part.options)


def _import_file(file: Path) -> Any:
    name = f"{file.stem}_of_the_study" if file.stem in sys.modules else file.stem
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec is not None and spec.loader is not None
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _strings(value: Any) -> list[str]:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return [text for item in items for text in _strings(item)]
    return [value] if isinstance(value, str) else []
