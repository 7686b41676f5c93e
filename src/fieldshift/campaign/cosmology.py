"""A linear power spectrum from cosmological parameters, through the optional CAMB."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from importlib import metadata
from typing import Any

import numpy as np
from platformdirs import user_cache_path

from fieldshift.errors import InputError
from fieldshift.files import write_whole

__all__ = ["camb_growth_rate", "camb_power"]

K_RANGE = (1e-4, 3.0)
POINTS = 800


def camb_power(parameters: Mapping[str, Any], redshift: float) -> tuple[np.ndarray, np.ndarray]:
    """k in h/Mpc and the linear matter P(k) in (Mpc/h)³, for keywords of ``camb.set_params``."""
    k, power = _cached(parameters, redshift)[:-1].reshape(2, POINTS)
    return k, power


def camb_growth_rate(parameters: Mapping[str, Any], redshift: float) -> float:
    """f = d ln σ8/d ln a, as CAMB's fσ8 over its σ8."""
    return float(_cached(parameters, redshift)[-1])


def _cached(parameters: Mapping[str, Any], redshift: float) -> np.ndarray:
    """Each k, each P and then f. They are kept where that is possible, since CAMB is slow."""
    try:
        version = metadata.version("camb")
    except metadata.PackageNotFoundError:
        raise InputError("`cosmology` needs CAMB: install it with `pip install camb`") from None
    key = repr(("linear and f", sorted(parameters.items()), redshift, version, K_RANGE, POINTS))
    path = user_cache_path("fieldshift") / hashlib.sha256(key.encode()).hexdigest()[:24]
    with suppress(OSError, ValueError):
        values = np.frombuffer(path.read_bytes()).reshape(2 * POINTS + 1)
        if values.all():  # a crash can leave zeros
            return values
    values = _solve(parameters, redshift)
    with suppress(InputError):
        write_whole(path, values.tobytes())
    return values


def _solve(parameters: Mapping[str, Any], redshift: float) -> np.ndarray:
    import camb

    if not {"ombh2", "omch2"} <= set(parameters):
        raise InputError("cosmology: give at least H0, ombh2 and omch2, by CAMB's names")
    try:
        settings = camb.set_params(**parameters, redshifts=[redshift], kmax=3.5, WantCls=False)
        settings.NonLinear = camb.model.NonLinear_none
        results = camb.get_results(settings)
        spectra = results.get_matter_power_spectrum(*K_RANGE, POINTS)
    except (camb.CAMBError, ValueError, TypeError) as error:
        raise InputError(f"cosmology: CAMB says: {error}") from None
    k, _, (power,) = spectra
    rate = results.get_fsigma8() / results.get_sigma8()
    # Jobs are named by their spectrum, so another machine's last digits must not show.
    return np.concatenate([k, power, rate]).astype(np.float32).astype(float)
