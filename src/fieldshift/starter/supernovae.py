"""Distance moduli of supernovae in a flat universe with dark energy w(a) = w0 + wa (1 − a)."""

import numpy as np

NODES, WEIGHTS = np.polynomial.legendre.leggauss(12)


def distance_moduli(theta: np.ndarray, redshifts: list[float]) -> np.ndarray:
    """One value for each redshift. ``theta`` holds the parameters in the order of config.yaml."""
    omega_m, w0, wa, offset = theta
    z = np.array(redshifts)
    growth = 1 + z[:, None] * (1 + NODES) / 2
    dark = growth ** (3 * (1 + w0 + wa)) * np.exp(-3 * wa * (1 - 1 / growth))
    comoving = z / 2 * ((omega_m * growth**3 + (1 - omega_m) * dark) ** -0.5 @ WEIGHTS)
    return 5 * np.log10((1 + z) * comoving) + 43.16 + offset
