"""The two routes to the ensemble mean of A: lattice realizations, and quadrature."""

from collections.abc import Iterable

import numpy as np

from fieldshift.errors import InputError
from fieldshift.inference.fisher import FisherMatrix
from fieldshift.inference.limits import least_precision, why_no_quadrature
from fieldshift.inference.power import PowerSpectrum
from fieldshift.inference.realization import LatticeTerms
from fieldshift.inference.subtraction import Operators, Subtract, subtracted
from fieldshift.lattice import Lattice
from fieldshift.quadrature import connected_terms, linear_response, radial_rule

__all__ = ["POINTS", "REPLICATES", "LatticeTerms", "lattice_fisher", "quadrature_fisher"]

REPLICATES = 8
POINTS = 85_000


def lattice_fisher(
    operators: Operators,
    power: PowerSpectrum,
    lattice: Lattice,
    *,
    realizations: int | Iterable[int] = 16,
    seed: int = 1,
    subtract: Subtract = "all",
    jacobian: bool = True,
    b1: float = 1,
) -> FisherMatrix:
    """A for a periodic box, with one estimate from each Gaussian realization.

    Args:
        operators: By name, all of one order.
        power: The spectrum of the linear field.
        lattice: The box, the cutoff and the ranks. Fields that are too large or too small for
            single precision are computed in double.
        realizations: How many to draw, or the numbers of those to draw.
        seed: Together with a realization's number, it decides the field.
        subtract: The operators whose Gaussian contractions are removed.
        jacobian: Whether A includes the Jacobian term.
        b1: The linear bias.
    """
    if least_precision(operators, power, lattice.cutoff) == "double":
        lattice = Lattice(
            box=lattice.box, cutoff=lattice.cutoff, comm=lattice.comm, precision="double"
        )
    terms = LatticeTerms(lattice, operators, power, subtract=subtract, jacobian=jacobian)
    numbers = range(realizations) if isinstance(realizations, int) else realizations
    draws = np.array([terms.draw(seed, number) for number in numbers]) / b1**2
    epsilon = lattice.sum_over_modes(terms.amplitude**2)
    return FisherMatrix(tuple(operators), draws[:, 0], draws[:, 1] if jacobian else None, epsilon)


def quadrature_fisher(
    operators: Operators,
    power: PowerSpectrum,
    *,
    box: float,
    cutoff: float,
    subtract: Subtract = "all",
    jacobian: bool = True,
    b1: float = 1,
    noise: float = 0,
    points: int = POINTS,
    seed: int = 1,
) -> FisherMatrix:
    """A in infinite volume, times box³, with one estimate from each random shift of a rule.

    Args:
        operators: By name, all of one order. One whose A diverges at small k is an error.
        power: The spectrum of the linear field.
        box: The side in Mpc/h.
        cutoff: Λ in h/Mpc.
        subtract: The operators whose Gaussian contractions are removed.
        jacobian: Whether A includes the Jacobian term.
        b1: The linear bias.
        noise: The shot noise 1/n, in (Mpc/h)³.
        points: The size of the rule.
        seed: Decides the random shifts.
    """
    power.require(box=box, cutoff=cutoff)
    least_precision(operators, power, cutoff)  # refuses sizes that no precision holds
    if reason := why_no_quadrature(operators, power, cutoff, subtract=subtract, noise=noise):
        raise InputError(reason)
    expressions = list(operators.values())
    terms = np.array(
        [
            connected_terms(expressions, power, cutoff, noise=noise / b1**2, points=points, rng=rng)
            for rng in np.random.default_rng(seed).spawn(REPLICATES)
        ]
    )
    if (left_in := ~np.isin(list(operators), subtracted(operators, subtract))).any():
        k, weights = radial_rule(0, cutoff)
        response = linear_response(expressions, power, cutoff)(k) * left_in[:, None]
        terms += (response * weights) @ response.T
    terms *= box**3 / b1**2
    jacobian_term = terms[:, 1] if jacobian else None
    return FisherMatrix(tuple(operators), terms[:, 0], jacobian_term, power.variance(cutoff))
