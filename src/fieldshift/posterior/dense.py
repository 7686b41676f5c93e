"""A basis of all real fields on a small lattice, for exact traces and determinants."""

import numpy as np

from fieldshift.errors import InputError
from fieldshift.lattice import Lattice

__all__ = ["real_basis"]

MOST_MODES = 5000


def real_basis(lattice: Lattice) -> np.ndarray:
    """N_modes fields, a cosine and a sine for each pair ±k, orthonormal under ``Lattice.gram``."""
    if lattice.comm is not None and lattice.comm.size > 1:
        raise InputError("the dense posterior runs on one rank; use probes")
    if lattice.mode_count > MOST_MODES:
        raise InputError(
            f"the dense posterior is limited to {MOST_MODES} modes, and this box has "
            f"{lattice.mode_count}; use probes"
        )
    place = {tuple(k): number for number, k in enumerate(lattice.wavevectors.T)}
    basis = []
    for (kx, ky, kz), number in place.items():
        if (kz, ky, kx) > (0, 0, 0):
            for phase in (1, 1j):
                basis.append(np.zeros(len(place), lattice.dtype))
                basis[-1][number] = phase / np.sqrt(2)
                if kz == 0:
                    basis[-1][place[-kx, -ky, 0]] = np.conj(phase) / np.sqrt(2)
    return np.array(basis)
