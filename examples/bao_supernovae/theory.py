"""Distances in a flat universe with w(a) = w0 + wa (1 − a). Each parameter is a column."""

import numpy as np

HUBBLE_DISTANCE = 2997.92458
"""c/H0 in Mpc/h."""
RADIATION = 4.18e-5
"""Ωr h², with massless neutrinos."""
NODES, WEIGHTS = np.polynomial.legendre.leggauss(24)


def distances(z, omega_m, h, w0, wa):
    """The comoving and the Hubble distance in Mpc, at each of the redshifts."""
    end = (1 + np.array(z)) ** -0.5
    a = (end[:, None] + (1 - end[:, None]) * np.append((1 + NODES) / 2, 0)) ** 2
    omega_m, h, w0, wa = (np.array(each)[..., None] for each in (omega_m, h, w0, wa))
    radiation = RADIATION / h**2
    dark = (1 - omega_m - radiation) * np.exp(-3 * (1 + w0 + wa) * np.log(a) - 3 * wa * (1 - a))
    hubble = HUBBLE_DISTANCE / h / np.sqrt(omega_m / a**3 + radiation / a**4 + dark)
    return (hubble / a**1.5)[..., :-1] @ WEIGHTS * (1 - end), hubble[..., -1]


def sound_horizon(omega_m, h, ombh2):
    """At the drag epoch in Mpc, as a power law about Planck's values."""
    return 147.05 * (omega_m * h**2 / 0.1432) ** -0.23 * (ombh2 / 0.02236) ** -0.13


def bao(omega_m, h, ombh2, w0, wa, redshifts):
    """D_M/r_d at each redshift, and then D_H/r_d."""
    both = np.concatenate(distances(redshifts, omega_m, h, w0, wa), axis=-1)
    return both / sound_horizon(omega_m, h, ombh2)


def supernovae(omega_m, w0, wa, offset, redshifts):
    """Magnitudes. The offset absorbs the luminosity and h, which then only sets the radiation."""
    comoving = distances(redshifts, omega_m, 0.68, w0, wa)[0]
    return 5 * np.log10((1 + np.array(redshifts)) * comoving) + 25 + offset


def cmb(omega_m, h, ombh2, w0, wa):
    """Ωb h², Ωm h² and the distance to last scattering over the sound horizon."""
    distance = distances([1090], omega_m, h, w0, wa)[0]
    return np.hstack([ombh2, omega_m * h**2, distance / sound_horizon(omega_m, h, ombh2)])
