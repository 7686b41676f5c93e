"""Spreads a grid of displaced particles on a mesh of the same spacing, and gathers from it.

A particle covers ``len(taps)`` points along each axis; ``taps`` is a tuple so that the compiler
knows that number. The shares along an axis are one vector, a polynomial in the particle's offset.
The mesh has margins at its high ends, so no row wraps around.
"""

from typing import Any

import numpy as np

from fieldshift.lattice._simd.lanes import TILE, Array, broadcast, inlined, lane, load, store, sums
from fieldshift.lattice.caches import kernel

__all__ = ["WIDEST", "gather", "spread"]

WIDEST = 2 * TILE
FARTHEST = 2**20


@kernel
def spread(
    displacement: tuple,
    weight: Array,
    per_cell: float,
    first_plane: int,
    taps: tuple,
    polynomials: Array,
    mesh: Array,
) -> None:
    """Add each particle's weight to the mesh."""
    width, size = len(taps), len(mesh) - len(taps) + 1
    down, across = mesh.shape[2], mesh.shape[1] * mesh.shape[2]
    corners, offsets = np.empty(size * size, np.int32), np.empty((3, size * size), mesh.dtype)
    for plane in range(len(weight) // size**2):
        start = plane * size**2
        _locate(displacement, start, per_cell, first_plane + plane, size, mesh, corners, offsets)
        # Neighbours overlap, and a load that overlaps a recent store must wait for it.
        for first in range(WIDEST + 1):
            for n in range(first, size * size, WIDEST + 1):
                x = _shares(polynomials, width, offsets[0, n])
                y = _shares(polynomials, width, offsets[1, n])
                z = _shares(polynomials, width, offsets[2, n]) * broadcast(mesh, weight[start + n])
                corner = corners[n]
                for i in range(width):
                    xz = z * broadcast(mesh, lane(x, i))
                    for j in range(width):
                        at = corner + i * across + j * down
                        store(mesh, at, load(mesh, at) + xz * broadcast(mesh, lane(y, j)))


@kernel
def gather(
    displacement: tuple,
    weight: Array,
    per_cell: float,
    first_plane: int,
    taps: tuple,
    polynomials: Array,
    mesh: Array,
    out: tuple,
) -> None:
    """The gradient of mesh·``spread`` in the three displacements and the weight."""
    width, size = len(taps), len(mesh) - len(taps) + 1
    down, across = mesh.shape[2], mesh.shape[1] * mesh.shape[2]
    corners, offsets = np.empty(size * size, np.int32), np.empty((3, size * size), mesh.dtype)
    zero = broadcast(mesh, 0)
    for plane in range(len(weight) // size**2):
        start = plane * size**2
        _locate(displacement, start, per_cell, first_plane + plane, size, mesh, corners, offsets)
        for n in range(size * size):
            x, dx = _shares_and_slopes(polynomials, width, offsets[0, n])
            y, dy = _shares_and_slopes(polynomials, width, offsets[1, n])
            z, dz = _shares_and_slopes(polynomials, width, offsets[2, n])
            value = by_x = by_y = zero
            for i in range(width):
                sheet = sheet_by_y = zero
                for j in range(width):
                    row = load(mesh, corners[n] + i * across + j * down)
                    sheet = sheet + row * broadcast(mesh, lane(y, j))
                    sheet_by_y = sheet_by_y + row * broadcast(mesh, lane(dy, j))
                value = value + sheet * broadcast(mesh, lane(x, i))
                by_x = by_x + sheet * broadcast(mesh, lane(dx, i))
                by_y = by_y + sheet_by_y * broadcast(mesh, lane(x, i))
            totals = sums(by_x * z, by_y * z, value * dz, value * z)
            scale = weight[start + n] * per_cell
            out[0][start + n] = lane(totals, 0) * scale
            out[1][start + n] = lane(totals, 1) * scale
            out[2][start + n] = lane(totals, 2) * scale
            out[3][start + n] = lane(totals, 3)


@inlined
def _locate(
    displacement: tuple,
    start: int,
    per_cell: float,
    x: int,
    size: int,
    mesh: Array,
    corners: Array,
    offsets: Array,
) -> None:
    """The first mesh point of each particle of a plane, and its offsets, from −½ to ½."""
    real = mesh.dtype.type
    corners[:] = 0
    for axis in range(3):
        stride = mesh.strides[axis] // mesh.itemsize
        for y in range(size):
            moved, row = displacement[axis][start + y * size :], corners[y * size :]
            within = offsets[axis, y * size :]
            for z in range(size):
                cells = moved[z] * per_cell
                whole = np.rint(cells)
                within[z] = cells - whole
                # A diverged field must give NaN or nonsense, and never a place outside the mesh.
                place = whole if abs(whole) < real(FARTHEST) else real(0)
                place += real(x if axis == 0 else y if axis == 1 else np.int32(z))
                place -= real(size) * np.floor((place + real(0.5)) * real(1 / size))
                row[z] += np.int32(place) * np.int32(stride)


@inlined
def _shares(polynomials: Array, degree: int, offset: float) -> Any:
    t, shares = broadcast(polynomials, offset), load(polynomials, WIDEST * degree)
    for power in range(degree - 1, -1, -1):
        shares = shares * t + load(polynomials, WIDEST * power)
    return shares


@inlined
def _shares_and_slopes(polynomials: Array, degree: int, offset: float) -> Any:
    t, slopes = broadcast(polynomials, offset), load(polynomials, WIDEST * degree)
    shares = slopes * t + load(polynomials, WIDEST * (degree - 1))
    for power in range(degree - 2, -1, -1):
        slopes = slopes * t + shares
        shares = shares * t + load(polynomials, WIDEST * power)
    return shares, slopes
