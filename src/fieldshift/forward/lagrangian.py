"""Second-order Lagrangian perturbation theory, with any operators as Lagrangian bias.

    F(k) = ∫ d³q/L³ w(q) exp(−ik·(q + ψ(q)))
    ψ = α s + α² s⁽²⁾ + f ẑ (α s_z + 2α² s⁽²⁾_z)
    w = 1 + (b1 − 1) α δ + Σ b_O α^m (O − ⟨O⟩)

The integral is a sum over a grid of particles, and ⟨O⟩ is the mean over the box.
"""

from __future__ import annotations

from collections.abc import Iterable
from fractions import Fraction
from functools import cached_property
from math import pi
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fieldshift.forward.model import VJP, Design, Model, Operators, linear_filters
from fieldshift.lattice import Cost, Lattice
from fieldshift.lattice.cost import grid_cost
from fieldshift.operators import Expression, build_operators, delta, field
from fieldshift.operators.calculus import with_product_rule
from fieldshift.operators.expression import Atom, Filter, number, weighted_sum

if TYPE_CHECKING:
    from fieldshift.lattice.assignment import Assignment
    from fieldshift.lattice.gridded import GridProgram

__all__ = ["LagrangianModel"]

FIRST_BIAS = 4
"""Before it come the run-time numbers of s and s⁽²⁾, across the line of sight and along it."""


