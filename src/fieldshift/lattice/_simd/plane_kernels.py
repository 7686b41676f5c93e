"""The compiled steps of a plane sweep. Places in the flat arrays count real numbers."""

from typing import Any

import numpy as np

from fieldshift.lattice._simd.fourier import place_of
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
from fieldshift.lattice.caches import kernel

__all__ = ["BLOCK", "LINK", "through_real_space"]

BLOCK = 2 * WIDE
"""Rows of constant y that go through real space together, as the parts of one complex vector."""

AHEAD = 8
"""How many kz of a sheet are being fetched."""

FIELDS = "sheet", "step", "buffer", "slot", "extent", "is_imaginary", "is_first", "transform"
LINK = np.dtype([(name, np.intp) for name in FIELDS])
"""Joins a sheet to a slot in real space. ``transform`` is the address of that along z, or 0."""


@kernel
def through_real_space(
    rows: int,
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
    for block in range(-(-rows // BLOCK)):
        for number, link in enumerate(reads):
            _pair_rows(sheets_in, block, link, read_factors[number], buffers[link.buffer])
            call(link.transform, buffers[link.buffer], points[link.slot])
        call(products, points[0], numbers)
        for number, link in enumerate(writes):
            if link.transform:
                call(link.transform, buffers[0], points[link.slot])
            _split_rows(buffers[0], block, link, write_factors[number], sheets_out)


@inlined
def _pair_rows(sheets: Array, block: int, link: Any, factors: Array, pairs: Array) -> None:
    """Spectra along z of u + iv, for two vectors of real rows u and v, times the filter."""
    for kz in range(link.extent + 1):
        at = _fetch(sheets, link, block, kz)
        a, b = load_wide(sheets, at), load_wide(sheets, at + WIDE)
        c, d = load_wide(sheets, at + 2 * WIDE), load_wide(sheets, at + 3 * WIDE)
        a, b, c, d = _filtered(a, b, c, d, factors, kz, link)
        up, back = place_of(kz, pairs), place_of(-kz, pairs)
        store(pairs, back, a + d)
        store(pairs, back + WIDE, c - b)
        store(pairs, up, a - d)
        store(pairs, up + WIDE, c + b)


@inlined
def _split_rows(pairs: Array, block: int, link: Any, factors: Array, sheets: Array) -> None:
    """Twice the spectra of u and v, filtered, and added to the sheet unless this is the first."""
    for kz in range(link.extent + 1):
        at = _fetch(sheets, link, block, kz)
        up, back = place_of(kz, pairs), place_of(-kz, pairs)
        p, q = load_wide(pairs, up), load_wide(pairs, up + WIDE)
        r, s = load_wide(pairs, back), load_wide(pairs, back + WIDE)
        vectors = _filtered(p + r, q - s, q + s, r - p, factors, kz, link)
        for n in range(4):
            to = at + n * WIDE
            store(sheets, to, vectors[n] if link.is_first else vectors[n] + load_wide(sheets, to))


@inlined
def _fetch(sheets: Array, link: Any, block: int, kz: int) -> int:
    """Where a block is at this kz. Also starts to fetch it at a later one."""
    at = link.sheet + block * link.step + kz * 2 * BLOCK
    for n in range(4):
        prefetch(sheets, at + AHEAD * 2 * BLOCK + n * WIDE)
    return at


@inlined
def _filtered(a: Any, b: Any, c: Any, d: Any, factors: Array, kz: int, link: Any) -> Any:
    """The parts of a + ib and of c + id, times the filter, which is real or imaginary."""
    factor, minus = wide(factors, factors[kz]), wide(factors, -factors[kz])
    if link.is_imaginary:
        return b * minus, a * factor, d * minus, c * factor
    return a * factor, b * factor, c * factor, d * factor
