"""From objects in a periodic box to a lattice's modes, by a non-uniform FFT, so with no aliases."""

from typing import Any

import numpy as np

from fieldshift.errors import InputError
from fieldshift.lattice import Lattice

__all__ = ["CatalogueSum", "modes_from_catalogue", "require_catalogue"]

TOLERANCE = 1e-7
# The objects that are read at a time.
PIECE = 2**21
# The farthest, in Mpc/h, that flows carry objects out of a box whose positions were not wrapped.
SPILL = 60
# The range of the rms displacement in redshift space, in Mpc/h, outside which the units are wrong.
DISPLACEMENTS = 0.2, 30


class CatalogueSum:
    """Σ w exp(−ik·x) / Σ w over objects that are added in any number of pieces.

    Args:
        lattice: Gives the box and the cutoff. Every rank adds all the objects.

    Attributes:
        count: The objects added so far.
    """

    def __init__(self, lattice: Lattice) -> None:
        import finufft

        self.lattice, self.count = lattice, 0
        shape = (2 * lattice.extent + 1,) * 3
        self._plan = finufft.Plan(1, shape, eps=TOLERANCE, isign=-1, modeord=1, nthreads=1)
        self._sums = np.zeros(len(lattice.multiplicity), complex)
        self._weight = self._squared_weight = self._squared_shift = 0.0
        self._lowest, self._highest = np.full(3, np.inf), np.full(3, -np.inf)
        self._is_shifted = False

    def add(
        self,
        positions: Any,
        *,
        weights: Any = None,
        velocities: Any = None,
        conformal_hubble: float = 1,
    ) -> None:
        """Add objects. The arguments are those of ``modes_from_catalogue``."""
        require_catalogue(positions, weights, velocities)
        for first in range(0, positions.shape[0], PIECE):
            rows = slice(first, first + PIECE)
            axes = self._finite(positions[rows], "position").T.copy()
            self._lowest = np.minimum(self._lowest, axes.min(axis=1))
            self._highest = np.maximum(self._highest, axes.max(axis=1))
            if velocities is not None:
                shift = self._finite(velocities[rows], "velocity")[:, -1] / conformal_hubble
                axes[2] += shift
                self._squared_shift += float(shift @ shift)
                self._is_shifted = True
            strengths = np.ones(axes.shape[1])
            if weights is not None:
                strengths = self._finite(weights[rows], "weight")[:, 0]
            axes %= self.lattice.box
            axes *= self.lattice.fundamental
            self._plan.setpts(*axes)
            self._sums += self._plan.execute(strengths + 0j)[tuple(self.lattice.wavevectors)]
            self._weight += float(strengths.sum())
            self._squared_weight += float(strengths @ strengths)
            self.count += len(strengths)

    @property
    def shot_noise(self) -> float:
        """The Poisson noise in (Mpc/h)³, which is 1/n if the weights are equal."""
        return float(self.lattice.volume * self._squared_weight / self._weight**2)

    def modes(self) -> np.ndarray:
        """The modes of δ, once the whole box has been added."""
        if not self._weight > 0:
            raise InputError(f"the weights of its {self.count} objects must have a positive sum")
        self._require_filled_box()
        rms, (least, most) = (self._squared_shift / self.count) ** 0.5, DISPLACEMENTS
        if self._is_shifted and not least <= rms <= most:
            raise InputError(
                f"the velocities move objects by {rms:.3g} Mpc/h rms, where a few are usual; "
                "`conformal_hubble` must be aH in the velocities' unit per Mpc/h"
            )
        modes = self._sums / self._weight * (self.lattice.multiplicity > 0)
        return modes.astype(self.lattice.dtype)

    def _finite(self, values: Any, what: str) -> np.ndarray:
        rows = np.asarray(values, float).reshape(len(values), -1)
        if not np.isfinite(rows).all():
            number = self.count + np.isfinite(rows).all(axis=1).argmin() + 1
            raise InputError(f"the {what} of object {number} is NaN or infinite")
        return rows

    def _require_filled_box(self) -> None:
        box = self.lattice.box
        # Objects come nearer to each face than their mean separation, even those on a grid.
        gap = 1.01 * box / self.count ** (1 / 3)
        for axis, low, high in zip("xyz", self._lowest, self._highest, strict=True):
            is_centred = abs(high - low - box) <= gap and abs(low + box / 2) <= gap
            # Flows spill over both faces, where a larger box would reach beyond only one.
            spill = max(gap, SPILL) if low < 0 else gap
            if not (is_centred or (-spill <= low <= gap and -gap <= high - box <= spill)):
                raise InputError(
                    f"its {axis} runs from {low:.5g} to {high:.5g}, but the box is {box:g} Mpc/h; "
                    "positions must be in Mpc/h, and fill the box"
                )


def modes_from_catalogue(
    lattice: Lattice,
    positions: Any,
    *,
    weights: Any = None,
    velocities: Any = None,
    conformal_hubble: float = 1,
) -> np.ndarray:
    """The modes of δ. Arrays are read in pieces, so they can be HDF5 datasets or memory maps.

    Args:
        lattice: Gives the box and the cutoff.
        positions: (N, 3), in Mpc/h, from 0 to L or from −L/2 to L/2.
        weights: (N,), in any unit. The default is equal ones.
        velocities: (N, 3), or (N,) along z. They move the objects along z, to redshift space.
        conformal_hubble: aH, in the velocities' unit per Mpc/h. For km/s it is 100 E(z)/(1 + z).
    """
    total = CatalogueSum(lattice)
    total.add(positions, weights=weights, velocities=velocities, conformal_hubble=conformal_hubble)
    return total.modes()


def require_catalogue(positions: Any, weights: Any = None, velocities: Any = None) -> None:
    """Raise unless the arrays have the shapes of a catalogue."""
    if positions.shape[1:] != (3,):
        raise InputError(f"positions must have the shape (N, 3), not {positions.shape}")
    count = positions.shape[0]
    for name, array, width in ("weights", weights, 1), ("velocities", velocities, 3):
        if array is not None and array.shape not in ((count,), (count, 1), (count, width)):
            raise InputError(f"there are {count} objects, but {name} of the shape {array.shape}")