class LagrangianModel(Model):
    """Particles are displaced by 2LPT, and carry the bias operators as weights."""

    def _prepare(self, design: Design) -> None:
        self._layouts = _layouts(design)
        self._particles = self._layouts[0].built(self.linear, self.data)
        self._is_linear = np.array([each.order == 1 for each in self.kept.values()], bool)
        self._filters = linear_filters(self.linear, [o for o in self.kept.values() if o.order == 1])

    def _value_and_vjp(self, delta: np.ndarray, theta: np.ndarray) -> tuple[np.ndarray, VJP]:
        program, assignment = self._particles
        response = self._evaluate(delta, self._numbers(theta))
        *displacement, weight = program.values
        weight += 1 - program.slab.mean(weight)

        def vjp(left: np.ndarray) -> np.ndarray:
            assignment.vjp(displacement, weight, left, program.cotangents)
            program.cotangents[3] -= program.slab.mean(program.cotangents[3])
            gradients = program.vjp()
            self._by_linear = gradients.get("linear", 0)
            return gradients["delta"] + response.conj() * self._by_linear

        return assignment(displacement, weight), vjp

    def parameter_derivatives(self, delta: np.ndarray, theta: np.ndarray) -> np.ndarray:
        theta, (program, assignment) = self._begin(theta), self._particles
        self._evaluate(delta, self._numbers(theta))
        *displacement, weight = (each.copy() for each in program.values)
        weight += 1 - program.slab.mean(weight)
        minus_ik = (-1j * self.data.fundamental * self.data.wavevectors).astype(self.data.dtype)
        rows = []
        for slopes in self._slopes(theta):
            self._evaluate(delta, slopes)
            *motion, change = program.values
            row = assignment(displacement, change - program.slab.mean(change))
            for axis in np.flatnonzero(slopes[[0, 0, 2]]):  # only α and f move the particles
                row += minus_ik[axis] * assignment(displacement, weight * motion[axis])
            rows.append(row)
        return np.array(rows)

    def parameter_vjp(self, delta: np.ndarray, theta: np.ndarray, left: np.ndarray) -> np.ndarray:
        slopes, by_place = self._slopes(theta), self._particles[0].number_vjp()
        by_number = np.array([by_place.get(place, 0) for place in range(slopes.shape[1])], float)
        by_filter = self.linear.gram(self._filters, self._by_linear * delta.conj())
        by_number[FIRST_BIAS + 1 :][self._is_linear] = by_filter
        return slopes @ by_number

    def missing_derivatives(self, delta: np.ndarray, theta: np.ndarray) -> np.ndarray:
        program, assignment = self._missing_particles
        program(self._numbers(self._begin(theta)), delta=delta)
        displacement, weights = program.values[:3], program.values[3:]
        rows = [assignment(displacement, each - program.slab.mean(each)) for each in weights]
        return np.array(rows, self.data.dtype).reshape(len(rows), len(self.data.multiplicity))

    @staticmethod
    def _cost(design: Design, ranks: int) -> Cost:
        own, other = (grid_cost(*layout, ranks=ranks) for layout in _layouts(design))
        return own.beside(other, ranks) if design.missing else own

    @cached_property
    def _missing_particles(self) -> tuple[GridProgram, Assignment]:
        return self._layouts[1].built(self.linear, self.data)

    def _numbers(self, theta: np.ndarray) -> np.ndarray:
        """Those of the displacement, that of δ in the weight, and the kept operators'."""
        alpha, b1, *biases = theta
        f = biases.pop(0) if self.redshift_space else 0
        return np.array([alpha, alpha**2, alpha + f, alpha * (alpha + 2 * f), b1 - alpha, *biases])

    def _slopes(self, theta: np.ndarray) -> np.ndarray:
        """∂numbers/∂θ. They are quadratic in θ, so the differences are exact."""
        steps = np.eye(len(self.parameters))
        return np.array([self._numbers(theta + h) - self._numbers(theta - h) for h in steps]) / 2

    def _evaluate(self, delta: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """Find ψ and w. The first-order operators share one transform: return their filter."""
        biases = numbers[FIRST_BIAS + 1 :][self._is_linear]
        response = biases.astype(self.linear.dtype) @ self._filters
        self._particles[0](numbers, delta=delta, linear=response * self.linear.checked(delta))
        return response


class _Layout(NamedTuple):
    """Particles, before anything is allocated. The expressions are ψ and then weights."""

    expressions: list[Expression]
    size: int
    width: int

    def built(self, linear: Lattice, data: Lattice) -> tuple[GridProgram, Assignment]:
        from fieldshift.lattice.assignment import Assignment
        from fieldshift.lattice.gridded import GridProgram
        from fieldshift.lattice.series import Slab

        slab = Slab(linear, self.size)
        return GridProgram(slab, self.expressions), Assignment(data, slab, self.width)


def _layouts(design: Design) -> tuple[_Layout, _Layout]:
    """The particles of F, and those that carry the missing operators."""
    kept, missing, box, cutoff, data_cutoff, redshift_space, epsilon, refinement = design
    # Particles a side for each mode along an axis, fitted to keep F within 2e-3 of the integral.
    roughness = epsilon**0.5 * (data_cutoff / cutoff) ** 1.5
    accurate = 2.95 + 2.5 * roughness * epsilon**0.5 if redshift_space else 2.6 + 1.55 * roughness

    def layout(weights: Iterable[Expression], operators: Operators) -> _Layout:
        # Second order is free of aliasing. Beyond it, the last half band has next to no power.
        order = max([2, *(each.order - 0.5 for each in operators.values())])
        wavenumber = (
            max(accurate * cutoff, order * cutoff + data_cutoff) + (refinement - 1) * cutoff
        )
        size, extent = int(wavenumber * box / (2 * pi)) + 1, int(data_cutoff * box / (2 * pi))
        # On a mesh that is finer against the data, a narrower kernel is as good.
        width = 8 if refinement > 1 else 5 if size >= 3.7 * extent else 6
        expressions = [*_displacement(redshift_space), *map(with_product_rule, weights)]
        return _Layout(expressions, size, width)

    nonlinear = [each if each.order > 1 else Expression() for each in kept.values()]
    weight = weighted_sum([delta, *nonlinear], first=FIRST_BIAS)
    if not all(nonlinear):
        weight += field("linear")
    return layout([weight], kept), layout(missing.values(), {**kept, **missing})


def _displacement(redshift_space: bool) -> list[Expression]:
    """ψ along each axis. The two orders are summed first, so that they share a transform."""
    g2 = build_operators(["g2"])["g2"]
    across = Fraction(3, 14) * number(1) * g2 - number(0) * delta
    along = Fraction(3, 14) * number(3) * g2 - number(2) * delta if redshift_space else across
    return [
        Expression.of(Atom(Filter(x=1, inverse=1), across)),
        Expression.of(Atom(Filter(y=1, inverse=1), across)),
        Expression.of(Atom(Filter(z=1, inverse=1), along)),
    ]
