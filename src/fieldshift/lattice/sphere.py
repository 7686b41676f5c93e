"""The modes inside a sphere, as columns along x that are dealt out to the ranks.

Wavenumbers here are whole numbers, in units of 2π/L. Fields are real, so only kz ≥ 0 is kept.
"""

from dataclasses import dataclass
from functools import cached_property
from math import isqrt, pi

import numpy as np

__all__ = ["TILE", "Sphere", "round_up", "squared_radius"]

TILE = 4
"""Adjacent columns that move together: the complex numbers in one SIMD vector."""

# Columns sent together, and the most that are transformed together.
CHUNK = 256
GROUP = 16


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def squared_radius(box: float, cutoff: float) -> int:
    """The largest whole |k|² ≤ Λ². A mode exactly on the cutoff is in, whatever the rounding."""
    return int((cutoff * box / (2 * pi)) ** 2 * (1 + 1e-12))


@dataclass(frozen=True)
class Sphere:
    """All sums of ``band`` modes with |k|² ≤ ``radius2`` lie in it.

    Columns come in tiles of adjacent kz, and tiles in chunks, which go to the ranks in turn. A
    rank's modes are one flat array: column after column, with kx rising from −h to h in each.
    """

    radius2: int
    band: int = 1
    rank: int = 0
    ranks: int = 1

    @property
    def extent(self) -> int:
        """The largest wavenumber along an axis."""
        return self.band * isqrt(self.radius2)

    @cached_property
    def tiles(self) -> np.ndarray:
        """(ky, first kz) of every tile that crosses the sphere, on any rank."""
        ky, kz = np.mgrid[-self.extent : self.extent + 1, 0 : self.extent + 1 : TILE]
        crosses = self._half_length(ky, kz) >= 0
        return np.column_stack([ky[crosses], kz[crosses]])

    @property
    def rounds(self) -> int:
        """Chunks on each rank."""
        return -(-len(self.tiles) * TILE // (CHUNK * self.ranks))

    @property
    def chunk(self) -> int:
        """Columns in a chunk."""
        return round_up(-(-len(self.tiles) * TILE // (self.rounds * self.ranks)), GROUP)

    @cached_property
    def columns(self) -> np.ndarray:
        """(ky, kz, h, index of its first mode) of this rank's columns; h is −1 if it is empty."""
        everyone = np.full((self.rounds * self.ranks * self.chunk, 3), -1)
        ky = np.repeat(self.tiles[:, 0], TILE)
        kz = (self.tiles[:, 1:] + np.arange(TILE)).ravel()
        everyone[: len(ky)] = np.column_stack([ky, kz, self._half_length(ky, kz)])
        own = everyone.reshape(self.rounds, self.ranks, self.chunk, 3)[:, self.rank].reshape(-1, 3)
        lengths = np.maximum(2 * own[:, 2] + 1, 0)
        return np.column_stack([own, np.cumsum(lengths) - lengths])

    @cached_property
    def size(self) -> int:
        """Modes on this rank."""
        *_, half, first = self.columns[-1]
        return int(first + max(2 * half + 1, 0))

    def wavevectors(self) -> np.ndarray:
        """(3, size): kx, ky and kz of this rank's modes."""
        lengths = np.maximum(2 * self.columns[:, 2] + 1, 0)
        ky, kz, half, first = np.repeat(self.columns.T.astype(np.int32), lengths, axis=1)
        return np.array([np.arange(self.size, dtype=np.int32) - first - half, ky, kz])

    def _half_length(self, ky: np.ndarray, kz: np.ndarray) -> np.ndarray:
        room = self.band**2 * self.radius2 - ky**2 - kz**2
        half = np.minimum(np.sqrt(np.abs(room)).astype(int), self.extent)
        return np.where((room >= 0) & (kz <= self.extent), half, -1)
