"""The real-space grid: how large it must be, and how its rows lie in memory."""

from dataclasses import dataclass
from math import isqrt, prod

import numpy as np

from fieldshift.errors import InputError
from fieldshift.lattice.planner import Plan
from fieldshift.lattice.sphere import TILE, round_up

__all__ = [
    "Grid",
    "Shape",
    "aligned_zeros",
    "describe",
    "flat",
    "grid_shape",
    "pitch",
    "require_planes",
    "require_size",
]

MAX_GRID = 8192
# Of the time that grows with each axis's length, the part spent in its own transforms.
TRANSFORM_SHARES = (0.06, 0.2, 0.7)

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Grid:
    shape: Shape
    fundamental: float
    """2π/L, in h/Mpc."""
    complex: np.dtype

    @property
    def real(self) -> np.dtype:
        return np.finfo(self.complex).dtype

    def zeros(self, *shape: int) -> np.ndarray:
        return aligned_zeros(shape, self.complex)

    def powers(self, wavenumbers: np.ndarray, power: int, scale: float = 1) -> np.ndarray:
        """scale × k^power at whole wavenumbers, once for each part of a complex number."""
        return np.repeat(scale * (self.fundamental * wavenumbers) ** power, 2).astype(self.real)


def aligned_zeros(shape: Shape, dtype: np.dtype) -> np.ndarray:
    """Zeros that start on a cache line."""
    size = prod(shape) * dtype.itemsize
    memory = np.zeros(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)


def pitch(length: int) -> int:
    """Complex numbers from row to row: an odd multiple of 8, or rows would share cache sets."""
    return round_up(length, 16) + 8


def flat(array: np.ndarray) -> np.ndarray:
    """A contiguous complex array as the kernels see it."""
    return array.reshape(-1).view(array.real.dtype)


def describe(shape: Shape) -> str:
    return f"{shape[0]}³" if prod(shape) == max(shape) ** 3 else "×".join(map(str, shape))


def grid_shape(plan: Plan, radius2: int, *, ranks: int = 1, requested: int | None = None) -> Shape:
    """The requested cube, checked, or else the fastest grid that is free of aliasing.

    Operators of order m need N > (m + 1)n, where n is the largest wavenumber along an axis.
    """
    extent = isqrt(radius2)
    # The tiles at the two ends of a row must not overlap.
    whole_tiles = 2 * round_up(max(plan.bands.values()) * extent + 1, TILE)
    unaliased = (plan.order + 1) * extent + 1
    smallest = max(unaliased, whole_tiles)
    if requested is not None and requested < smallest:
        raise InputError(f"a grid of {requested}³ is too small: these operators need {smallest}³")
    require_size(requested or smallest)
    axes = zip((unaliased, smallest, smallest), TRANSFORM_SHARES, strict=True)
    shape = tuple(requested or _fastest(shortest, share) for shortest, share in axes)
    if plan.stages:
        require_planes(shape[0], ranks)
    return shape


def require_size(size: int) -> None:
    if size > MAX_GRID:
        raise InputError(
            f"the grid would be {size}³, above the limit of {MAX_GRID}³; "
            "lower the box or the cutoff"
        )


def require_planes(planes: int, ranks: int) -> None:
    if ranks > planes:
        raise InputError(
            f"{ranks} ranks are too many for a grid of {planes} planes: at most {planes} can be "
            "used at this box and cutoff"
        )


def _fastest(smallest: int, share: float) -> int:
    lengths = range(round_up(smallest, 4), 2 * smallest + 4, 4)
    return min(lengths, key=lambda length: length * (1 + share * (_slowness(length) - 1)))


def _slowness(length: int) -> float:
    """FFTW's time for a point, relative to that at a power of two."""
    odd = length // (length & -length)
    if (3**8 * 5**5 * 7**4) % odd:
        return 4
    if length % 16:
        return 2.2 if length % 8 else 1.8
    return 1 if odd in (1, 3, 5) or length in (144, 240, 400) else 1.65
