"""Sums over modes, in double precision whatever that of the fields."""

import numpy as np

from fieldshift.lattice._simd.lanes import Array
from fieldshift.lattice.caches import kernel
from fieldshift.lattice.grid import aligned_zeros

__all__ = ["weighted_products"]

# Modes summed at a time, so that their double-precision copies stay in cache.
BLOCK = 96


def weighted_products(left: Array, right: Array, weights: Array) -> Array:
    """Re Σ a* b weight along the last axis, for each row a of ``left`` and b of ``right``."""
    dtype = np.result_type(left, right, weights, np.complex64)
    real = np.finfo(dtype).dtype
    if not left.shape[-1] == right.shape[-1] == len(weights):
        raise ValueError(f"Fields must have this rank's {len(weights)} modes.")
    sums = np.zeros(left.shape[:-1] + right.shape[:-1])
    if sums.size and len(weights):
        a, b = (
            np.ascontiguousarray(f, dtype).reshape(-1, len(weights)).view(real)
            for f in (left, right)
        )
        scratch = aligned_zeros((len(a) + len(b), 2 * BLOCK), np.dtype(float))
        blocks = scratch[: len(a)], scratch[len(a) :]
        _accumulate(a, b, np.asarray(weights, real), *blocks, sums.reshape(len(a), len(b)))
    return sums


@kernel
def _accumulate(left: Array, right: Array, weights: Array, a: Array, b: Array, sums: Array) -> None:
    for start in range(0, len(weights), BLOCK):
        part = weights[start : start + BLOCK]
        for i in range(len(left)):
            values = left[i, 2 * start :]
            for n in range(len(part)):
                a[i, 2 * n] = np.float64(values[2 * n]) * part[n]
                a[i, 2 * n + 1] = np.float64(values[2 * n + 1]) * part[n]
        for j in range(len(right)):
            values = right[j, 2 * start :]
            for n in range(2 * len(part)):
                b[j, n] = values[n]
        for i in range(len(left)):
            for j in range(len(right)):
                total = 0.0
                for n in range(2 * len(part)):
                    total += a[i, n] * b[j, n]
                sums[i, j] += total
