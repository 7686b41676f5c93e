"""The ensemble means of both terms of A, per unit volume, by quasi-Monte Carlo.

For subtracted operators of order m, with legs p0…pm that add up to zero and lie below Λ, and
t_j = S(all legs but p_j) / P(p_j):

    data     = m!   ∫ ∏P  t_j t′_j
    Jacobian = m·m! ∫ ∏P  t_j t′_l,   l ≠ j

Averaging over j and l costs little, and makes the sum of the two positive at every point.
"""

from collections.abc import Callable, Sequence
from functools import cache
from math import factorial, pi

import numpy as np

from fieldshift.errors import InputError
from fieldshift.operators import Expression
from fieldshift.quadrature.kernels import Kernels, is_isotropic

__all__ = ["connected_terms", "radial_rule"]

Spectrum = Callable[[np.ndarray], np.ndarray]

# Points evaluated together, so that the kernels' shared parts stay in cache.
BATCH = 2048


def connected_terms(
    expressions: Sequence[Expression],
    power: Spectrum,
    cutoff: float,
    *,
    noise: float = 0,
    points: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """(2, operators, operators): one unbiased estimate of the data and Jacobian terms, at b1 = 1.

    ``noise`` is the shot noise over b1², in (Mpc/h)³. ``points`` is a power of two.
    """
    from scipy.stats.qmc import Sobol  # slow to import, and of no use to lattice jobs

    if not all(map(is_isotropic, expressions)):
        raise InputError("quadrature needs operators that no rotation changes; use the lattice")
    order = expressions[0].order
    legs = range(order + 1)
    sequence = Sobol(max(3 * order - 3, 1), rng=rng)
    data, both = np.zeros((2, len(expressions), len(expressions)))
    for _ in range(0, points, BATCH):
        momenta, weight = _closed_polygons(sequence.random(min(points, BATCH)).T, order, cutoff)
        spectra = power(np.linalg.norm(momenta, axis=1))
        root_weight = np.sqrt(weight * np.prod(spectra**2 / (spectra + noise), axis=0))
        kernels, summed = Kernels(momenta), 0.0
        for out in legs:
            others = tuple(leg for leg in legs if leg != out)
            t = kernels(expressions, others) * (root_weight / spectra[out])
            data += t @ t.T
            summed = summed + t
        both += np.inner(summed, summed)
    return np.array([data, both - data]) * factorial(order) / (order + 1) / points


def _closed_polygons(unit: np.ndarray, order: int, cutoff: float) -> tuple[np.ndarray, np.ndarray]:
    """Map the unit cube onto order + 1 legs below the cutoff that add up to zero, with its measure.

    Each new leg p turns the running sum q into q′, with d³p = (p q′/q) dp dq′ dφ. The limits leave
    a way back to zero, so no point is rejected and the integrand has no edge.
    """
    # The sequence can give an exact zero, at which a leg would have no direction.
    draws = iter(np.maximum(unit, 1e-12))

    def between(low: np.ndarray | float, high: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        width = np.subtract(high, low)
        return low + width * next(draws), width

    q, _ = between(0, cutoff)
    weight = 4 * pi * cutoff * q**2
    across, normal, along = np.broadcast_to(np.eye(3)[..., None], (3, 3, len(q)))
    legs = [q * along]
    for legs_left in range(order - 1, 0, -1):
        reach = legs_left * cutoff
        p, p_width = between(np.maximum(q - reach, 0), cutoff)
        new_q, q_width = between(np.abs(q - p), np.minimum(q + p, reach))
        weight = weight * 2 * pi * p_width * q_width * p * new_q / q
        if len(legs) > 1:  # the first azimuth only turns the whole polygon
            azimuth = 2 * pi * next(draws)
            cos, sin = np.cos(azimuth), np.sin(azimuth)
            across, normal = cos * across + sin * normal, cos * normal - sin * across
        cos = np.clip((q**2 + new_q**2 - p**2) / (2 * q * new_q), -1, 1)
        sin = np.sqrt(1 - cos**2)
        previous = q * along
        along, across, q = cos * along + sin * across, cos * across - sin * along, new_q
        legs.append(q * along - previous)
    return np.array([*legs, -q * along]), weight / (2 * pi) ** (3 * order)


def radial_rule(low: float, high: float, nodes: int = 256) -> tuple[np.ndarray, np.ndarray]:
    """Gauss–Legendre nodes k and weights for ∫ d³k/(2π)³ over low < |k| < high."""
    unit, weights = _legendre(nodes)
    k = low + (high - low) * (unit + 1) / 2
    return k, weights * (high - low) * k**2 / (4 * pi**2)


_legendre = cache(np.polynomial.legendre.leggauss)
