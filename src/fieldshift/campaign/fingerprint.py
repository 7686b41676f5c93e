"""Hashes that change exactly when a result could."""

import hashlib
import importlib.util
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

__all__ = ["fingerprint", "source_fingerprint"]

SOURCE_SUFFIXES = (".py", ".txt", ".csv", ".json", ".yaml", ".html", ".css")


def fingerprint(*values: Any) -> str:
    """A hash of JSON values, arrays and bytes, nested at will. A path stands for its contents."""
    return _digest(json.dumps(values, default=_plain).encode())


def source_fingerprint(names: Iterable[str]) -> str:
    """A hash of the source of some modules and packages, wherever they are installed."""
    sources = []
    for name in sorted(set(names)):
        spec = importlib.util.find_spec(name)
        if spec is None or spec.origin is None:
            raise ModuleNotFoundError(name)
        files = [Path(spec.origin)]
        if spec.submodule_search_locations is not None:
            files = sorted(files[0].parent.rglob("[!.]*"))
        sources.append([file for file in files if file.suffix in SOURCE_SUFFIXES])
    return fingerprint(sources)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:20]


def _plain(value: Any) -> Any:
    match value:
        case np.ndarray() if value.dtype.kind in "OUT":
            return [value.shape, value.tolist()]
        case np.ndarray():
            return [value.shape, value.dtype.str, _digest(value.tobytes())]
        case np.generic():
            return value.item()
        case bytes():
            return _digest(value)
        case Path():
            return value.read_bytes() if value.is_file() else None
        case Mapping():
            return dict(value)
    raise TypeError(f"cannot fingerprint a {type(value).__name__}")
