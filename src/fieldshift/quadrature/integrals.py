"""The ensemble means of both terms of A, per unit volume, by quasi-Monte Carlo.

For subtracted operators of order m, with legs p0…pm that add up to zero and lie below Λ, and
t_j = S(all legs but p_j) / P(p_j):

    data     = m!   ∫ ∏P  t_j t′_j
    Jacobian = m·m! ∫ ∏P  t_j t′_l,   l ≠ j

Averaging over j and l costs little, and makes the sum of the two positive at every point.
"""

from collections.abc import Sequence
from math import factorial

import numpy as np

from fieldshift.errors import InputError
from fieldshift.operators import Expression
from fieldshift.quadrature.kernels import Kernels, is_isotropic
from fieldshift.quadrature.rules import Spectrum, closed_polygons, lattice_points, randomized

__all__ = ["connected_terms"]

# Points evaluated together, so that the kernels' shared parts stay in cache.
BATCH = 8192


def connected_terms(
    expressions: Sequence[Expression],
    power: Spectrum,
    cutoff: float,
    *,
    noise: float = 0,
    points: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """One unbiased estimate of the data and Jacobian terms of A per unit volume, at b1 = 1.

    Args:
        expressions: Scalar operators of one order.
        power: The linear spectrum.
        cutoff: Λ in h/Mpc.
        noise: The shot noise over b1², in (Mpc/h)³.
        points: The least number of points of the rule.
        rng: Gives the rule's random shift.

    Returns:
        An array of shape (2, operators, operators).
    """
    if not all(map(is_isotropic, expressions)):
        raise InputError("quadrature needs operators that no rotation changes; use the lattice")
    order = expressions[0].order
    legs = range(order + 1)
    unit = randomized(lattice_points(points, max(3 * order - 3, 1)), rng)
    points = unit.shape[1]
    data, both = np.zeros((2, len(expressions), len(expressions)))
    for start in range(0, points, BATCH):
        momenta, weight = closed_polygons(unit[:, start : start + BATCH], order, cutoff)
        spectra = power(np.linalg.norm(momenta, axis=1))
        root_weight = np.sqrt(weight * np.prod(spectra**2 / (spectra + noise), axis=0))
        # Single precision would not do: a kernel's terms may cancel where it has 1/k².
        kernels, summed = Kernels(momenta), 0.0
        for out in legs:
            others = tuple(leg for leg in legs if leg != out)
            t = kernels(expressions, others) * (root_weight / spectra[out])
            data += t @ t.T
            summed = summed + t
        both += np.inner(summed, summed)
    return np.array([data, both - data]) * factorial(order) / (order + 1) / points
