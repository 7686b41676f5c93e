"""From a displaced grid of weighted particles to modes, and the gradient.

This is a non-uniform FFT whose mesh has the particles' own spacing. Their grid then aliases onto
k = 0 alone, where any other mesh would leak its spikes, of height 1, into modes far smaller.
"""

import numpy as np

from fieldshift.lattice._simd.particles import WIDEST, gather, spread
from fieldshift.lattice.grid import aligned_zeros
from fieldshift.lattice.lattice import Lattice
from fieldshift.lattice.series import amplitudes_of, basis, modes_of, own_planes

__all__ = ["Assignment"]

NODES = 16
"""Offsets and wavenumbers at which the kernel is fitted."""


class Assignment:
    """Σ w exp(−ik·(q + ψ)) / size³ over a grid of points q, at a lattice's modes.

    Args:
        lattice: Holds the modes.
        size: Particles a side: at least three times the lattice's extent.
        width: The mesh points that a particle covers along each axis. The relative error is about
            2e-4 with 6, and 3e-6 with 8, the most there can be.
    """

    def __init__(self, lattice: Lattice, size: int, width: int) -> None:
        self._lattice = lattice
        band = 2 * np.pi * lattice.extent / size
        polynomials = aligned_zeros((width + 1, WIDEST), lattice.real)
        polynomials[:, :width] = _fitted_kernel(width, band)
        per_cell = lattice.real.type(size / lattice.box)
        self._kernel = per_cell, own_planes(lattice, size).start, (0,) * width, polynomials

        # The matrices wrap the margins around, and undo the kernel's smoothing.
        side = size + width - 1
        self._mesh = aligned_zeros((side, side, size + WIDEST - 1), lattice.real)
        angles = 2 * np.pi / size * (np.arange(self._mesh.shape[2]) - (width - 1) / 2)
        k = 2 * np.pi / size * (np.arange(1, 2 * lattice.extent + 2) // 2)
        matrix = basis(angles, lattice.extent) / (size * _window(k, width, band))[:, None]
        self._matrices = [matrix[:, :n].astype(lattice.real) for n in self._mesh.shape]

    def __call__(self, displacement: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """The modes, from ψ in Mpc/h along each axis and w, at this rank's points."""
        self._mesh.fill(0)
        spread(tuple(displacement), weight, *self._kernel, self._mesh)
        cube = self._mesh
        for matrix in reversed(self._matrices):
            cube = matrix @ cube.reshape(-1, matrix.shape[1]).T
        moments = self._lattice.add_over_ranks(cube.reshape((len(cube),) * 3))
        return modes_of(self._lattice, moments)

    def vjp(
        self, displacement: np.ndarray, weight: np.ndarray, left: np.ndarray, out: np.ndarray
    ) -> None:
        """Write the gradient of ``left``·modes in ψ and in w to the four rows of ``out``."""
        x, y, z = self._matrices
        cube = amplitudes_of(self._lattice, left)
        for matrix in x, y:
            cube = cube.reshape(len(matrix), -1).T @ matrix
        np.matmul(cube.reshape(len(z), -1).T, z, out=self._mesh.reshape(-1, z.shape[1]))
        gather(tuple(displacement), weight, *self._kernel, self._mesh, tuple(out))


def _window(k: np.ndarray, width: int, band: float) -> np.ndarray:
    """The transform of a Kaiser–Bessel kernel for wavenumbers up to ``band``, in radians a cell."""
    beta = 0.99 * width * (np.pi - band / 2)
    root = np.sqrt(beta**2 - (width * k / 2) ** 2)
    return np.sinh(root) / root * beta / np.sinh(beta)


def _fitted_kernel(width: int, band: float) -> np.ndarray:
    """(powers of the offset, taps): the continuous kernel that best makes waves and their slopes.

    A small displacement acts through the kernel's slope, which a kernel made for values gets wrong.
    """
    nodes = np.pi * (np.arange(NODES) + 0.5) / NODES
    k, t = band * np.cos(nodes / 2)[:, None, None, None], np.cos(nodes)[:, None, None] / 2
    powers, taps = np.arange(width + 1)[:, None], np.arange(width) - (width - 1) / 2
    waves = np.exp(1j * k * (t - taps)) / _window(k, width, band)
    values = (waves * t**powers).reshape(NODES**2, -1)
    slopes = (waves * t**powers * (powers / (t * k) + 1j)).reshape(NODES**2, -1)
    # Where a particle leaves its cell, each tap takes over from the next.
    leaving, entering = np.eye(width + 1, width), np.eye(width + 1, width, -1)
    jumps = np.kron(0.5**powers.T, leaving) - np.kron((-0.5) ** powers.T, entering)
    rows = np.vstack([values.real, values.imag, slopes.real, slopes.imag, 1e4 * jumps])
    return np.linalg.lstsq(rows, np.arange(len(rows)) < NODES**2)[0].reshape(-1, width)
