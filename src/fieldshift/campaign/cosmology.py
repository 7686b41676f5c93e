"""A linear power spectrum from cosmological parameters, through the optional CAMB."""

import hashlib
from collections.abc import Mapping
from importlib import metadata
from typing import Any

import numpy as np
from filelock import FileLock
from platformdirs import user_cache_path

from fieldshift.errors import InputError

__all__ = ["camb_power"]

K_RANGE = (1e-4, 3.0)
POINTS = 800


def camb_power(parameters: Mapping[str, Any], redshift: float) -> tuple[np.ndarray, np.ndarray]:
    """k in h/Mpc and the linear matter P(k) in (Mpc/h)³, for keywords of ``camb.set_params``.

    The table is cached, since every start of the workflow needs the very same numbers.
    """
    try:
        version = metadata.version("camb")
    except metadata.PackageNotFoundError:
        raise InputError("`cosmology` needs CAMB: install it with `pip install camb`") from None
    key = repr((sorted(parameters.items()), redshift, version, K_RANGE, POINTS))
    name = hashlib.sha256(key.encode()).hexdigest()[:24]
    path = user_cache_path("fieldshift", ensure_exists=True) / f"{name}.npy"
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            partial = path.with_suffix(".partial.npy")
            np.save(partial, _solve(parameters, redshift))
            partial.replace(path)
    k, power = np.load(path)
    return k, power


def _solve(parameters: Mapping[str, Any], redshift: float) -> np.ndarray:
    import camb

    if not {"ombh2", "omch2"} <= set(parameters):
        raise InputError("cosmology: give at least H0, ombh2 and omch2, by CAMB's names")
    try:
        settings = camb.set_params(**parameters, redshifts=[redshift], kmax=3.5, WantCls=False)
        spectra = camb.get_results(settings).get_matter_power_spectrum(*K_RANGE, POINTS)
    except (camb.CAMBError, ValueError, TypeError) as error:
        raise InputError(f"cosmology: CAMB says: {error}") from None
    k, _, (power,) = spectra
    return np.array([k, power])
