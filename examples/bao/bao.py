"""BAO distances in a flat universe with w(a) = w0 + wa (1 − a) and no radiation."""

from functools import cache

import numpy as np

HUBBLE_DISTANCE = 2997.92458
"""c/H0 in Mpc/h."""
NODES, WEIGHTS = np.polynomial.legendre.leggauss(16)


@cache
def read(measurements):
    """The redshifts and the quantities (DM, DH or DV) in a file laid out as DESI's are."""
    rows = np.loadtxt(measurements, dtype=str, ndmin=2)
    return rows[:, 0].astype(float), rows[:, -1].astype("U2")


def predict(theta, measurements):
    """Distances over the sound horizon, for rows of (omega_m, w0, wa, h_rd) or for one."""
    z, quantity = read(measurements)
    omega_m, w0, wa, h_rd = np.moveaxis(np.asarray(theta, dtype=float), -1, 0)[..., None, None]
    growth = 1 + z[:, None] * np.append((1 + NODES) / 2, 1)
    dark = np.exp(3 * (1 + w0 + wa) * np.log(growth) - 3 * wa * (1 - 1 / growth))
    hubble = HUBBLE_DISTANCE / h_rd / np.sqrt(omega_m * growth**3 + (1 - omega_m) * dark)
    transverse, radial = hubble[..., :-1] @ WEIGHTS * z / 2, hubble[..., -1]
    averaged = np.cbrt(z * transverse**2 * radial)
    choices = [quantity == name for name in ("DM", "DH", "DV")]
    return np.select(choices, [transverse, radial, averaged], np.nan)


def stretch(amplitude, measurements, fiducial, below):
    """A systematic: every distance at redshifts under ``below`` is too large by this fraction."""
    return amplitude * predict(fiducial, measurements) * (read(measurements)[0] < below)
