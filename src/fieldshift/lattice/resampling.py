"""From the modes of one lattice to those of another in the same box."""

import numpy as np

from fieldshift.lattice.lattice import Lattice

__all__ = ["Resampling"]


class Resampling:
    """Keeps the modes that both lattices have, whichever ranks hold them. The others are 0."""

    def __init__(self, source: Lattice, target: Lattice) -> None:
        self._source, self._size = source, target.wavevectors.shape[1]
        extent = min(source.extent, target.extent)
        shape = (2 * extent + 1, 2 * extent + 1, extent + 1)
        self._cells = int(np.prod(shape))
        places = []
        for wavevectors in source.wavevectors, target.wavevectors:
            (shared,) = np.nonzero(np.abs(wavevectors).max(axis=0) <= extent)
            places.append((shared, np.ravel_multi_index(wavevectors[:, shared], shape, "wrap")))
        self._have, self._want = places

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Values at the source's modes, along the last axis, as values at the target's."""
        cube = np.zeros((*values.shape[:-1], self._cells), values.dtype)
        cube[..., self._have[1]] = values[..., self._have[0]]
        moved = np.zeros((*values.shape[:-1], self._size), values.dtype)
        moved[..., self._want[0]] = self._source.add_over_ranks(cube)[..., self._want[1]]
        return moved
