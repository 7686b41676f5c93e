"""The two routes to the ensemble mean of A: lattice realizations, and quadrature."""

from collections.abc import Iterable

import numpy as np

from fieldshift.errors import InputError
from fieldshift.inference.fisher import FisherMatrix
from fieldshift.inference.power import PowerSpectrum
from fieldshift.inference.subtraction import (
    Operators,
    Subtract,
    counterterms,
    subtracted,
    why_unsupported,
)
from fieldshift.lattice import Lattice
from fieldshift.operators import Expression, derivative, field, transpose
from fieldshift.quadrature import connected_terms, linear_response, radial_rule

__all__ = ["LatticeTerms", "lattice_expressions", "lattice_fisher", "quadrature_fisher"]

PROBE_STREAM = 1
REPLICATES = 8
POINTS = 85_000


def lattice_expressions(operators: Operators, *, jacobian: bool) -> list[Expression]:
    """Each O, and for the Jacobian term each J·(right probe), then each Jᵀ·(left probe)."""
    values = list(operators.values())
    if not jacobian:
        return values
    pushed = [derivative(operator, field("right")) for operator in values]
    pulled = [transpose(operator, field("left")) for operator in values]
    return values + pushed + pulled


class LatticeTerms:
    """Both terms of A, at b1 = 1, in one realization after another (Schmidt 2025, Eq. 3.25).

    The data term is Σ O*(k) O′(k) / ⟨|δ_k|²⟩. The Jacobian term, tr(J J′), is (Jᵀz)·(J′z) for one
    probe z of random phases, in coordinates δ/√P, where its noise is lowest.
    """

    def __init__(
        self,
        lattice: Lattice,
        operators: Operators,
        power: PowerSpectrum,
        *,
        subtract: Subtract = "all",
        jacobian: bool = True,
        grid: int | None = None,
    ) -> None:
        if reason := why_unsupported("lattice", operators, subtract):
            raise InputError(reason)
        power.require(box=lattice.box, cutoff=lattice.cutoff)
        self.lattice, self.jacobian = lattice, jacobian
        self.program = lattice.compile(lattice_expressions(operators, jacobian=jacobian), grid=grid)
        self.amplitude = lattice.radial(lambda k: np.sqrt(power(k) / lattice.volume))
        self._whitening = lattice.radial(lambda k: np.sqrt(lattice.volume / power(k)))
        self._counterterms = counterterms(lattice, operators, power, subtract)

    def draw(self, seed: int, realization: int) -> np.ndarray:
        """(terms, operators, operators): the data term, then the Jacobian term if asked for."""
        delta = self.amplitude * self.lattice.white_noise(seed, realization)
        if not self.jacobian:
            return self.evaluate(delta)
        probe = self.lattice.white_noise(seed, realization, stream=PROBE_STREAM, phases_only=True)
        return self.evaluate(delta, probe)

    def evaluate(self, delta: np.ndarray, probe: np.ndarray | None = None) -> np.ndarray:
        fields = {"delta": delta}
        if probe is not None:
            fields |= {"right": probe * self.amplitude, "left": probe * self._whitening}
        outputs = np.split(self.program(**fields), len(fields))
        for rows, linear in zip(outputs, fields.values(), strict=True):
            for place, response in self._counterterms.items():
                rows[place] -= response * linear
        terms = [self.lattice.gram(outputs[0], outputs[0], weight=self._whitening**2)]
        if probe is not None:
            terms.append(self.lattice.gram(outputs[2], outputs[1]))
        return (terms + np.swapaxes(terms, 1, 2)) / 2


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
    """A in each of a number of realizations, or in those with the given numbers."""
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
    """A in infinite volume, times box³, from random shifts of a rule with ``points`` points.

    ``noise`` is the shot noise 1/n in (Mpc/h)³.
    """
    if reason := why_unsupported("quadrature", operators, subtract, noise):
        raise InputError(reason)
    power.require(box=box, cutoff=cutoff)
    expressions = list(operators.values())
    terms = np.array(
        [
            connected_terms(expressions, power, cutoff, noise=noise / b1**2, points=points, rng=rng)
            for rng in np.random.default_rng(seed).spawn(REPLICATES)
        ]
    )
    if (left_in := ~subtracted(operators, subtract)).any():
        k, weights = radial_rule(0, cutoff)
        response = linear_response(expressions, power, cutoff)(k) * left_in[:, None]
        terms += (response * weights) @ response.T
    terms *= box**3 / b1**2
    jacobian_term = terms[:, 1] if jacobian else None
    return FisherMatrix(tuple(operators), terms[:, 0], jacobian_term, power.variance(cutoff))
