"""Imports of large libraries, in a process that is fieldshift's own and has just begun."""

import gc
from importlib import import_module

__all__ = ["preload"]


def preload(*modules: str) -> None:
    """Keep them from the garbage collector, which would search them now, in forks and at exit."""
    gc.disable()
    for module in modules:
        import_module(module)
    gc.freeze()
    gc.enable()
