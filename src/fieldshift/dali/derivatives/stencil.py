"""One stencil for all derivatives through third order.

A cubic in p variables is fixed by C(p+3, 3) points, and its third derivatives are then wrong at
first order in the step. A second cubic, on the same pattern scaled by λ, is wrong by λ times as
much, so a weighted sum of the two is right to second order. With λ = −1 this is the usual central
stencil, in which the two share many points. At a bound, where mirroring is impossible, λ = 2.
"""

from collections import Counter
from itertools import product
from math import comb, factorial, prod

import numpy as np
import scipy

from fieldshift.dali.monomials import monomials

__all__ = ["Stencil", "call_limit"]

Point = tuple[tuple[int, int], ...]
"""The pairs (axis, multiple of its step) that are not zero."""


def call_limit(size: int) -> int:
    """The most model calls that all derivatives take, with the search for steps and the check."""
    return 2 * comb(size + 3, 3) + 20 * size


def _difference_weights(nodes: np.ndarray | list[int]) -> np.ndarray:
    """Row n gives the nth derivative at 0 of the polynomial through values at ``nodes``."""
    factorials = np.array([factorial(n) for n in range(len(nodes))])
    return factorials[:, None] * np.linalg.inv(np.vander(np.array(nodes, float), increasing=True))


def _axis_pattern(step: float, lower: float, upper: float) -> list[int]:
    """The four nodes of one axis, in steps: central if there is room, and toward the far bound."""
    side = 1 if upper >= -lower else -1
    central = 2 * step <= min(upper, -lower)
    return [side * node for node in ((0, 1, -1, 2) if central else (0, 1, 2, 3))]


class Stencil:
    """The points at which to call a model, and the weights that turn the calls into derivatives.

    ``lower`` and ``upper`` are offsets from the fiducial point, at least eight steps apart.
    """

    def __init__(self, steps: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> None:
        self.steps = steps
        self._inverse: np.ndarray | None = None
        patterns = [_axis_pattern(*axis) for axis in zip(steps, lower, upper, strict=True)]
        ratio = -1 if all(pattern[2] == -pattern[1] for pattern in patterns) else 2
        self._rows: dict[Point, int] = {(): 0}
        near = self._cubic(patterns)
        far = self._cubic([[ratio * node for node in pattern] for pattern in patterns])
        for matrix in (near, far):
            matrix.resize((matrix.shape[0], len(self._rows)))
        self._weights = ((ratio * near - far) / (ratio - 1))[:, 1:]
        offsets = np.zeros((len(self._rows), len(steps)))
        for point, row in self._rows.items():
            for axis, node in point:
                offsets[row, axis] = node * steps[axis]
        self.offsets = offsets[1:]
        """The points, other than the fiducial one."""

    @classmethod
    def turned(cls, basis: np.ndarray) -> "Stencil":
        """The central stencil whose steps are the rows of ``basis``, with no regard to bounds."""
        ones = np.ones(len(basis))
        stencil = cls(ones, -np.inf * ones, np.inf * ones)
        stencil.offsets, stencil.steps = stencil.offsets @ basis, np.abs(basis).max(axis=0)
        stencil._inverse = np.linalg.inv(basis / stencil.steps)
        return stencil

    @property
    def is_turned(self) -> bool:
        return self._inverse is not None

    def differentiate(self, changes: np.ndarray) -> np.ndarray:
        """Packed derivatives, from the predictions at ``offsets`` less the fiducial one."""
        table, packed = monomials(len(self.steps)), self._weights @ changes
        if self._inverse is not None:
            for order, start in product((1, 2, 3), range(0, packed.shape[1], 64)):
                tensor = packed[table.index[order], start : start + 64]
                for _ in range(order):
                    tensor = np.tensordot(self._inverse, tensor, axes=(1, order - 1))
                packed[table.rows[order], start : start + 64] = tensor[*table.axes[order]]
        packed /= table.powers(self.steps[None])
        return packed

    def _row(self, pairs: list[tuple[int, int]]) -> int:
        point = tuple(pair for pair in pairs if pair[1])
        return self._rows.setdefault(point, len(self._rows))

    def _cubic(self, patterns: list[list[int]]) -> "scipy.sparse.csr_array":
        """Weights for the derivatives of the interpolating cubic, through its Newton form."""
        table = monomials(len(patterns))
        # On one axis: the weights of the nth divided difference, and the derivatives at zero of
        # the polynomial that it multiplies.
        divided = [
            [(_difference_weights(nodes[: n + 1])[n] / factorial(n)).tolist() for n in range(4)]
            for nodes in patterns
        ]
        basis = [
            [(np.atleast_1d(np.poly(nodes[:n]))[::-1]).tolist() for n in range(4)]
            for nodes in patterns
        ]
        places = {term: place for place, term in enumerate(table.terms)}
        differences, expansions = [], []
        for place, term in enumerate(table.terms):
            degrees = Counter(term)
            for picks in product(*(range(degree + 1) for degree in degrees.values())):
                parts = list(zip(degrees, degrees.values(), picks, strict=True))
                row = self._row([(axis, patterns[axis][pick]) for axis, _, pick in parts])
                differences.append((prod(divided[a][n][k] for a, n, k in parts), place, row))
                if all(picks):
                    lower = places[tuple(axis for axis, _, pick in parts for _ in range(pick))]
                    weight = prod(basis[a][n][k] * factorial(k) for a, n, k in parts)
                    expansions.append((weight, lower, place))
        return _sparse(expansions) @ _sparse(differences)


def _sparse(entries: list[tuple[float, int, int]]) -> "scipy.sparse.csr_array":
    weights, rows, columns = zip(*entries, strict=True)
    return scipy.sparse.coo_array((weights, (rows, columns))).tocsr()
