"""From a displaced grid of weighted particles to modes, and the gradient.

This is a non-uniform FFT whose mesh has the particles' own spacing. Their grid then aliases onto
k = 0 alone, where any other mesh would leak its spikes, of height 1, into modes far smaller.
"""

from collections.abc import Sequence

import numpy as np

from fieldshift.lattice._simd.particles import WIDEST, gather, spread
from fieldshift.lattice.grid import aligned_zeros
from fieldshift.lattice.lattice import Lattice
from fieldshift.lattice.series import Slab, amplitudes_of, basis, modes_of

__all__ = ["Assignment"]

Fields = Sequence[np.ndarray]

NODES = 16
"""Offsets and wavenumbers at which the kernel is fitted."""


class Assignment:
    """Σ w exp(−ik·(q + ψ)) / size³ over a grid of points q, at a lattice's modes.

    Args:
        lattice: Holds the modes.
        slab: The points. There are at least three times the lattice's extent along a side.
        width: The mesh points that a particle covers along each axis. The relative error is about
            2e-4 with 6, and 3e-6 with 8, the most there can be. A finer slab lowers it.
    """

    def __init__(self, lattice: Lattice, slab: Slab, width: int) -> None:
        self._lattice, self._slab, self._width, size = lattice, slab, width, slab.size
        band = 2 * np.pi * lattice.extent / size
        shares = _fitted_kernel(width, band)
        polynomials = aligned_zeros((width + 1, 2, WIDEST), lattice.real)
        polynomials[:, 0, :width] = shares
        polynomials[:-1, 1, :width] = np.polynomial.polynomial.polyder(shares)
        scratch = np.empty(slab.strides[0], np.int32), np.empty((3, slab.strides[0]), lattice.real)
        self._kernel = lattice.real.type(size / lattice.box), (0,) * width, polynomials, *scratch

        # The matrix wraps the mesh's margins around, and undoes the kernel's smoothing.
        side = size + width - 1
        self._memory = aligned_zeros((side * side * (size + WIDEST - 1),), lattice.real)
        angles = 2 * np.pi / size * (np.arange(3 * size + WIDEST) - (width - 1) / 2)
        k = 2 * np.pi / size * (np.arange(2 * lattice.extent + 2) // 2)
        matrix = basis(angles, lattice.extent) / (size * _window(k, width, band))[:, None]
        self._matrix = matrix.astype(lattice.real)

    def __call__(self, displacement: Fields, weight: np.ndarray) -> np.ndarray:
        """The modes, from the fields of ψ along each axis, in Mpc/h, and of w."""
        slab, cube, matrices = self._mesh(displacement[0])
        cube.fill(0)
        spread(tuple(displacement), weight, *self._kernel, slab, cube)
        z, y, x = matrices
        cube = y @ (z @ cube.reshape(len(cube), -1)).reshape(len(z), *cube.shape[1:])
        moments = (cube.reshape(-1, x.shape[1]) @ x.T).reshape((len(x),) * 3)
        return modes_of(self._lattice, self._lattice.add_over_ranks(moments))

    def vjp(self, displacement: Fields, weight: np.ndarray, left: np.ndarray, out: Fields) -> None:
        """Write the gradient of ``left``·modes in ψ and in w to the four fields of ``out``."""
        slab, mesh, (z, y, x) = self._mesh(displacement[0])
        cube = amplitudes_of(self._lattice, left).reshape(-1, len(x)) @ x
        cube = y.T @ cube.reshape(len(z), len(y), -1)
        np.matmul(z.T, cube.reshape(len(z), -1), out=mesh.reshape(len(mesh), -1))
        gather(tuple(displacement), weight, *self._kernel, slab, mesh, tuple(out))

    def _mesh(self, along_x: np.ndarray) -> tuple[tuple, np.ndarray, list[np.ndarray]]:
        """The kernels' slab, the part of the mesh that it can reach, and each axis's matrix."""
        slab, reach = self._slab, 0
        planes = slab.size
        if slab.planes < slab.size:
            farthest = np.abs(slab.points(along_x)).max() * self._kernel[0] + 1
            if slab.planes + 2 * farthest < slab.size:
                reach = int(farthest)
                planes = slab.planes + 2 * reach
        side, first = slab.size + self._width - 1, slab.size + slab.first - reach
        mesh = self._memory[: side * side * (planes + WIDEST - 1)].reshape(side, side, -1)
        whole, along = self._matrix[:, :side], self._matrix[:, first : first + mesh.shape[2]]
        return (reach, slab.planes, *slab.strides), mesh, [whole, whole, along]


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
