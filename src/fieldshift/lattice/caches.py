"""Compiled kernels and measured FFT plans, kept between processes where that is possible.

An entry is one file, written whole, named by all that it depends on, and read only if it matches
its checksum. So nothing relies on a lock, and a cache that is absent, read-only or damaged costs
only time.
"""

import fcntl
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite.binding import get_host_cpu_name
from numba.core import caching, compiler, serialize
from numba.core.runtime import rtsys
from platformdirs import user_cache_path

from fieldshift.errors import InputError
from fieldshift.files import write_whole

__all__ = ["kernel", "row_transform"]

PACKAGE = Path(__file__).parent
# A kernel holds constants and inlined functions from all over this package.
SOURCE = sha256(b"".join(path.read_bytes() for path in sorted(PACKAGE.rglob("*.py")))).hexdigest()
# Below this length a measured plan saves less than measuring takes.
SHORTEST_MEASURED = 48


def kernel(function: Callable[..., None]) -> Any:
    """Compile with Numba, and cache the machine code."""
    dispatcher: Any = numba.njit(function, error_model="numpy", fastmath={"contract", "reassoc"})
    dispatcher._cache = _KernelCache(f"{function.__module__}.{function.__name__}")
    return dispatcher


class _KernelCache(caching.NullCache):
    """Numba's own fails with no folder or a damaged file, and mixes up simultaneous writers."""

    def __init__(self, name: str) -> None:
        self._name = name

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        if (content := _read(self._entry(sig, target_context.codegen()))) is None:
            return None
        rtsys.initialize(target_context)
        return compiler.CompileResult._rebuild(target_context, *pickle.loads(content))

    def save_overload(self, sig: Any, cres: Any) -> None:
        _write(self._entry(sig, cres.codegen), serialize.dumps(cres._reduce()))

    def _entry(self, signature: Any, codegen: Any) -> str:
        tools = sys.version, numba.__version__, np.__version__, codegen.magic_tuple()
        return _name("kernel", self._name, signature, SOURCE, tools)


def row_transform(modes: np.ndarray, points: np.ndarray, *, forward: bool) -> Callable[[], None]:
    """A call that writes the unnormalized FFT of each row: to ``modes`` if ``forward``, else from.

    The call leaves its source as it was. Both arrays are zeroed here.
    """
    import pyfftw  # slow to import, and the matrix transforms do without it

    source, target = (points, modes) if forward else (modes, points)

    def planned(effort: str) -> pyfftw.FFTW:
        direction = "FFTW_FORWARD" if forward else "FFTW_BACKWARD"
        return pyfftw.FFTW(source, target, direction=direction, flags=[effort], threads=1)

    is_measured = source.shape[-1] >= SHORTEST_MEASURED
    layout = source.dtype, source.shape, source.strides, target.strides, forward
    entry = _name("wisdom", layout, get_host_cpu_name(), pyfftw.__file__, pyfftw.__version__)
    if is_measured and entry not in _known_plans:
        if (wisdom := _read(entry)) is None:
            with _taking_turns():
                if (wisdom := _read(entry)) is None:
                    planned("FFTW_MEASURE")
                    _write(entry, wisdom := b"\0".join(pyfftw.export_wisdom()))
        pyfftw.import_wisdom(tuple(wisdom.split(b"\0")))
        _known_plans.add(entry)
    transform = planned("FFTW_MEASURE" if is_measured else "FFTW_ESTIMATE")
    source[...] = target[...] = 0
    return transform.execute


_known_plans: set[str] = set()


@contextmanager
def _taking_turns() -> Iterator[None]:
    """Where locks work, jobs that start at once share one plan, and so agree to the last bit."""
    with ExitStack() as stack:
        with suppress(OSError):
            _folders()[0].mkdir(parents=True, exist_ok=True)
            fcntl.flock(stack.enter_context((_folders()[0] / "lock").open("ab")), fcntl.LOCK_EX)
        yield


def _name(kind: str, *key: object) -> str:
    return f"{sha256(repr(key).encode()).hexdigest()[:24]}.{kind}"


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
