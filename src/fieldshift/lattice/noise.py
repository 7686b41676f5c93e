"""Gaussian random numbers that belong to the mode.

Each is a hash of (seed, realization, stream, k), so that no rank count, grid, batch or cutoff can
change it.
"""

import numpy as np

from fieldshift.lattice._simd.lanes import inlined
from fieldshift.lattice.caches import kernel
from fieldshift.lattice.sphere import Sphere

__all__ = ["white_noise"]

GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def white_noise(
    sphere: Sphere, dtype: np.dtype, *, seed: int, realization: int, stream: int, phases_only: bool
) -> np.ndarray:
    """The modes of a real field with ⟨|w|²⟩ = 1, and 0 at k = 0."""
    key = np.random.SeedSequence(seed, spawn_key=(realization, stream)).generate_state(2, np.uint64)
    modes = np.empty(sphere.size, dtype)
    _fill(sphere.columns, key, phases_only, modes)
    return modes


@inlined
def _mix(bits: np.uint64) -> np.uint64:
    """The output function of SplitMix64."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inlined
def _point_in_disc(state: np.uint64) -> tuple[float, float]:
    while True:
        state += GOLDEN
        bits = _mix(state)
        u = (np.int32(bits >> np.uint64(32)) + 0.5) / 2**31
        v = (np.int32(bits & np.uint64(0xFFFFFFFF)) + 0.5) / 2**31
        if u * u + v * v < 1:
            return u, v


@kernel
def _fill(columns: np.ndarray, key: np.ndarray, phases_only: bool, modes: np.ndarray) -> None:
    for ky, kz, half, first in columns:
        for kx in range(-half, half + 1):
            # k and −k share their numbers. The sign of this code tells them apart.
            code = kx + (ky << 20) + (kz << 40)
            u, v = _point_in_disc(_mix(np.uint64(abs(code)) * GOLDEN + key[0]) ^ key[1])
            radius2 = u * u + v * v
            scale = np.sqrt((1.0 if phases_only else -np.log(radius2)) / radius2)
            modes[first + half + kx] = complex(u * scale * (code != 0), v * scale * np.sign(code))
