"""Eulerian perturbation theory through second or third order, with physical parameters."""

from collections import defaultdict
from dataclasses import replace
from math import isqrt
from typing import NamedTuple

import numpy as np

from fieldshift.errors import InputError
from fieldshift.forward.model import VJP, Design, Model, linear_filters
from fieldshift.forward.terms import Terms
from fieldshift.lattice import Cost, Lattice, estimate_cost
from fieldshift.lattice.cost import grid_cost
from fieldshift.lattice.sphere import squared_radius
from fieldshift.operators import Expression, build_operators, delta
from fieldshift.operators.calculus import with_product_rule
from fieldshift.operators.expression import weighted_sum

__all__ = ["HIGHEST_ORDER", "TIED", "EulerianModel"]

HIGHEST_ORDER = 3
LARGEST_GRID = 80
"""Up to this many points a side, it is fastest to keep every field for the gradient."""

TIED = {
    "f2": ("delta", 1),
    "f3": ("delta", 2),
    "delta2_3": ("delta2", 1),
    "g2_3": ("g2", 1),
}
"""Operators that gravity makes of a lower one, with the power of α between their coefficients."""


class Part(NamedTuple):
    """One order of an evolved operator. Its coefficient is α^power times the operator's own."""

    owner: int
    power: int
    expression: Expression


class EulerianModel(Model):
    """b1 δ, b2 δ² and bG2 G2 of the evolved density, and other operators of the linear field.

    It goes through the highest order among the kept and missing operators, and at least the second
    (Schmidt 2025, Eqs. 3.21 and 3.22). It is exact on its grid, so ``refinement`` changes nothing.
    """

    def _prepare(self, design: Design) -> None:
        parts = _parts([delta, *self.kept.values()], design)
        self._kept = _Evolved(self.linear, parts)
        self._missing = _Evolved(self.linear, _parts(list(self.missing.values()), design))
        total, size = _on_grid(parts, design)
        self._grid = None
        if size <= LARGEST_GRID:
            from fieldshift.lattice.gridded import GridModes

            self._grid = GridModes(self.linear, self.data, size, total)

    def _value_and_vjp(self, delta: np.ndarray, theta: np.ndarray) -> tuple[np.ndarray, VJP]:
        kept, delta = self._kept, delta.copy()
        weights = (theta[1:][kept.owners] * theta[0] ** kept.powers).astype(self.linear.real)
        if grid := self._grid:
            return grid(weights, delta=delta), lambda left: grid.vjp(left)["delta"]
        value = self.restrict(weights @ kept.values(delta))
        return value, lambda left: kept.vjp(weights, delta, self.extend(left))

    def parameter_derivatives(self, delta: np.ndarray, theta: np.ndarray) -> np.ndarray:
        theta, kept = self._begin(theta), self._kept
        by_alpha = theta[1:][kept.owners] * kept.powers * theta[0] ** np.maximum(kept.powers - 1, 0)
        slopes = np.vstack([by_alpha, kept.slopes(theta[0])]).astype(self.linear.real)
        return self.restrict(slopes @ kept.values(delta))

    def missing_derivatives(self, delta: np.ndarray, theta: np.ndarray) -> np.ndarray:
        slopes = self._missing.slopes(self._begin(theta)[0]).astype(self.linear.real)
        return self.restrict(slopes @ self._missing.values(delta))

    @staticmethod
    def _cost(design: Design, ranks: int) -> Cost:
        parts = _parts([delta, *design.kept.values()], design)
        expressions = [part.expression for part in parts]
        rows = estimate_cost(expressions, box=design.box, cutoff=design.cutoff, ranks=ranks)
        total, size = _on_grid(parts, design)
        if size <= LARGEST_GRID:
            return grid_cost([total], size, ranks=ranks).beside(rows, ranks)
        return replace(rows, seconds=3 * rows.seconds).beside(rows, ranks)


class _Evolved:
    """The parts of some evolved operators, each on its own."""

    def __init__(self, lattice: Lattice, parts: list[Part]) -> None:
        self._lattice = lattice
        self.owners = np.array([part.owner for part in parts], int)
        self.powers = np.array([part.power for part in parts], int)
        places = defaultdict(list)
        for place, part in enumerate(parts):
            places[part.expression.order].append(place)
        self._linear = places.pop(1, [])
        self._filters = linear_filters(lattice, [parts[p].expression for p in self._linear])
        self._terms = [
            (group, Terms(lattice, {str(p): parts[p].expression for p in group}, {}))
            for group in places.values()
        ]

    def slopes(self, alpha: float) -> np.ndarray:
        """(operators, parts): the derivatives of the parts' coefficients in the operators'."""
        return (self.owners == np.unique(self.owners)[:, None]) * alpha**self.powers

    def values(self, delta: np.ndarray) -> np.ndarray:
        rows = np.empty((len(self.owners), len(delta)), self._lattice.dtype)
        rows[self._linear] = self._filters * delta
        for group, terms in self._terms:
            rows[group] = terms.values(delta)
        return rows

    def vjp(self, weights: np.ndarray, delta: np.ndarray, left: np.ndarray) -> np.ndarray:
        gradient = (weights[self._linear] @ self._filters).conj() * left
        for group, terms in self._terms:
            gradient += terms.vjp(weights[group], delta, left)
        return gradient


def _order(design: Design) -> int:
    if design.redshift_space:
        raise InputError("the Eulerian model is in real space; redshift space needs the Lagrangian")
    operators = {**design.kept, **design.missing}
    for name, each in operators.items():
        if each.order > HIGHEST_ORDER:
            raise InputError(
                f"'{name}' is of order {each.order}, but the Eulerian model stops at third order; "
                "the Lagrangian one takes any"
            )
    return max([2, *(each.order for each in operators.values())])


def _parts(operators: list[Expression], design: Design) -> list[Part]:
    """Each operator, and what gravity makes of it through the model's order."""
    order = _order(design)
    standard = {"delta": delta} | build_operators([*TIED, "delta2", "g2"])
    parts = [Part(owner, 0, each) for owner, each in enumerate(operators)]
    return parts + [
        Part(owner, power, standard[name])
        for name, (parent, power) in TIED.items()
        for owner, each in enumerate(operators)
        if each == standard[parent] and standard[name].order <= order
    ]


def _on_grid(parts: list[Part], design: Design) -> tuple[Expression, int]:
    """The sum of the parts, and the points a side that keep the data free of its aliases."""
    total = weighted_sum(with_product_rule(part.expression) for part in parts)
    linear, data = (
        isqrt(squared_radius(design.box, k)) for k in (design.cutoff, design.data_cutoff)
    )
    return total, total.order * linear + data + 1
