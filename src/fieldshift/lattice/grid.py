"""The real-space grid: how large it must be, and how its rows lie in memory."""

from dataclasses import dataclass
from itertools import count
from math import isqrt

import numpy as np

from fieldshift.errors import InputError
from fieldshift.lattice.lanes import TILE
from fieldshift.lattice.planner import Plan
from fieldshift.lattice.sphere import round_up

__all__ = ["MAX_GRID", "Grid", "flat", "grid_size"]

MAX_GRID = 8192


@dataclass(frozen=True)
class Grid:
    size: int
    fundamental: float
    """2π/L, in h/Mpc."""
    complex: np.dtype

    @property
    def real(self) -> np.dtype:
        return np.finfo(self.complex).dtype

    @property
    def pitch(self) -> int:
        """Complex numbers from row to row: an odd multiple of 8, or rows would share cache sets."""
        return round_up(self.size, 16) + 8


def flat(array: np.ndarray) -> np.ndarray:
    """A contiguous complex array as the kernels see it."""
    return array.reshape(-1).view(array.real.dtype)


def grid_size(plan: Plan, radius2: int, *, ranks: int = 1, requested: int | None = None) -> int:
    """The requested size, checked, or else the first fast one that is free of aliasing.

    Operators of order m need N > (m + 1)n, where n is the largest wavenumber along an axis.
    """
    extent = isqrt(radius2)
    # The tiles at the two ends of a row must not overlap.
    whole_tiles = 2 * round_up(max(plan.bands.values()) * extent + 1, TILE)
    smallest = max((plan.order + 1) * extent + 1, whole_tiles, ranks)
    if requested is not None and requested < smallest:
        raise InputError(f"a grid of {requested}³ is too small: these operators need {smallest}³")
    if (requested or smallest) > MAX_GRID:
        raise InputError(
            f"the grid would be {requested or smallest}³, above the limit of {MAX_GRID}³; "
            "lower the box or the cutoff"
        )
    return requested or next(size for size in count(round_up(smallest, 8), 8) if _is_fast(size))


def _is_fast(size: int) -> bool:
    for prime in (2, 3, 5, 7):
        while size % prime == 0:
            size //= prime
    return size == 1
