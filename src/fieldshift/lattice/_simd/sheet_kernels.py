"""The compiled transform along y, of one plane of one line and of each of its sheets.

``spread`` holds the plane as (vectors of kz, ky from −extent, WIDE complex numbers), and
``places`` says where each tile goes in it. A sheet is (blocks of y, kz, two vectors of y, real or
imaginary part, WIDE). It starts at ``starts``, and its filter is its row of ``factors``.
"""

from fieldshift.lattice._simd.fourier import ROW, place_of
from fieldshift.lattice._simd.lanes import (
    TILE,
    WIDE,
    Array,
    call,
    inlined,
    load,
    load_wide,
    prefetch,
    store,
    wide,
)
from fieldshift.lattice._simd.shuffles import load_parts, store_parts, transpose
from fieldshift.lattice.caches import kernel

__all__ = ["line_from_sheets", "line_to_sheets"]


@kernel
def line_to_sheets(
    line: Array,
    plane: int,
    places: Array,
    spread: Array,
    modes: Array,
    transform: int,
    points: Array,
    starts: Array,
    factors: Array,
    sheets: Array,
) -> None:
    """``spread`` and ``modes`` are zero outside the sphere, and ``points`` beyond the length."""
    _exchange(line, plane, places, spread, False)
    vectors, width, _ = spread.shape
    for vector in range(vectors):
        for sheet, start in enumerate(starts):
            for n in range(width):
                real, imaginary = load_parts(spread, (vector * width + n) * ROW)
                factor, at = wide(factors, factors[sheet, n]), place_of(n - width // 2, modes)
                store(modes, at, real * factor)
                store(modes, at + WIDE, imaginary * factor)
            call(transform, modes, points)
            for n in range(len(points) // WIDE**2):
                at, to = _squares(n, vector, vectors)
                transpose(points, at, ROW, sheets, start + to, 2 * ROW)


@kernel
def line_from_sheets(
    line: Array,
    plane: int,
    places: Array,
    spread: Array,
    modes: Array,
    transform: int,
    points: Array,
    starts: Array,
    factors: Array,
    sheets: Array,
) -> None:
    vectors, width, _ = spread.shape
    for vector in range(vectors):
        for sheet, start in enumerate(starts):
            for n in range(len(points) // WIDE**2):
                to, at = _squares(n, vector, vectors)
                transpose(sheets, start + at, 2 * ROW, points, to, ROW)
            call(transform, modes, points)
            for n in range(width):
                factor, at = wide(factors, factors[sheet, n]), place_of(n - width // 2, modes)
                real, imaginary = (
                    load_wide(modes, at) * factor,
                    load_wide(modes, at + WIDE) * factor,
                )
                to = (vector * width + n) * ROW
                if sheet:
                    before = load_parts(spread, to)
                    real, imaginary = real + before[0], imaginary + before[1]
                store_parts(spread, to, real, imaginary)
    _exchange(line, plane, places, spread, True)


@inlined
def _squares(number: int, vector: int, vectors: int) -> tuple[int, int]:
    """Where a square of WIDE² real numbers starts among the points, and in the sheet."""
    y, part = divmod(number, 2)
    block = (y // 2 * vectors + vector) * WIDE * 2 * ROW
    return y * WIDE * ROW + part * WIDE, block + y % 2 * ROW + part * WIDE


@inlined
def _exchange(line: Array, plane: int, places: Array, spread: Array, forward: bool) -> None:
    """Move a plane's tiles between its chunks and their places."""
    _, planes, width = line.shape
    per_chunk = width // (2 * TILE)
    for chunk, first in enumerate(range(0, len(places), per_chunk)):
        at = (chunk * planes + plane) * width
        for place in places[first : first + per_chunk]:
            prefetch(line, at + planes * width)
            if forward:
                store(line, at, load(spread, place))
            else:
                store(spread, place, load(line, at))
            at += 2 * TILE
