"""The forms that a systematic can take. Each is a mismatch Δm(A) that vanishes at A = 0."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from fieldshift.dali.covariance import Whitening
from fieldshift.errors import InputError

__all__ = ["Contaminated", "Sum", "Systematic", "mismatch_function"]


@dataclass(frozen=True)
class Contaminated:
    """The data vector at amplitude 1. The template is this minus the fiducial prediction."""

    data: ArrayLike


@dataclass(frozen=True)
class Sum:
    """Pairs (weight, systematic). At amplitude A, each part has the amplitude weight × A."""

    parts: Sequence[tuple[float, "Systematic"]]


Systematic = ArrayLike | Contaminated | Sum | Callable[[float], ArrayLike]
"""A template s, for Δm = A s; or a function f, for Δm = f(A) − f(0); or one of the classes."""


def mismatch_function(
    systematic: Systematic, prediction: np.ndarray, whiten: Whitening
) -> Callable[[float], np.ndarray]:
    """The whitened mismatch as a function of the amplitude."""
    if isinstance(systematic, Sum):
        parts = [(w, mismatch_function(part, prediction, whiten)) for w, part in systematic.parts]
        return lambda amplitude: np.sum([part(w * amplitude) for w, part in parts], axis=0)
    if callable(systematic):
        return _of_amplitude(systematic, prediction, whiten)
    if isinstance(systematic, Contaminated):
        vector = _vector(systematic.data, whiten.size, "the contaminated data vector") - prediction
    else:
        vector = _vector(systematic, whiten.size, "the template")
    template = whiten(vector)
    return lambda amplitude: amplitude * template


def _of_amplitude(
    function: Callable[[float], ArrayLike], prediction: np.ndarray, whiten: Whitening
) -> Callable[[float], np.ndarray]:
    @cache
    def value(amplitude: float) -> np.ndarray:
        what = f"the systematic at amplitude {amplitude:.10g}"
        try:
            result = function(float(amplitude))
        except Exception as error:
            raise InputError(f"{what} raised {type(error).__name__} ({error})") from error
        return whiten(_vector(result, whiten.size, what))

    offset = min(np.linalg.norm(value(0)), np.linalg.norm(value(0) - whiten(prediction)))
    if offset > 0.1:
        raise InputError(
            "at amplitude 0 a systematic's function must give zero or the fiducial prediction, "
            f"but it is {offset:.3g}σ from both; count the amplitude from where it has no effect"
        )
    return lambda amplitude: value(amplitude) - value(0)


def _vector(values: ArrayLike, size: int, what: str) -> np.ndarray:
    try:
        vector = np.array(values, dtype=float, ndmin=1)
    except (TypeError, ValueError):
        raise InputError(f"{what} is not an array of numbers") from None
    if vector.shape != (size,):
        found = f"{len(vector)} values" if vector.ndim == 1 else f"the shape {vector.shape}"
        raise InputError(f"{what} has {found}, but the covariance has {size} data points")
    if not np.isfinite(vector).all():
        raise InputError(f"{what} holds a NaN or an infinity")
    return vector
