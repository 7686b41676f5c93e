"""Compiled kernels and measured FFT plans, kept between processes.

Both live outside the install if need be. They are written whole and under one lock, so that any
number of jobs can start at once.
"""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pyfftw
from filelock import FileLock
from llvmlite.binding import get_host_cpu_name
from numba import njit
from platformdirs import user_cache_path

__all__ = ["kernel", "row_transform"]

# Below this length a measured plan saves less than measuring takes.
SHORTEST_MEASURED = 48


@cache
def _folder() -> Path:
    return user_cache_path("fieldshift", ensure_exists=True)


@contextmanager
def _lock() -> Iterator[None]:
    with FileLock(_folder() / "lock"):
        yield


def kernel(function: Callable[..., None]) -> Any:
    """Compile with Numba, and cache the machine code."""
    fast = {"contract", "reassoc"}
    dispatcher: Any = njit(function, cache=True, error_model="numpy", fastmath=fast)
    # Numba's index can pair one signature with another's code if two processes save at once.
    dispatcher._cache.save_overload = _lock()(dispatcher._cache.save_overload)
    return dispatcher


def row_transform(modes: np.ndarray, points: np.ndarray, *, forward: bool) -> Callable[[], None]:
    """A call that writes the unnormalized FFT of each row: to ``modes`` if ``forward``, else from.

    The call leaves its source as it was. Both arrays are zeroed here.
    """
    source, target = (points, modes) if forward else (modes, points)

    def planned(*flags: str) -> pyfftw.FFTW:
        direction = "FFTW_FORWARD" if forward else "FFTW_BACKWARD"
        return pyfftw.FFTW(source, target, axes=(-1,), direction=direction, flags=flags, threads=1)

    if source.shape[-1] < SHORTEST_MEASURED:
        transform = planned("FFTW_ESTIMATE")
    else:
        layout = (source.dtype, source.shape, source.strides, target.strides, forward)
        _load_wisdom(layout, measure=lambda: planned("FFTW_MEASURE"))
        transform = planned("FFTW_MEASURE")
    source[...] = target[...] = 0
    return transform.execute


_known_problems: set[str] = set()


def _load_wisdom(layout: object, *, measure: Callable[[], object]) -> None:
    key = repr((layout, get_host_cpu_name(), pyfftw.__file__, pyfftw.__version__))
    if key in _known_problems:
        return
    path = _folder() / f"{hashlib.sha256(key.encode()).hexdigest()[:24]}.wisdom"
    if not path.exists():
        with _lock():
            if not path.exists():
                measure()
                partial = path.with_suffix(".partial")
                partial.write_bytes(b"\0".join(pyfftw.export_wisdom()))
                partial.replace(path)
    pyfftw.import_wisdom(tuple(path.read_bytes().split(b"\0")))
    _known_problems.add(key)
