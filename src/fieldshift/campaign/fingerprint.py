"""Hashes of values, which change exactly when a result could."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

__all__ = ["fingerprint"]


def fingerprint(*values: Any) -> str:
    """A hash of JSON values, arrays and bytes, nested at will. A path stands for its contents."""
    return _digest(json.dumps(values, default=_plain).encode())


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
