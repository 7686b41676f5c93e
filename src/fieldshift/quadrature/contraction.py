"""The part of a cubic operator that Gaussian subtraction removes (Schmidt 2025, appendix E)."""

from collections.abc import Sequence

import numpy as np
from numpy.polynomial import chebyshev, legendre

from fieldshift.operators import Expression
from fieldshift.quadrature.kernels import Kernels
from fieldshift.quadrature.rules import Spectrum, radial_rule

__all__ = ["linear_response"]

WAVENUMBERS = 24
RADII = 48
ANGLES = 16


def linear_response(expressions: Sequence[Expression], power: Spectrum, cutoff: float) -> Spectrum:
    """f(k) = 3∫ S(k, p, −p) P(p), such that O − f(k)δ(k) has no contraction within itself.

    Args:
        expressions: Scalar operators. f is zero unless one is cubic, because a quadratic one
            contracts only to k = 0.
        power: The linear spectrum.
        cutoff: Λ in h/Mpc.

    Returns:
        A function of k that gives an array of shape (operators, wavenumbers).
    """
    cubic = [number for number, expression in enumerate(expressions) if expression.order == 3]
    nodes = chebyshev.chebpts1(WAVENUMBERS)
    values = np.zeros((WAVENUMBERS, len(expressions)))
    if cubic:
        chosen = [expressions[number] for number in cubic]
        values[:, cubic] = [
            _contraction(chosen, power, cutoff, k) for k in cutoff * (nodes + 1) / 2
        ]
    series = chebyshev.chebfit(nodes, values, WAVENUMBERS - 1)
    return lambda k: chebyshev.chebval(2 * k / cutoff - 1, series)


def _contraction(cubic: list[Expression], power: Spectrum, cutoff: float, k: float) -> np.ndarray:
    # Kernels have a kink at p = k, and are even in the cosine.
    p, radial_weights = np.hstack([radial_rule(0, k, RADII), radial_rule(k, cutoff, RADII)])
    cos, angular_weights = (half[ANGLES:] for half in legendre.leggauss(2 * ANGLES))
    directions = np.array([np.sqrt(1 - cos**2), np.zeros_like(cos), cos])
    loop = (directions[:, None] * p[:, None]).reshape(3, -1)
    external = np.broadcast_to([[0], [0], [k]], loop.shape)
    weights = np.outer(radial_weights * power(p), angular_weights).ravel()
    return 3 * Kernels(np.array([external, loop, -loop]))(cubic) @ weights
