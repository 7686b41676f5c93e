"""The compiled steps of a plane sweep. Places in the flat arrays count real numbers."""

from typing import Any

import numpy as np

from fieldshift.lattice._simd.calls import call, call_compiled
from fieldshift.lattice._simd.lanes import (
    TILE,
    Array,
    conjugate,
    inlined,
    load,
    load_transposed,
    prefetch,
    reverse,
    store,
    times,
    times_i,
    transposed,
)
from fieldshift.lattice.caches import kernel

__all__ = ["LINK", "through_real_space"]

LINK = np.dtype(
    [
        (name, np.intp)
        for name in ("sheet", "buffer", "extent", "is_imaginary", "is_first", "transform")
    ]
)
"""Joins a sheet to a field in real space. ``transform`` is the id of its call along z, or 0."""


@kernel
def through_real_space(
    rows: int,
    length: int,
    sheets_in: Array,
    reads: Array,
    read_factors: Array,
    sheets_out: Array,
    writes: Array,
    write_factors: Array,
    buffers: Array,
    products: int,
    points: Array,
    numbers: Array,
) -> None:
    """From a plane's sheets to those of its products, one block of rows at a time."""
    for y in range(0, rows, 2 * buffers.shape[1]):
        for number, link in enumerate(reads):
            _pair_rows(sheets_in, y, link, read_factors[number], length, buffers[link.buffer])
            call(link.transform)
        call_compiled(products, points, numbers)
        for number, link in enumerate(writes):
            if link.transform:
                call(link.transform)
            _split_rows(buffers[0], y, link, write_factors[number], length, sheets_out)


@inlined
def _pair_rows(sheets: Array, y: int, link: Any, factors: Array, length: int, pairs: Array) -> None:
    """Spectra along z of u + iv, for each two adjacent real rows u and v, times the filter."""
    start, down, across = link.sheet + 2 * y, sheets.shape[1], pairs.shape[1]
    is_imaginary = link.is_imaginary == 1
    for kz in range(0, link.extent + 1, TILE):
        factor = load(factors, 2 * kz)
        up, back = 2 * kz, 2 * (length - kz - TILE + 1)
        for pair in range(0, len(pairs), 2):
            at = start + kz * down + 4 * pair
            for row in range(2 * TILE, 3 * TILE):
                prefetch(sheets, at + row * down)
            u0, v0, u1, v1 = load_transposed(sheets, at, down)
            if is_imaginary:  # from here on, v holds iv
                u0, u1, v0, v1 = (
                    times_i(u0),
                    times_i(u1),
                    times_i(times_i(v0)),
                    times_i(times_i(v1)),
                )
            else:
                v0, v1 = times_i(v0), times_i(v1)
            to = pair * across
            store(pairs, to + up, (u0 + v0) * factor)
            store(pairs, to + across + up, (u1 + v1) * factor)
            store(pairs, to + back, reverse((u0 - v0) * conjugate(factor)))
            store(pairs, to + across + back, reverse((u1 - v1) * conjugate(factor)))


@inlined
def _split_rows(
    pairs: Array, y: int, link: Any, factors: Array, length: int, sheets: Array
) -> None:
    """The reverse of ``_pair_rows``, adding to the sheet unless it is the first to write it."""
    start, down, across = link.sheet + 2 * y, sheets.shape[1], pairs.shape[1]
    is_imaginary, is_first = link.is_imaginary == 1, link.is_first == 1
    for row in pairs:  # −kz is read at length − kz, so kz = 0 must be there too
        row[2 * length], row[2 * length + 1] = row[0], row[1]
    for kz in range(0, link.extent + 1, TILE):
        factor = load(factors, 2 * kz)
        up, back = 2 * kz, 2 * (length - kz - TILE + 1)
        for pair in range(0, len(pairs), 2):
            first, second = pair * across, (pair + 1) * across
            u0, v0 = _separated(pairs, first + up, first + back, factor, is_imaginary)
            u1, v1 = _separated(pairs, second + up, second + back, factor, is_imaginary)
            tiles = transposed(u0, v0, u1, v1)
            for i in range(TILE):
                to = start + (kz + i) * down + 4 * pair
                store(sheets, to, tiles[i] if is_first else tiles[i] + load(sheets, to))


@inlined
def _separated(buffers: Array, up: int, back: int, factor: Any, is_imaginary: bool) -> Any:
    """Twice the spectra of u and of v, from that of u + iv."""
    direct, mirrored = load(buffers, up), conjugate(reverse(load(buffers, back)))
    u, v = direct + mirrored, times_i(mirrored - direct)
    return times(u, factor, is_imaginary), times(v, factor, is_imaginary)
