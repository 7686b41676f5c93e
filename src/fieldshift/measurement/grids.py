"""Between a cubic grid, whose point (0, 0, 0) is the origin, and a lattice's modes."""

from itertools import count
from typing import Any

import numpy as np

from fieldshift.errors import InputError, unknown
from fieldshift.lattice import Lattice

__all__ = ["WINDOWS", "grid_from_modes", "modes_from_grid", "require_grid"]

WINDOWS = {"none": 0, "ngp": 1, "cic": 2, "tsc": 3, "pcs": 4}
"""The power of sinc that each way of painting multiplies the modes by, along each axis."""

# The most that aliases may add to the power of white noise.
ALIASING = 0.02
# How far a field's mean may be from 0 or 1.
MEAN_TOLERANCE = 0.03
# The values that are read at a time.
PIECE = 2**22


def modes_from_grid(lattice: Lattice, grid: Any, *, window: str = "none") -> np.ndarray:
    """The modes of δ.

    Args:
        lattice: Gives the box and the cutoff.
        grid: δ or 1 + δ, indexed [x, y, z]. It is read a few planes at a time, so it can be an
            HDF5 dataset or a memory map. Every rank gives all of it.
        window: How it was painted, one of ``WINDOWS``. That smoothing is divided out.
    """
    require_grid(lattice, grid.shape, window)
    size, extent = grid.shape[0], lattice.extent
    kept, step = np.r_[: extent + 1, -extent:0], max(PIECE // size**2, 1)
    columns = np.empty((size, len(kept), extent + 1), complex)
    lowest, highest = np.inf, -np.inf
    for first in range(0, size, step):
        planes = np.asarray(grid[first : first + step], float)
        if not np.isfinite(planes).all():
            x, y, z = np.argwhere(~np.isfinite(planes))[0]
            raise InputError(f"the value at [{first + x}, {y}, {z}] is NaN or infinite")
        lowest, highest = min(lowest, planes.min()), max(highest, planes.max())
        along_z = np.fft.rfft(planes, norm="forward")[..., : extent + 1]
        columns[first : first + step] = np.fft.fft(along_z, axis=1, norm="forward")[:, kept]
    cube = np.fft.fft(columns, axis=0, norm="forward")
    cube /= _unit(cube[0, 0, 0].real, lowest, highest)
    cube[0, 0, 0] = 0
    smoothing = np.sinc(lattice.wavevectors / size).prod(axis=0) ** WINDOWS[window]
    return (cube[tuple(lattice.wavevectors)] / smoothing).astype(lattice.dtype)


def grid_from_modes(lattice: Lattice, modes: np.ndarray, size: int | None = None) -> np.ndarray:
    """A field's values on a cubic grid, indexed [x, y, z]. Every rank gets all of it.

    Args:
        lattice: Holds the modes.
        modes: Those of one field.
        size: The points along a side. The default is the fewest that hold every mode.
    """
    size = size or 2 * lattice.extent + 1
    require_grid(lattice, (size,) * 3)
    cube = np.zeros((size, size, lattice.extent + 1), lattice.dtype)
    cube[tuple(lattice.wavevectors)] = lattice.checked(modes)
    return np.fft.irfftn(lattice.add_over_ranks(cube), (size,) * 3, (0, 1, 2), norm="forward")


def require_grid(lattice: Lattice, shape: tuple[int, ...], window: str = "none") -> None:
    """Raise unless a grid of that shape is a cube, and fine enough for the lattice's modes."""
    if window not in WINDOWS:
        raise InputError(unknown("window", window, WINDOWS))
    if len(shape) != 3 or len(set(shape)) != 1:
        raise InputError(f"a grid must be a cube, (n, n, n), but this has the shape {shape}")
    sizes = count(2 * lattice.extent + 1)
    least = next(size for size in sizes if _aliasing(lattice.extent / size, window) <= ALIASING)
    if shape[0] < least:
        painted = f" painted by {window.upper()}" if WINDOWS[window] else ""
        raise InputError(
            f"a grid of {shape[0]}³{painted} is too coarse for modes up to {lattice.cutoff:.4g} "
            f"h/Mpc in a box of {lattice.box:g} Mpc/h; it needs {least}³, or a lower cutoff"
        )


def _aliasing(frequency: float, window: str) -> float:
    """The aliases' share of white noise along an axis, at a frequency in cycles a cell."""
    images = frequency + np.r_[-500:0, 1:501]
    return float(np.sum((frequency / images) ** (2 * WINDOWS[window]))) if WINDOWS[window] else 0


def _unit(mean: float, lowest: float, highest: float) -> float:
    """What the values are divided by to give δ."""
    if lowest == highest:
        raise InputError(f"every value is {lowest:g}, so it holds no field")
    if abs(mean - 1) <= MEAN_TOLERANCE:
        return mean
    # A density in small units has a small mean too, but it is nowhere negative.
    if abs(mean) <= MEAN_TOLERANCE and lowest < 0:
        return 1
    raise InputError(
        f"its mean is {mean:.4g}, which is neither that of δ, 0, nor that of 1 + δ, 1; "
        "if it holds counts or a density, divide it by its mean"
    )
