"""Real Fourier series along a strided axis, as matrix products at half the cost.

The points x and −x have the same cosines and opposite sines, so one sum of each serves both.
Arrays are (batch, axis, vectors), given as flat arrays with the first two strides. A matrix is
(blocks, terms, 2 × BLOCK): for each term, its cosine in BLOCK results and then its sine.
"""

from typing import Any

import numpy as np

from fieldshift.lattice._simd.lanes import WIDE, Array, inlined, load_wide, prefetch, store, wide
from fieldshift.lattice.caches import kernel

__all__ = ["BLOCK", "from_points", "to_points"]

BLOCK = 4


@kernel
def to_points(
    matrix: Array,
    parity: int,
    shape: tuple,
    series: Array,
    series_strides: tuple,
    points: Array,
    strides: tuple,
) -> None:
    """Sum the series. ``parity`` is −1 for an odd derivative; ``shape`` is that of the points."""
    batches, size, length = shape
    sign = wide(matrix, parity)
    for batch in range(batches):
        # Downwards, so that a vector that runs over into the next row is overwritten.
        for start in range((length - 1) // WIDE * WIDE, -1, -WIDE):
            source, target = batch * series_strides[0] + start, batch * strides[0] + start
            for block in range(len(matrix)):
                sums = _sums(matrix, block, series, source, series_strides[1])
                for n in range(BLOCK):
                    x = BLOCK * block + n
                    if x <= size // 2:
                        here = target + x * strides[1]
                        mirror = target + _mirror(x, size) * strides[1]
                        prefetch(points, mirror - 2 * WIDE)
                        prefetch(points, here - 2 * WIDE)
                        store(points, mirror, (sums[n] - sums[BLOCK + n]) * sign)
                        store(points, here, sums[n] + sums[BLOCK + n])


@kernel
def from_points(
    matrix: Array,
    parity: int,
    shape: tuple,
    series: Array,
    series_strides: tuple,
    points: Array,
    strides: tuple,
    terms: int,
    folded: Array,
    is_first: bool,
) -> None:
    """The transpose, added to ``series`` unless it is the first. Each point counts as a pair.

    ``folded`` is scratch, of two vectors for each pair.
    """
    batches, size, length = shape
    sign = wide(matrix, parity)
    for batch in range(batches):
        for start in range(0, length, WIDE):
            target, source = batch * series_strides[0] + start, batch * strides[0] + start
            for x in range(matrix.shape[1]):
                mirror, here = source + _mirror(x, size) * strides[1], source + x * strides[1]
                prefetch(points, mirror + 2 * WIDE)
                prefetch(points, here + 2 * WIDE)
                direct, mirrored = load_wide(points, here), load_wide(points, mirror) * sign
                store(folded, 2 * x * WIDE, direct + mirrored)
                store(folded, (2 * x + 1) * WIDE, direct - mirrored)
            for block in range(len(matrix)):
                sums = _sums(matrix, block, folded, 0, WIDE)
                for n in range(2 * BLOCK):
                    k = BLOCK * block + n % BLOCK
                    if k < terms:
                        at = target + (2 * k + n // BLOCK) * series_strides[1]
                        store(series, at, sums[n] if is_first else sums[n] + load_wide(series, at))


@inlined
def _mirror(x: int, size: int) -> int:
    return size - x if x else 0


@inlined
def _sums(matrix: Array, block: int, rows: Array, start: int, down: int) -> Any:
    """One block of the product, in registers. Rows alternate between cosine and sine."""
    a = b = c = d = e = f = g = h = wide(matrix, 0)
    for term in range(np.uintp(matrix.shape[1])):
        at, factors = start + 2 * np.intp(term) * down, matrix[np.uintp(block), term]
        cosine, sine = load_wide(rows, at), load_wide(rows, at + down)
        a, e = a + cosine * wide(matrix, factors[0]), e + sine * wide(matrix, factors[4])
        b, f = b + cosine * wide(matrix, factors[1]), f + sine * wide(matrix, factors[5])
        c, g = c + cosine * wide(matrix, factors[2]), g + sine * wide(matrix, factors[6])
        d, h = d + cosine * wide(matrix, factors[3]), h + sine * wide(matrix, factors[7])
    return a, b, c, d, e, f, g, h
