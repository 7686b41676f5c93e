"""Imports of large libraries, in a process that is fieldshift's own and has just begun."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any

__all__ = ["deferred", "preload"]


def preload(*modules: str) -> None:
    """Keep them from the garbage collector, which would search them now, in forks and at exit."""
    gc.disable()
    for module in modules:
        import_module(module)
    gc.freeze()
    gc.enable()


@contextmanager
def deferred(name: str) -> Iterator[None]:
    """In this block ``import name`` gives a stand-in, which imports it when it is first used.

    The ``LazyLoader`` of importlib would load it at the import statement.
    """
    stand_in = ModuleType(name)

    def withdraw() -> None:
        if sys.modules.get(name) is stand_in:
            del sys.modules[name]

    def attribute(key: str) -> Any:
        withdraw()
        return getattr(import_module(name), key)

    vars(stand_in)["__getattr__"] = attribute
    sys.modules.setdefault(name, stand_in)
    try:
        yield
    finally:
        withdraw()
