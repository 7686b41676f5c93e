"""Stochastic operators, and the noise's power that follows from those which are kept."""

from collections.abc import Mapping

import numpy as np

from fieldshift.errors import InputError
from fieldshift.forward.model import Operators
from fieldshift.operators import Expression, input_fields
from fieldshift.quadrature import Kernels

__all__ = ["noise_shape", "split_stochastic"]


def split_stochastic(operators: Operators) -> tuple[dict[str, Expression], dict[str, Expression]]:
    """The operators of δ alone, and the others."""
    plain = {name: each for name, each in operators.items() if input_fields(each) == {"delta"}}
    return plain, {name: each for name, each in operators.items() if name not in plain}


def noise_shape(
    kept: Operators, coefficients: Mapping[str, float], k: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The noise's power over N, which is 1 + 2 Σ cφ(k), and its slope in each coefficient c.

    Args:
        kept: Filters φ on ``noise``. Any other stochastic operator is an error.
        coefficients: By name. The default is 0.
        k: Wavevectors in h/Mpc, of shape (3, …).
    """
    for name, operator in kept.items():
        if operator.order > 1 or input_fields(operator) != {"noise"}:
            raise InputError(
                f"'{name}' can only be missing: the likelihood's noise is Gaussian and independent "
                "of the field, so a kept stochastic operator must be linear in `noise` alone"
            )
    slopes = 2 * Kernels(k[None])(kept.values()).reshape(len(kept), *k.shape[1:])
    shape = 1 + np.tensordot([coefficients.get(name, 0) for name in kept], slopes, 1)
    if not (shape > 0).all():
        raise InputError(f"with these coefficients of {', '.join(kept)}, the noise turns negative")
    return shape, slopes
