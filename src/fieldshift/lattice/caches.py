"""Machine code, kept between processes where that is possible.

An entry is one file, written whole, named by all that it depends on, and read only if it matches
its checksum. So nothing relies on a lock, and a cache that is absent, read-only or damaged costs
only time.
"""

import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import binding
from numba.core import caching, compiler, serialize
from numba.core.runtime import rtsys
from platformdirs import user_cache_path

from fieldshift.errors import InputError
from fieldshift.files import write_whole

__all__ = ["FEATURES", "PROCESSOR", "cached", "kernel"]

PACKAGE = Path(__file__).parent
# A kernel holds constants and inlined functions from all over this package.
SOURCE = sha256(b"".join(path.read_bytes() for path in sorted(PACKAGE.rglob("*.py")))).hexdigest()

# This machine's, unless Numba has been told to compile for another.
PROCESSOR: str = vars(numba.config)["CPU_NAME"] or binding.get_host_cpu_name()
FEATURES: str = vars(numba.config)["CPU_FEATURES"]
if FEATURES is None:
    FEATURES = binding.get_host_cpu_features().flatten()


def kernel(function: Callable[..., None]) -> Any:
    """Compile with Numba, and cache the machine code.

    A kernel that allocates an array is slower to load, as it brings in much more of Numba.
    """
    dispatcher: Any = numba.njit(function, error_model="numpy", fastmath={"contract", "reassoc"})
    dispatcher._cache = _KernelCache(f"{function.__module__}.{function.__name__}")
    return dispatcher


class _KernelCache(caching.NullCache):
    """Numba's own fails with no folder or a damaged file, and mixes up simultaneous writers."""

    def __init__(self, name: str) -> None:
        self._name = name

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        if (content := _read(_name(self._name, sig))) is None:
            return None
        rtsys.initialize(target_context)
        return compiler.CompileResult._rebuild(target_context, *pickle.loads(content))

    def save_overload(self, sig: Any, cres: Any) -> None:
        _write(_name(self._name, sig), serialize.dumps(cres._reduce()))


def cached(key: object, make: Callable[[], bytes]) -> bytes:
    """What ``make`` gave for this key, with this package and these tools on this processor."""
    if (content := _read(name := _name(key))) is None:
        _write(name, content := make())
    return content


def _name(*key: object) -> str:
    tools = sys.version, numba.__version__, binding.llvm_version_info, np.__version__
    return (
        f"{sha256(repr((key, SOURCE, PROCESSOR, FEATURES, tools)).encode()).hexdigest()[:24]}.code"
    )


def _folders() -> list[Path]:
    """The user's, unless there is no home to put it in, and then the install's."""
    folders = user_cache_path("fieldshift"), PACKAGE.resolve() / "__pycache__"
    return [folder for folder in folders if folder.is_absolute()]


def _read(name: str) -> bytes | None:
    for folder in _folders():
        with suppress(OSError):
            checksum, _, content = (folder / name).read_bytes().partition(b"\n")
            if checksum == sha256(content).hexdigest().encode():
                return content
    return None


def _write(name: str, content: bytes) -> None:
    for folder in _folders():
        with suppress(InputError):
            return write_whole(
                folder / name, sha256(content).hexdigest().encode() + b"\n" + content
            )
    return None
