"""Hashes of values, which change exactly when a result could."""

import hashlib
import json
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from fieldshift.errors import InputError
from fieldshift.files import write_whole

__all__ = ["fingerprint"]

# The bytes from which a file's hash is remembered.
LARGE = 2**24
# A file that changed within these seconds could change again and keep its times.
SETTLED = 3


def fingerprint(*values: Any) -> str:
    """A hash of JSON values, arrays and bytes, nested at will. A path stands for its contents."""
    return _digest(json.dumps(values, default=_plain).encode())


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:20]


def _file_digest(path: Path) -> str:
    """A large file is read again only if the file system shows any change to it."""
    stat, memo = path.stat(), None
    if stat.st_size >= LARGE and time.time() > stat.st_ctime + SETTLED:
        from platformdirs import user_cache_path

        state = str(path.resolve()), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
        memo = user_cache_path("fieldshift") / "hashes" / fingerprint(state)
        with suppress(OSError):
            return memo.read_text()
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()[:20]
    if memo:
        with suppress(InputError):
            write_whole(memo, digest)
    return digest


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
            return _file_digest(value) if value.is_file() else None
        case Mapping():
            return dict(value)
    raise TypeError(f"cannot fingerprint a {type(value).__name__}")
