"""The kernel S(p1…pm) of an expression, in O(k) = ∫ S δ(p1)…δ(pm) (Schmidt 2025, Eq. 1.6)."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import combinations
from math import factorial

import numpy as np

from fieldshift.operators.expression import Atom, Expression
from fieldshift.operators.horner import ONE, Operand, factorized

__all__ = ["Kernels", "dependent_operators", "is_isotropic", "kernel_size"]

Legs = tuple[int, ...]

DEPENDENT = 1e-4
"""Operators count as dependent if a sum of them is this small, relative to its terms. A holds the
square of that, and its weak directions lose several digits more."""


class Kernels:
    """Symmetric kernels at momenta of shape (legs, 3, points), in h/Mpc.

    Each field is followed as its part that is linear in each of some legs, and no other. That part
    is real, or i times a real number if it has an odd number of derivatives. Only the real number
    is kept, and it is shared between all expressions and choices of legs.
    """

    def __init__(self, momenta: np.ndarray) -> None:
        self._momenta = momenta
        self._parts: dict[tuple[Operand, Legs], np.ndarray] = {}
        self._filters: dict[Legs, np.ndarray] = {}

    def __call__(self, expressions: Iterable[Expression], legs: Legs | None = None) -> np.ndarray:
        """(expressions, points): each one's kernel at the chosen legs, by default all."""
        legs = legs or tuple(range(len(self._momenta)))
        return np.array([self._part(each, legs) for each in expressions]) / factorial(len(legs))

    def _part(self, operand: Operand, legs: Legs) -> np.ndarray:
        part = self._parts.get((operand, legs))
        if part is None:
            part = (
                self._atom(operand, legs) if isinstance(operand, Atom) else self._sum(operand, legs)
            )
            self._parts[operand, legs] = part
        return part

    def _sum(self, expression: Expression, legs: Legs) -> np.ndarray:
        value: np.ndarray = np.zeros(self._momenta.shape[2:])
        for coefficient, first, second in _steps(expression):
            if second is ONE:
                value += coefficient * self._part(first, legs)
                continue
            (own, rest), *other_ways = _splits(legs, first.order)
            product = self._part(first, own) * self._part(second, rest)
            for own, rest in other_ways:
                product += self._part(first, own) * self._part(second, rest)
            product *= coefficient
            value += product
        return value

    def _atom(self, atom: Atom, legs: Legs) -> np.ndarray:
        if legs not in self._filters:
            k = self._momenta[list(legs)].sum(axis=0)
            k2 = np.einsum("i...,i...", k, k)
            self._filters[legs] = np.array([*k, -1 / np.where(k2, k2, 1), k2 > 0])
        *factors, value = self._filters[legs]
        for factor, power in zip(factors, atom.filter, strict=True):
            for _ in range(power):
                value = value * factor
        factors_of_i = atom.filter.derivatives
        if isinstance(atom.source, Expression):
            value = value * self._part(atom.source, legs)
            factors_of_i += _is_odd(atom.source)
        return -value if factors_of_i % 4 >= 2 else value


@cache
def _steps(expression: Expression) -> list[tuple[float, Operand, Operand]]:
    """Its Horner form, with the sign from any two factors of i."""
    steps = factorized([expression])[expression]
    return [(-c if _is_odd(a) and _is_odd(b) else c, a, b) for c, a, b in steps]


@cache
def _splits(legs: Legs, count: int) -> list[tuple[Legs, Legs]]:
    return [(own, tuple(sorted({*legs} - {*own}))) for own in combinations(legs, count)]


@cache
def _is_odd(operand: Operand | str) -> bool:
    if isinstance(operand, Atom):
        return (operand.filter.derivatives + _is_odd(operand.source)) % 2 == 1
    return isinstance(operand, Expression) and sum(map(_is_odd, operand.terms[0][0])) % 2 == 1


def _generic_kernels(order: int, cutoff: float, count: int = 32) -> Kernels:
    return Kernels(_generic_momenta(order, count) * cutoff)


def _generic_momenta(order: int, count: int) -> np.ndarray:
    """Momenta whose lengths, and that of their sum, are about 1 or less."""
    momenta = np.random.default_rng(0).normal(size=(order + 1, 3, count))
    momenta -= momenta.mean(axis=0)
    lengths = np.linalg.norm(momenta, axis=1).max(axis=0)
    return momenta[1:] / lengths * np.linspace(0.5, 1, count)


@cache
def kernel_size(expression: Expression, cutoff: float) -> float:
    """The largest of the kernel's terms at momenta near the cutoff, which sets its rounding."""
    kernels = _generic_kernels(expression.order, cutoff)
    return float(np.abs(kernels(Expression([term]) for term in expression.terms)).max())


def dependent_operators(
    operators: Mapping[str, Expression],
    cutoffs: Sequence[float] = (0.2,),
    *,
    within: float = DEPENDENT,
) -> list[str]:
    """The names in any sum of these operators that is zero, or nearly so, for every field.

    Args:
        operators: All of one order.
        cutoffs: In h/Mpc. They matter where operators differ by higher derivatives.
        within: How small a sum must be, relative to its terms.
    """
    expressions = list(operators.values())
    count, share = 64 + 4 * len(expressions), np.zeros(len(expressions))
    for cutoff in {min(cutoffs), max(cutoffs)}:
        kernels = _generic_kernels(expressions[0].order, cutoff, count)(expressions)
        scales = np.array([kernel_size(expression, cutoff) for expression in expressions])
        mixtures, sizes, _ = np.linalg.svd(kernels / (scales[:, None] + 1e-300) / count**0.5)
        share += np.abs(mixtures[:, sizes < within]).sum(axis=1)
    return [name for name, its_share in zip(operators, share, strict=True) if its_share > 1e-3]


@cache
def is_isotropic(expression: Expression) -> bool:
    """Whether the expression is a scalar, as all is that is written without a line of sight."""
    momenta = _generic_momenta(expression.order, 8)
    mirror = np.eye(3) - np.outer([1, 2, 3], [1, 2, 3]) / 7
    difference = Kernels(momenta)([expression]) - Kernels(mirror @ momenta)([expression])
    return bool(np.abs(difference).max() < 1e-9 * kernel_size(expression, 1))
