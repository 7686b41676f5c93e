"""The kernel S(p1…pm) of an expression, in O(k) = ∫ S δ(p1)…δ(pm) (Schmidt 2025, Eq. 1.6)."""

from collections.abc import Iterable, Mapping
from functools import cache
from itertools import combinations
from math import factorial

import numpy as np

from fieldshift.operators.expression import Atom, Expression, Monomial

__all__ = ["Kernels", "dependent_operators", "is_isotropic"]

Legs = tuple[int, ...]


class Kernels:
    """Symmetric kernels at momenta of shape (legs, 3, points), in h/Mpc.

    Each field is followed as its part that is linear in each of some legs, and no other. That part
    is real, or i times a real number if it has an odd number of derivatives. Only the real number
    is kept, and it is shared between all expressions and choices of legs.
    """

    def __init__(self, momenta: np.ndarray) -> None:
        self._momenta = momenta
        self._parts: dict[tuple[Monomial | Expression, Legs], np.ndarray] = {}
        self._sums: dict[Legs, tuple[np.ndarray, np.ndarray, np.ndarray]] = {}

    def __call__(self, expressions: Iterable[Expression], legs: Legs | None = None) -> np.ndarray:
        """(expressions, points): each one's kernel at the chosen legs, by default all."""
        legs = legs or tuple(range(len(self._momenta)))
        return np.array([self._sum(each, legs) for each in expressions]) / factorial(len(legs))

    def _sum(self, expression: Expression, legs: Legs) -> np.ndarray:
        if (expression, legs) not in self._parts:
            value = np.zeros(self._momenta.shape[2:])
            for monomial, coefficient in expression.terms:
                value += float(coefficient) * self._product(monomial, legs)
            self._parts[expression, legs] = value
        return self._parts[expression, legs]

    def _product(self, monomial: Monomial, legs: Legs) -> np.ndarray:
        if (monomial, legs) not in self._parts:
            first, rest = monomial[:1], monomial[1:]
            if rest:
                ways = (
                    self._product(first, own)
                    * self._product(rest, tuple(leg for leg in legs if leg not in own))
                    for own in combinations(legs, first[0].order)
                )
                value = next(ways)
                for way in ways:
                    value += way
                if _is_odd(first) and _is_odd(rest):
                    np.negative(value, out=value)
            else:
                value = self._atom(first[0], legs)
            self._parts[monomial, legs] = value
        return self._parts[monomial, legs]

    def _atom(self, atom: Atom, legs: Legs) -> np.ndarray:
        if legs not in self._sums:
            k = self._momenta[list(legs)].sum(axis=0)
            k2 = (k**2).sum(axis=0)
            self._sums[legs] = k, (k2 > 0).astype(float), -1 / np.where(k2 > 0, k2, 1)
        k, value, inverse_laplacian = self._sums[legs]
        for factor, power in zip((*k, inverse_laplacian), atom.filter, strict=True):
            for _ in range(power):
                value = value * factor
        factors_of_i = atom.filter.derivatives
        if isinstance(atom.source, Expression):
            value = value * self._sum(atom.source, legs)
            factors_of_i += _is_odd(atom.source.terms[0][0])
        return -value if factors_of_i % 4 >= 2 else value


@cache
def _is_odd(monomial: Monomial) -> bool:
    sources = [atom.source for atom in monomial if isinstance(atom.source, Expression)]
    derivatives = sum(atom.filter.derivatives for atom in monomial)
    return (derivatives + sum(_is_odd(source.terms[0][0]) for source in sources)) % 2 == 1


def _generic_momenta(order: int, count: int) -> np.ndarray:
    return np.random.default_rng(0).normal(scale=0.3, size=(order, 3, count))


def _largest_term(kernels: Kernels, expression: Expression) -> float:
    """The scale of the kernel's rounding errors."""
    return float(np.abs(kernels(Expression([term]) for term in expression.terms)).max())


def dependent_operators(operators: Mapping[str, Expression]) -> list[str]:
    """The names in any sum of these operators, all of one order, that is zero for every field."""
    expressions = list(operators.values())
    kernels = Kernels(_generic_momenta(expressions[0].order, 32 + 4 * len(expressions)))
    scales = np.array([_largest_term(kernels, expression) for expression in expressions])
    mixtures, sizes, _ = np.linalg.svd(kernels(expressions) / scales[:, None])
    involved = np.abs(mixtures[:, sizes < 1e-9]).sum(axis=1) > 1e-6
    return [name for name, is_involved in zip(operators, involved, strict=True) if is_involved]


def is_isotropic(expression: Expression) -> bool:
    """Whether the expression is a scalar, as all that is written in index notation is."""
    momenta = _generic_momenta(expression.order, 8)
    mirror = np.eye(3) - np.outer([1, 2, 3], [1, 2, 3]) / 7
    plain, mirrored = Kernels(momenta), Kernels(mirror @ momenta)
    difference = np.abs(plain([expression]) - mirrored([expression])).max()
    return bool(difference < 1e-9 * _largest_term(plain, expression))
