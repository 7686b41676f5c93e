"""Auto and cross power spectra in shells of |k|."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fieldshift.errors import InputError
from fieldshift.lattice import Lattice

__all__ = ["BinnedSpectra", "binned_spectra", "require_power"]

# How far a field's power may be from its spectrum: in cosmic variance, and as a share besides.
SIGMAS, SLACK = 5, 0.02


class BinnedSpectra(NamedTuple):
    """The shells that hold any mode."""

    k: np.ndarray
    """The mean |k| of each, in h/Mpc."""
    modes: np.ndarray
    """How many each holds, with k and −k both counted."""
    power: np.ndarray
    """In (Mpc/h)³: (shells,) for one field, and (fields, fields, shells) for several."""


def binned_spectra(
    lattice: Lattice,
    fields: np.ndarray | Sequence[np.ndarray],
    *,
    bins: int | Sequence[float] | np.ndarray | None = None,
) -> BinnedSpectra:
    """The mean of L³ Re a*(k) b(k) in each shell, for each pair of fields. No noise is subtracted.

    Args:
        lattice: Holds the modes.
        fields: The modes of one field, or of several as rows.
        bins: A number of equal shells up to the cutoff, or their edges in h/Mpc, of which each
            shell includes the upper. By default they are about one fundamental wide.
    """
    if bins is None or isinstance(bins, int):
        bins = np.linspace(0, lattice.cutoff, (bins or lattice.extent) + 1)
    edges = np.asarray(bins, float)
    if edges.ndim != 1 or len(edges) < 2 or not (np.diff(edges) > 0).all():
        raise InputError("the edges of the bins must be two or more rising wavenumbers")
    k = lattice.fundamental * np.sqrt((lattice.wavevectors**2).sum(axis=0))
    shell = np.searchsorted(edges * (1 + 1e-12), k)

    def total(values: np.ndarray | float) -> np.ndarray:
        sums = np.bincount(shell, lattice.multiplicity * values, len(edges) + 1)
        return lattice.sum_over_ranks(sums[1:-1])

    rows, modes = np.atleast_2d(fields), total(1.0)
    power = np.array([[total((a.conj() * b).real) for b in rows] for a in rows])
    filled = modes > 0
    power = lattice.volume * power[..., filled] / modes[filled]
    return BinnedSpectra(
        total(k)[filled] / modes[filled],
        modes[filled].astype(int),
        power[0, 0] if np.ndim(fields) == 1 else power,
    )


def require_power(
    lattice: Lattice, field: np.ndarray, power: Callable[[np.ndarray], np.ndarray]
) -> None:
    """Raise unless a Gaussian field with the spectrum ``power`` could have these modes."""
    whitened = field * lattice.radial(lambda k: power(k) ** -0.5)
    for bins in (1, 4):
        for k, modes, ratio in zip(*binned_spectra(lattice, whitened, bins=bins), strict=True):
            # The cube root of a χ² is close to Gaussian.
            variance = 2 / (9 * modes)
            if abs(np.cbrt(ratio) - 1 + variance) > SIGMAS * variance**0.5 + SLACK / 3:
                where = f"near {k:.2g}" if bins > 1 else f"below {lattice.cutoff:.3g}"
                raise InputError(
                    f"its power {where} h/Mpc is {ratio:.3g} times the spectrum's, where cosmic "
                    f"variance gives 1 ± {(2 / modes) ** 0.5:.2g}. It must be the linear field at "
                    "the epoch of `power`, before `growth`, in the same box, and not smoothed"
                )
