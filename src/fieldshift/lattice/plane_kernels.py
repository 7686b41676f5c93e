"""The compiled steps of a plane sweep. Places in the flat arrays count real numbers."""

import numpy as np

from fieldshift.lattice.caches import kernel
from fieldshift.lattice.lanes import (
    RUN,
    TILE,
    conjugate,
    inlined,
    load,
    load_run,
    reverse,
    store,
    times,
    times_i,
    transposed,
)

__all__ = ["gather", "multiply", "pair_rows", "scatter", "split_rows"]

Array = np.ndarray


@kernel
def scatter(
    lines: Array,
    plane: int,
    planes: int,
    chunk: int,
    tiles: Array,
    factors: Array,
    is_imaginary: bool,
    modes: Array,
) -> None:
    """Lay one plane's columns out as rows of constant kz, times a power of ∂y."""
    per_chunk = chunk // TILE
    for first in range(0, len(tiles), per_chunk):
        at = 2 * (first * TILE * planes + plane * chunk)
        for tile in range(first, min(first + per_chunk, len(tiles))):
            place, ky = tiles[np.uintp(tile), 0], tiles[np.uintp(tile), 1]
            store(modes, place, times(load(lines, at), load(factors, ky), is_imaginary))
            at += 2 * TILE


@kernel
def gather(
    lines: Array,
    plane: int,
    planes: int,
    chunk: int,
    tiles: Array,
    factors: Array,
    is_imaginary: bool,
    modes: Array,
    is_first: bool,
) -> None:
    """The reverse of ``scatter``, adding to the lines unless it is the first to write them."""
    per_chunk = chunk // TILE
    for first in range(0, len(tiles), per_chunk):
        at = 2 * (first * TILE * planes + plane * chunk)
        for tile in range(first, min(first + per_chunk, len(tiles))):
            place, ky = tiles[np.uintp(tile), 0], tiles[np.uintp(tile), 1]
            value = times(load(modes, place), load(factors, ky), is_imaginary)
            store(lines, at, value if is_first else value + load(lines, at))
            at += 2 * TILE


@kernel
def pair_rows(
    sheets: Array,
    y: int,
    rows: int,
    links: Array,
    factors: Array,
    size: int,
    pitch: int,
    modes: Array,
) -> None:
    """Spectra along z of u + iv, for each two adjacent real rows u and v, times a power of ∂z."""
    down = 2 * pitch
    for link in range(len(links)):
        sheet, slot, extent, is_imaginary = (
            links[link, 0],
            links[link, 1],
            links[link, 2],
            links[link, 3] == 1,
        )
        for kz in range(0, extent + 1, TILE):
            factor = load(factors, link * pitch + 2 * kz)
            for row in range(0, rows, TILE):
                at = sheet + kz * down + 2 * (y + row)
                tiles = transposed(
                    load(sheets, at),
                    load(sheets, at + down),
                    load(sheets, at + 2 * down),
                    load(sheets, at + 3 * down),
                )
                for pair in range(TILE // 2):
                    u = times(tiles[2 * pair], factor, is_imaginary)
                    iv = times_i(times(tiles[2 * pair + 1], factor, is_imaginary))
                    to = slot + (row // 2 + pair) * down
                    store(modes, to + 2 * kz, u + iv)
                    store(modes, to + 2 * (size - kz - TILE + 1), reverse(conjugate(u - iv)))


@kernel
def split_rows(
    modes: Array,
    y: int,
    rows: int,
    links: Array,
    factors: Array,
    size: int,
    pitch: int,
    sheets: Array,
) -> None:
    """The reverse of ``pair_rows``, adding to a sheet unless it is the first to write it."""
    down = 2 * pitch
    for link in range(len(links)):
        sheet, slot, extent, is_imaginary = (
            links[link, 0],
            links[link, 1],
            links[link, 2],
            links[link, 3] == 1,
        )
        is_first = links[link, 4] == 1
        for start in range(slot, slot + rows * pitch, down):
            # −kz is read at size − kz, so kz = 0 must be there too.
            modes[start + 2 * size], modes[start + 2 * size + 1] = modes[start], modes[start + 1]
        for kz in range(0, extent + 1, TILE):
            factor = load(factors, link * pitch + 2 * kz)
            up, back = 2 * kz, 2 * (size - kz - TILE + 1)
            for row in range(0, rows, TILE):
                at = slot + row * pitch
                u0, v0 = _separate(
                    load(modes, at + up), load(modes, at + back), factor, is_imaginary
                )
                u1, v1 = _separate(
                    load(modes, at + down + up), load(modes, at + down + back), factor, is_imaginary
                )
                tiles = transposed(u0, v0, u1, v1)
                for i in range(TILE):
                    to = sheet + (kz + i) * down + 2 * (y + row)
                    store(sheets, to, tiles[i] if is_first else tiles[i] + load(sheets, to))


@inlined
def _separate(up, back, factor, is_imaginary):
    mirrored = conjugate(reverse(back))
    return times(up + mirrored, factor, is_imaginary), times(
        times_i(mirrored - up), factor, is_imaginary
    )


@kernel
def multiply(points: Array, length: int, sums: Array, operands: Array, coefficients: Array) -> None:
    """Evaluate each sum of c·a·b on one run of points at a time, in registers."""
    for run in range(0, length, RUN):
        first = 0
        for number in range(len(sums)):
            value = _step(points, run, operands, coefficients, first)
            for step in range(first + 1, sums[number, 1]):
                value = value + _step(points, run, operands, coefficients, step)
            store(points, sums[number, 0] + run, value)
            first = sums[number, 1]


@inlined
def _step(points, run, operands, coefficients, step):
    row = np.uintp(step)
    return (
        load_run(points, operands[row, 0] + run)
        * coefficients[row]
        * load_run(points, operands[row, 1] + run)
    )
