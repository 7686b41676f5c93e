"""Spreads a slab of displaced particles on a mesh of the same spacing, and gathers from it.

A particle covers ``len(taps)`` points along each axis; ``taps`` is a tuple so that the compiler
knows that number. The shares along an axis are one vector, a polynomial in the particle's offset.
The mesh is (z, y, x), with margins at its high ends so that no row wraps around. ``slab`` is the
mesh point of the first plane, the number of planes, and the fields' strides along z and y.
``corners`` and ``offsets`` are scratch for the particles at one z.
"""

from typing import Any

import numpy as np

from fieldshift.lattice._simd.lanes import (
    TILE,
    Array,
    broadcast,
    inlined,
    lane,
    load,
    store,
)
from fieldshift.lattice._simd.shuffles import halves, joined, sums
from fieldshift.lattice.caches import kernel

__all__ = ["WIDEST", "gather", "spread"]

WIDEST = 2 * TILE
FARTHEST = 2**20


@kernel
def spread(
    displacement: tuple,
    weight: Array,
    per_cell: float,
    taps: tuple,
    polynomials: Array,
    corners: Array,
    offsets: Array,
    slab: tuple,
    mesh: Array,
) -> None:
    """Add each particle's weight to the mesh."""
    width, size = len(taps), len(mesh) - len(taps) + 1
    down, across = mesh.shape[2], mesh.shape[1] * mesh.shape[2]
    for level in range(size):
        _locate(displacement, per_cell, slab, level, size, mesh, corners, offsets)
        # By columns, since a load that partly overlaps a recent store must wait for it.
        for column in range(slab[1]):
            for n in range(np.uintp(column), np.uintp(size * slab[3]), np.uintp(slab[3])):
                x = _shares(polynomials, width, offsets[0, n])
                y = _shares(polynomials, width, offsets[1, n])
                z = _shares(polynomials, width, offsets[2, n])
                x, corner = x * broadcast(mesh, weight[np.uintp(level * slab[2]) + n]), corners[n]
                for i in range(width):
                    xz = x * broadcast(mesh, lane(z, i))
                    for j in range(width):
                        at = corner + i * across + j * down
                        store(mesh, at, load(mesh, at) + xz * broadcast(mesh, lane(y, j)))


@kernel
def gather(
    displacement: tuple,
    weight: Array,
    per_cell: float,
    taps: tuple,
    polynomials: Array,
    corners: Array,
    offsets: Array,
    slab: tuple,
    mesh: Array,
    out: tuple,
) -> None:
    """The gradient of mesh·``spread`` in the three displacements and the weight.

    Vectors are pairs here: what a share gives, and what its slope gives.
    """
    width, size = len(taps), len(mesh) - len(taps) + 1
    down, across = mesh.shape[2], mesh.shape[1] * mesh.shape[2]
    zero = _both(mesh, 0, 0)
    for level in range(size):
        _locate(displacement, per_cell, slab, level, size, mesh, corners, offsets)
        for first in range(0, size * slab[3], slab[3]):
            for n in range(np.uintp(first), np.uintp(first + slab[1])):
                x, dx = _shares_and_slopes(polynomials, width, offsets[0, n])
                y, dy = _shares_and_slopes(polynomials, width, offsets[1, n])
                z, dz = _shares_and_slopes(polynomials, width, offsets[2, n])
                plain = by_z = zero
                for i in range(width):
                    sheet = zero
                    for j in range(width):
                        row = load(mesh, corners[n] + i * across + j * down)
                        sheet = sheet + joined(row, row) * _both(mesh, lane(y, j), lane(dy, j))
                    plain = plain + sheet * _both(mesh, lane(z, i), lane(z, i))
                    by_z = by_z + sheet * _both(mesh, lane(dz, i), lane(dz, i))
                value, by_y = halves(plain)
                totals = sums(value * dx, by_y * x, halves(by_z)[0] * x, value * x)
                at = np.uintp(level * slab[2]) + n
                for axis in range(3):
                    out[axis][at] = lane(totals, axis) * weight[at] * per_cell
                out[3][at] = lane(totals, 3)


@inlined
def _locate(
    displacement: tuple,
    per_cell: float,
    slab: tuple,
    z: int,
    size: int,
    mesh: Array,
    corners: Array,
    offsets: Array,
) -> None:
    """The first mesh point of each particle at one z, and its offsets, from −½ to ½."""
    real, row = mesh.dtype.type, slab[3]
    corners[:] = 0
    for axis in range(3):
        stride, moved = mesh.strides[2 - axis] // mesh.itemsize, displacement[axis][z * slab[2] :]
        for n in range(size * row):
            cells = moved[n] * per_cell
            whole, y = np.rint(cells), np.floor((real(np.int32(n)) + real(0.5)) * real(1 / row))
            offsets[axis, n] = cells - whole
            # A diverged field must give NaN or nonsense, and never a place outside the mesh.
            place = whole if abs(whole) < real(FARTHEST) else real(0)
            x = real(np.int32(n)) - y * real(row) + real(slab[0])
            place += x if axis == 0 else y if axis == 1 else real(z)
            place -= real(size) * np.floor((place + real(0.5)) * real(1 / size))
            corners[n] += np.int32(place) * np.int32(stride)


@inlined
def _both(array: Array, first: float, second: float) -> Any:
    return joined(broadcast(array, first), broadcast(array, second))


@inlined
def _shares(polynomials: Array, degree: int, offset: float) -> Any:
    t, shares = broadcast(polynomials, offset), load(polynomials, 2 * WIDEST * degree)
    for power in range(degree - 1, -1, -1):
        shares = shares * t + load(polynomials, 2 * WIDEST * power)
    return shares


@inlined
def _shares_and_slopes(polynomials: Array, degree: int, offset: float) -> Any:
    t, pair = _both(polynomials, offset, offset), _both(polynomials, 0, 0)
    for at in range(2 * WIDEST * degree, -1, -2 * WIDEST):
        pair = pair * t + joined(load(polynomials, at), load(polynomials, at + WIDEST))
    return halves(pair)
