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
from scipy.sparse import coo_array, csr_array

from fieldshift.dali.monomials import monomials

__all__ = ["Stencil", "axis_pattern", "call_limit", "difference_weights"]

Point = tuple[tuple[int, int], ...]
"""The pairs (axis, multiple of its step) that are not zero."""


def call_limit(size: int) -> int:
    """The most model calls that all derivatives take, with the search for their steps."""
    return 2 * comb(size + 3, 3) + 10 * size


def difference_weights(nodes: np.ndarray | list[int]) -> np.ndarray:
    """Row n gives the nth derivative at 0 of the polynomial through values at ``nodes``."""
    factorials = np.array([factorial(n) for n in range(len(nodes))])
    return factorials[:, None] * np.linalg.inv(np.vander(np.array(nodes, float), increasing=True))


def axis_pattern(step: float, lower: float, upper: float) -> list[int]:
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
        patterns = [axis_pattern(*axis) for axis in zip(steps, lower, upper, strict=True)]
        ratio = -1 if all(pattern[2] == -pattern[1] for pattern in patterns) else 2
        self._rows: dict[Point, int] = {(): 0}
        near = self._cubic(patterns)
        far = self._cubic([[ratio * node for node in pattern] for pattern in patterns])
        # Six nodes on each axis give a quintic, against which the stencil's error is measured.
        self._axes = []
        for axis, pattern in enumerate(patterns):
            nodes = sorted({*pattern, *(ratio * node for node in pattern), 3 * pattern[1]})
            nodes = [node for node in nodes if ratio < 0 or node in pattern or node % 2 == 0]
            self._axes.append((nodes, [self._row([(axis, node)]) for node in nodes]))
        for matrix in (near, far):
            matrix.resize((matrix.shape[0], len(self._rows)))
        self._weights = (ratio * near - far) / (ratio - 1)
        self.offsets = np.zeros((len(self._rows), len(steps)))
        """The points; the first is the fiducial one."""
        for point, row in self._rows.items():
            for axis, node in point:
                self.offsets[row, axis] = node * steps[axis]

    def differentiate(self, changes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Derivatives from the predictions at ``offsets``, less the fiducial one.

        Returns the packed derivatives (terms, data), and the errors of the unmixed ones
        (order, parameter, data).
        """
        table = monomials(len(self.steps))
        packed = self._weights @ changes
        packed /= table.powers(self.steps[None])
        errors = np.empty((3, len(self.steps), changes.shape[1]))
        for axis, (nodes, rows) in enumerate(self._axes):
            quintic = difference_weights(nodes) @ changes[rows]
            for order in (1, 2, 3):
                ours = packed[table.index[order][(axis,) * order]]
                errors[order - 1, axis] = ours - quintic[order] / self.steps[axis] ** order
        return packed, errors

    def _row(self, pairs: list[tuple[int, int]]) -> int:
        point = tuple(pair for pair in pairs if pair[1])
        return self._rows.setdefault(point, len(self._rows))

    def _cubic(self, patterns: list[list[int]]) -> csr_array:
        """Weights for the derivatives of the interpolating cubic, through its Newton form."""
        table = monomials(len(patterns))
        # On one axis: the weights of the nth divided difference, and the derivatives at zero of
        # the polynomial that it multiplies.
        divided = [
            [(difference_weights(nodes[: n + 1])[n] / factorial(n)).tolist() for n in range(4)]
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


def _sparse(entries: list[tuple[float, int, int]]) -> csr_array:
    weights, rows, columns = zip(*entries, strict=True)
    return coo_array((weights, (rows, columns))).tocsr()
