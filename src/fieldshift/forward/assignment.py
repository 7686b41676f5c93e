"""From weighted particles to modes, and the gradient."""

import finufft
import numpy as np

from fieldshift.lattice import Lattice
from fieldshift.lattice.series import own_planes

__all__ = ["Assignment"]


class Assignment:
    """Σ w exp(−ik·(q + ψ)) / size³ over a grid of ``size``³ particles, at the lattice's modes."""

    def __init__(self, lattice: Lattice, size: int, refinement: int) -> None:
        self._lattice, self._size = lattice, size
        axis = 2 * np.pi * np.arange(size) / size
        grid = np.meshgrid(axis[own_planes(lattice, size)], axis, axis, indexing="ij")
        self._grid = np.reshape(grid, (3, -1)).astype(lattice.real)
        self._shape = (2 * lattice.extent + 1,) * 3
        options: dict = {
            "eps": 1e-5 / refinement**3,
            "upsampfac": 2,
            "dtype": lattice.dtype,
            "nthreads": 1,
            "modeord": 1,
        }
        self._spread = finufft.Plan(1, self._shape, isign=-1, **options)
        self._gather = finufft.Plan(2, self._shape, n_trans=4, isign=1, **options)

    def __call__(self, displacement: np.ndarray, weight: np.ndarray) -> np.ndarray:
        lattice = self._lattice
        self._spread.setpts(*(self._grid + lattice.fundamental * displacement))
        cube = lattice.add_over_ranks(self._spread.execute(weight.astype(lattice.dtype)))
        return cube[tuple(lattice.wavevectors)] * (lattice.multiplicity > 0) / self._size**3

    def vjp(
        self, displacement: np.ndarray, weight: np.ndarray, left: np.ndarray, out: np.ndarray
    ) -> None:
        lattice = self._lattice
        left = lattice.checked(left) * lattice.multiplicity / self._size**3
        cubes = np.zeros((4, *self._shape), lattice.dtype)
        cubes[:, *lattice.wavevectors] = [
            *(1j * lattice.fundamental * lattice.wavevectors * left),
            left,
        ]
        self._gather.setpts(*(self._grid + lattice.fundamental * displacement))
        out[:] = self._gather.execute(lattice.add_over_ranks(cubes)).real
        out[:3] *= weight
