"""The compiled transform along x. All arrays but the spectrum are real.

``groups`` has the rows of ``Sphere.columns``, WIDE at a time. The filter is factors[kx] over
(kx² + ky² + kz²)^inverse, with kx from −extent to extent.
"""

from typing import Any

import numpy as np

from fieldshift.lattice._simd.fourier import ROW, place_of
from fieldshift.lattice._simd.lanes import (
    WIDE,
    Array,
    call,
    inlined,
    load_wide,
    prefetch,
    store,
    wide,
)
from fieldshift.lattice._simd.shuffles import load_parts, store_parts
from fieldshift.lattice.caches import kernel

__all__ = ["chunk_from_planes", "chunk_to_planes"]


@kernel
def chunk_to_planes(
    groups: Array,
    planes: Array,
    spectrum: Array,
    factors: Array,
    inverse: int,
    modes: Array,
    transform: int,
    points: Array,
) -> None:
    """``modes`` is zero beyond the extent."""
    extent, across = len(factors) // 2, np.empty(ROW, factors.dtype)
    gathered = np.empty((len(factors), WIDE), spectrum.dtype)
    parts = gathered.view(factors.dtype)
    for number, columns in enumerate(groups):
        gathered[:] = 0
        for lane, (ky, kz, half, first) in enumerate(columns):
            target, source = gathered[extent - half :, lane], spectrum[first:]
            for n in range(2 * half + 1):
                target[n] = source[n]
            if ky == kz == 0:
                gathered[extent, lane] = 0
        squares = _squares(columns, across)
        for kx in range(-extent, extent + 1):
            real, imaginary = load_parts(parts, (kx + extent) * ROW)
            weight, at = _weight(factors, kx, squares, inverse), place_of(kx, modes)
            store(modes, at, real * weight)
            store(modes, at + WIDE, imaginary * weight)
        call(transform, modes, points)
        for x in range(len(planes)):
            real, imaginary = load_wide(points, x * ROW), load_wide(points, x * ROW + WIDE)
            store_parts(planes, _fetch(planes, x, number), real, imaginary)


@kernel
def chunk_from_planes(
    groups: Array,
    planes: Array,
    spectrum: Array,
    factors: Array,
    inverse: int,
    modes: Array,
    transform: int,
    points: Array,
) -> None:
    extent, across = len(factors) // 2, np.empty(ROW, factors.dtype)
    gathered = np.empty((len(factors), WIDE), spectrum.dtype)
    parts = gathered.view(factors.dtype)
    for number, columns in enumerate(groups):
        for x in range(len(planes)):
            real, imaginary = load_parts(planes, _fetch(planes, x, number))
            store(points, x * ROW, real)
            store(points, x * ROW + WIDE, imaginary)
        call(transform, modes, points)
        squares = _squares(columns, across)
        for kx in range(-extent, extent + 1):
            weight, at = _weight(factors, kx, squares, inverse), place_of(kx, modes)
            real, imaginary = load_wide(modes, at) * weight, load_wide(modes, at + WIDE) * weight
            store_parts(parts, (kx + extent) * ROW, real, imaginary)
        for lane, (ky, kz, half, first) in enumerate(columns):
            if ky == kz == 0:
                gathered[extent, lane] = 0
            source, target = gathered[extent - half :, lane], spectrum[first:]
            for n in range(2 * half + 1):
                target[n] += source[n]


@inlined
def _squares(columns: Array, across: Array) -> Any:
    """ky² + kz² in each lane, and the same with infinity for 0, so that k = 0 is divided to 0."""
    for lane in range(WIDE):
        square = columns[lane, 0] ** 2 + columns[lane, 1] ** 2
        across[2 * lane], across[2 * lane + 1] = square, square if square else np.inf
    return load_parts(across, 0)


@inlined
def _weight(factors: Array, kx: int, squares: Any, inverse: int) -> Any:
    weight = wide(factors, factors[kx + len(factors) // 2])
    for _ in range(inverse):
        weight = weight / (squares[0] + wide(factors, kx * kx) if kx else squares[1])
    return weight


@inlined
def _fetch(planes: Array, x: int, group: int) -> int:
    """Where a group is in a plane. Also starts to fetch the next."""
    at = x * planes.shape[1] + group * ROW
    prefetch(planes, at + ROW)
    prefetch(planes, at + ROW + WIDE)
    return at
