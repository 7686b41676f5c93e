"""Second-order Lagrangian perturbation theory, with any operators as Lagrangian bias.

    F(k) = ∫ d³q/L³ w(q) exp(−ik·(q + ψ(q)))
    ψ = α s + α² s⁽²⁾ + f ẑ (α s_z + 2α² s⁽²⁾_z)
    w = 1 + (b1 − 1) α δ + Σ b_O α^m (O − ⟨O⟩)

The integral is a sum over a grid of particles, and ⟨O⟩ is the mean over the box.
"""

from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property
from math import ceil, pi

import numpy as np

from fieldshift.forward.assignment import Assignment
from fieldshift.forward.model import VJP, Model, Operators, linear_filters
from fieldshift.lattice import Cost
from fieldshift.lattice.gridded import GridProgram
from fieldshift.operators import Expression, build_operators, delta, field
from fieldshift.operators.expression import Atom, Filter, total

__all__ = ["LagrangianModel"]

DISPLACEMENT = ("first order", "second order", "first order along z", "second order along z")


class LagrangianModel(Model):
    """Particles are displaced by 2LPT, and carry the bias operators as weights."""

    def _prepare(self) -> None:
        operators = list(self.kept.values())
        self._is_linear = np.array([each.order == 1 for each in operators], bool)
        if self._is_linear.any():
            self._filters = linear_filters(self.linear, [o for o in operators if o.order == 1])
        self._particles = self._make_particles(_weights(self.kept), self.kept)

    def value_and_vjp(self, delta: np.ndarray, theta: np.ndarray) -> tuple[np.ndarray, VJP]:
        program, assignment = self._particles
        response = self._evaluate(program, delta, self._numbers(theta))
        displacement, weight = program.values[:3], program.values[3]
        weight += 1 - self._mean(program, weight)

        def vjp(left: np.ndarray) -> np.ndarray:
            assignment.vjp(displacement, weight, left, program.cotangents)
            program.cotangents[3] -= self._mean(program, program.cotangents[3])
            gradients = program.vjp()
            if response is None:
                return gradients["delta"]
            return gradients["delta"] + response.conj() * gradients["linear"]

        return assignment(displacement, weight), vjp

    def parameter_derivatives(self, delta: np.ndarray, theta: np.ndarray) -> np.ndarray:
        program, assignment = self._particles
        self._evaluate(program, delta, self._numbers(theta))
        displacement, weight = program.values[:3].copy(), program.values[3].copy()
        weight += 1 - self._mean(program, weight)
        minus_ik = (-1j * self.data.fundamental * self.data.wavevectors).astype(self.data.dtype)
        rows = []
        # ψ and w are linear in the numbers, which are quadratic in θ: the differences are exact.
        for step in np.eye(len(self.parameters)):
            slopes = (self._numbers(theta + step) - self._numbers(theta - step)) / 2
            self._evaluate(program, delta, slopes)
            *motion, change = program.values
            row = assignment(displacement, change - self._mean(program, change))
            for axis in (axis for axis in range(3) if slopes[2 * (axis == 2)]):
                row += minus_ik[axis] * assignment(displacement, weight * motion[axis])
            rows.append(row)
        return np.array(rows)

    def missing_derivatives(self, delta: np.ndarray, theta: np.ndarray) -> np.ndarray:
        program, assignment = self._missing_particles
        program(self._numbers(theta)[: len(DISPLACEMENT)], delta=delta)
        displacement, weights = program.values[:3], program.values[3:]
        rows = [assignment(displacement, each - self._mean(program, each)) for each in weights]
        return np.array(rows, self.data.dtype).reshape(len(rows), len(self.data.multiplicity))

    @classmethod
    def estimate_cost(
        cls,
        kept: Operators,
        *,
        box: float,
        cutoff: float,
        data_cutoff: float,
        missing: Operators | None = None,
        redshift_space: bool = False,
        epsilon: float = 0.25,
        refinement: int = 1,
        ranks: int = 1,
    ) -> Cost:
        size = particles_a_side(kept, box, cutoff, data_cutoff, epsilon, refinement)
        return Cost(f"{size}³", 250 * ranks + 200 * size**3 / 2**20, 1e-7 * size**3)

    @cached_property
    def _missing_particles(self) -> tuple[GridProgram, Assignment]:
        return self._make_particles((list(self.missing.values()), []), self.missing)

    def _make_particles(
        self, weights: tuple[list[Expression], list[str]], operators: Operators
    ) -> tuple[GridProgram, Assignment]:
        cutoffs = self.linear.cutoff, self.data.cutoff
        size = particles_a_side(operators, self.data.box, *cutoffs, self.epsilon, self.refinement)
        expressions = [*_displacement(self.redshift_space), *weights[0]]
        program = GridProgram(self.linear, size, expressions, [*DISPLACEMENT, *weights[1]])
        return program, Assignment(self.data, size, self.refinement)

    def _numbers(self, theta: np.ndarray) -> np.ndarray:
        """Those of the displacement, that of δ in the weight, and the kept operators'."""
        alpha, b1, *biases = self._checked(theta)
        f = biases.pop(0) if self.redshift_space else 0
        return np.array([alpha, alpha**2, alpha + f, alpha * (alpha + 2 * f), b1 - alpha, *biases])

    def _evaluate(
        self, program: GridProgram, delta: np.ndarray, numbers: np.ndarray
    ) -> np.ndarray | None:
        """Find ψ and w. First-order operators share one transform: return their filter."""
        if not self._is_linear.any():
            program(numbers, delta=delta)
            return None
        biases = numbers[len(DISPLACEMENT) + 1 :][self._is_linear]
        response = biases.astype(self.linear.dtype) @ self._filters
        program(numbers, delta=delta, linear=response * self.linear.checked(delta))
        return response

    def _mean(self, program: GridProgram, values: np.ndarray) -> float:
        return self.linear.sum_over_ranks(float(values.sum())) / program.size**3


def particles_a_side(
    operators: Operators,
    box: float,
    cutoff: float,
    data_cutoff: float,
    epsilon: float,
    refinement: int,
) -> int:
    order = max([2, *(each.order for each in operators.values())])
    return ceil((order * cutoff + data_cutoff) * box / (2 * pi) * (1 + (refinement - 1) / 3))


def _displacement(redshift_space: bool) -> list[Expression]:
    """ψ along each axis. Both orders are summed first, so that they share a transform."""
    g2 = build_operators(["g2"])["g2"]

    def divergence(first: str, second: str) -> Expression:
        return Fraction(3, 14) * field(second) * g2 - field(first) * delta

    across = divergence(*DISPLACEMENT[:2])
    along = divergence(*DISPLACEMENT[2:]) if redshift_space else across
    filters = Filter(x=1, inverse=1), Filter(y=1, inverse=1), Filter(z=1, inverse=1)
    return [
        Expression.of(Atom(f, s)) for f, s in zip(filters, (across, across, along), strict=True)
    ]


def _weights(kept: Operators) -> tuple[list[Expression], list[str]]:
    """w up to a constant, and the names of its numbers."""
    operators: Sequence[Expression] = [delta, *kept.values()]
    names = [f"bias {number}" for number in range(len(operators))]
    terms = [field(n) * o for n, o in zip(names, operators, strict=True) if o.order > 1]
    linear = [field("linear")] if len(terms) < len(kept) else []
    return [total([field(names[0]) * delta, *terms, *linear])], names
