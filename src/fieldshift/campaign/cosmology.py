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

__all__ = ["camb_power"]

K_RANGE = (1e-4, 3.0)
POINTS = 800


def camb_power(parameters: Mapping[str, Any], redshift: float) -> tuple[np.ndarray, np.ndarray]:
    """k in h/Mpc and the linear matter P(k) in (Mpc/h)³, for keywords of ``camb.set_params``.

    The table is cached where that is possible, since CAMB takes a second or more.
    """
    try:
        version = metadata.version("camb")
    except metadata.PackageNotFoundError:
        raise InputError("`cosmology` needs CAMB: install it with `pip install camb`") from None
    key = repr(("linear", sorted(parameters.items()), redshift, version, K_RANGE, POINTS))
    path = user_cache_path("fieldshift") / hashlib.sha256(key.encode()).hexdigest()[:24]
    with suppress(OSError, ValueError):
        k, power = np.frombuffer(path.read_bytes()).reshape(2, POINTS)
        if k.all() and power.all():  # a crash can leave zeros
            return k, power
    k, power = table = _solve(parameters, redshift)
    with suppress(InputError):
        write_whole(path, table.tobytes())
    return k, power


def _solve(parameters: Mapping[str, Any], redshift: float) -> np.ndarray:
    import camb

    if not {"ombh2", "omch2"} <= set(parameters):
        raise InputError("cosmology: give at least H0, ombh2 and omch2, by CAMB's names")
    try:
        settings = camb.set_params(**parameters, redshifts=[redshift], kmax=3.5, WantCls=False)
        settings.NonLinear = camb.model.NonLinear_none
        spectra = camb.get_results(settings).get_matter_power_spectrum(*K_RANGE, POINTS)
    except (camb.CAMBError, ValueError, TypeError) as error:
        raise InputError(f"cosmology: CAMB says: {error}") from None
    k, _, (power,) = spectra
    # Jobs are named by their spectrum, so another machine's last digits must not show.
    return np.array([k, power]).astype(np.float32).astype(float)
