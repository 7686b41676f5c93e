"""Points and weights: Gauss rules in |k|, and lattice rules for closed polygons of momenta."""

from collections.abc import Callable
from functools import cache
from itertools import count
from math import factorial, pi

import numpy as np

__all__ = ["Spectrum", "closed_polygons", "lattice_points", "radial_rule", "randomized"]

Spectrum = Callable[[np.ndarray], np.ndarray]
"""A function of |k| in h/Mpc, such as P in (Mpc/h)³."""

# How strongly points crowd towards soft legs, where P peaks and displacements are large.
CROWDING = 2.0

_legendre = cache(np.polynomial.legendre.leggauss)


def radial_rule(low: float, high: float, nodes: int = 256) -> tuple[np.ndarray, np.ndarray]:
    """Gauss–Legendre nodes k and weights for ∫ d³k/(2π)³ over low < |k| < high."""
    unit, weights = _legendre(nodes)
    k = low + (high - low) * (unit + 1) / 2
    return k, weights * (high - low) * k**2 / (4 * pi**2)


@cache
def lattice_points(at_least: int, dimensions: int) -> np.ndarray:
    """(dimensions, points): a rank-1 lattice rule in the unit cube, with a prime number of points.

    Each component of its generator in turn minimizes the worst-case error. With the candidates
    ordered as powers of a primitive root, one FFT scores them all (Nuyens and Cools 2006).
    """
    size = next(n for n in count(at_least) if all(n % d for d in range(2, int(n**0.5) + 1)))
    powers = next(cycle for root in count(2) if (cycle := _powers(root, size))[1:].min() > 1)
    x = powers / size
    # In many dimensions, only small weights keep the projections onto a few of them even.
    weight = min(1, (6 / dimensions) ** 4)
    kernel = 1 + weight * 2 * pi**2 * (x**2 - x + 1 / 6)
    chosen, merit = [1], kernel
    for _ in range(dimensions - 1):
        scores = np.fft.irfft(np.fft.rfft(kernel) * np.fft.rfft(merit).conj(), size - 1)
        # Equivalent candidates tie; rounding must not choose among them.
        best = np.argmax(scores <= scores.min() * (1 + 1e-10))
        chosen.append(powers[best])
        merit = merit * np.roll(kernel, -best)
    return np.outer(chosen, np.arange(size)) % size / size


def _powers(root: int, modulus: int) -> np.ndarray:
    powers = np.ones(1, np.int64)
    while len(powers) < modulus - 1:
        powers = np.append(powers, powers * pow(root, len(powers), modulus) % modulus)
    return powers[: modulus - 1]


def randomized(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Shifted at random, to make the rule unbiased, and folded, to make it converge fast."""
    shifted = points + rng.random((len(points), 1))
    return np.maximum(2 * np.abs(shifted - np.rint(shifted)), 1e-12)


def closed_polygons(unit: np.ndarray, order: int, cutoff: float) -> tuple[np.ndarray, np.ndarray]:
    """Map the unit cube onto order + 1 momenta below the cutoff that add up to zero.

    Returns them as (legs, 3, points), and weights for ∫ d³p/(2π)³ over all legs but one, of a
    function that no rotation, reflection or exchange of legs changes. It takes 3·order − 3
    dimensions, or one at first order.

    The legs are taken in order of length: first all but the two longest, falling, then those two.
    A leg p turns the running sum q into q′, with d³p = (p q′/q) dp dq′ dφ. The limits of these
    variables follow the cutoff, so the integrand has no edge.
    """
    draws = iter(unit)
    growth = np.exp(CROWDING * next(draws))
    middle = cutoff * (growth - 1) / np.expm1(CROWDING)
    weight = 4 * pi * middle**2 * cutoff * CROWDING * growth / np.expm1(CROWDING)
    across, normal, along = np.broadcast_to(np.eye(3)[..., None], (3, 3, len(middle)))
    p = q = middle
    legs = [q * along]
    for legs_left in range(order - 1, 0, -1):
        if legs_left > 1:
            p_width, p = p, p * next(draws)
            q_width = 2 * np.minimum(p, q)
            new_q = np.abs(q - p) + q_width * next(draws)
        else:
            q_width = np.minimum(q, cutoff - middle)
            gap = q_width * next(draws)
            shortest = np.maximum(middle, (q - gap) / 2)
            p_width = np.maximum(cutoff - gap - shortest, 0)
            p = cutoff - gap - p_width * next(draws)
            new_q = p + gap
            weight = weight * factorial(order + 1)
        weight = weight * 2 * pi * p_width * q_width * p * new_q / q
        if len(legs) > 1:  # the first azimuth only turns the polygon, and the second mirrors it
            azimuth = (pi if len(legs) == 2 else 2 * pi) * next(draws)
            cos, sin = np.cos(azimuth), np.sin(azimuth)
            across, normal = cos * across + sin * normal, cos * normal - sin * across
        cos = np.clip((q**2 + new_q**2 - p**2) / (2 * q * new_q), -1, 1)
        sin = np.sqrt(1 - cos**2)
        previous = q * along
        along, across, q = cos * along + sin * across, cos * across - sin * along, new_q
        legs.append(q * along - previous)
    return np.array([*legs, -q * along]), weight / (2 * pi) ** (3 * order)
