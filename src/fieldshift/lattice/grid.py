"""The real-space grid: how large it must be, and memory for it."""

from dataclasses import dataclass
from math import isqrt, prod

import numpy as np

from fieldshift.errors import InputError
from fieldshift.lattice.planner import Plan
from fieldshift.lattice.sphere import round_up

__all__ = [
    "Grid",
    "Shape",
    "aligned_zeros",
    "describe",
    "grid_shape",
    "require_planes",
    "require_size",
    "two_factors",
]

MAX_GRID = 8192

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
        return aligned_zeros(shape, self.real)

    def powers(self, wavenumbers: np.ndarray, power: int, scale: float = 1) -> np.ndarray:
        """scale × k^power at whole wavenumbers."""
        return (scale * (self.fundamental * wavenumbers) ** power).astype(self.real)


def aligned_zeros(shape: Shape, dtype: np.dtype) -> np.ndarray:
    """Zeros that start on a cache line."""
    size = prod(shape) * dtype.itemsize
    memory = np.zeros(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)


def describe(shape: Shape) -> str:
    return f"{shape[0]}³"


def grid_shape(plan: Plan, radius2: int, *, ranks: int = 1, requested: int | None = None) -> Shape:
    """The requested cube, checked, or else the fastest grid that is free of aliasing.

    Operators of order m need N > (m + 1)n, where n is the largest wavenumber along an axis.
    """
    extent = isqrt(radius2)
    smallest = max(plan.order + 1, 2 * max(plan.bands.values())) * extent + 1
    if requested is not None and requested < smallest:
        raise InputError(f"a grid of {requested}³ is too small: these operators need {smallest}³")
    require_size(requested or smallest)
    shape = (requested or _fastest(smallest),) * 3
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


def two_factors(length: int) -> tuple[int, int]:
    """The lengths of a transform's two passes: as near to each other as can be."""
    smaller = max(n for n in range(1, isqrt(length) + 1) if length % n == 0)
    return smaller, length // smaller


def _fastest(smallest: int) -> int:
    def cost(length: int) -> float:
        """Fitted to timings. Rows are padded to whole vectors, and a long pass spills registers."""
        passes = (1 + two_factors(length)[1] / 40) * (1 if length % 7 else 1.1)
        return length**2 * round_up(length, 16) * passes

    # These have no prime factor above 7.
    lengths = (n for n in range(smallest, 2 * smallest) if pow(210, n.bit_length(), n) == 0)
    return min(lengths, key=cost)
