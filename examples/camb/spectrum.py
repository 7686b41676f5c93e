"""The linear power spectrum of galaxies from CAMB, and a systematic that depends on a strength."""

import camb
import numpy as np

WAVENUMBERS = np.linspace(0.02, 0.24, 12)
"""In h/Mpc."""


def log_power(theta, redshift):
    """ln P(k) in each band."""
    omega_c, amplitude, tilt = theta
    settings = camb.set_params(
        H0=67.5, ombh2=0.0224, omch2=omega_c, As=amplitude, ns=tilt, mnu=0, WantCls=False
    )
    settings.set_matter_power(redshifts=[redshift], kmax=0.5, silent=True)
    spectrum = camb.get_results(settings).get_matter_power_interpolator(nonlinear=False)
    return np.log(spectrum.P(redshift, WAVENUMBERS))


def feedback(strength):
    """The change in ln P from gas that is blown out of haloes; 1% at k = 0.24 for strength 1."""
    return -np.log1p(strength * (WAVENUMBERS / 2.4) ** 2)
