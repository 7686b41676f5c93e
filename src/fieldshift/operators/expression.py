"""Polynomials in filtered fields, kept in one canonical form.

An expression is a sum of products of atoms. An atom is a filter, ∂x^a ∂y^b ∂z^c ∇^(-2m), applied
to an input field or to another expression. Every atom has zero mean. Coefficients are exact, so
two ways to write one intermediate field compare equal and it is computed once.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

__all__ = [
    "Atom",
    "Expression",
    "Filter",
    "Monomial",
    "delta",
    "field",
    "inverse_laplacian",
    "laplacian",
    "monomial_order",
    "number",
    "numbers_in",
    "partial",
    "total",
    "weighted_sum",
]


class Filter(NamedTuple):
    """∂x^x ∂y^y ∂z^z ∇^(-2 inverse), and zero at k = 0."""

    x: int = 0
    y: int = 0
    z: int = 0
    inverse: int = 0

    @property
    def derivatives(self) -> int:
        return self.x + self.y + self.z

    def after(self, other: Filter) -> Iterator[tuple[Filter, int]]:
        """The composition as signed filters, with ∂x²∇⁻² always written 1 − (∂y² + ∂z²)∇⁻²."""
        x, y, z, inverse = (a + b for a, b in zip(self, other, strict=True))
        if x < 2 or not inverse:
            yield Filter(x, y, z, inverse), 1
            return
        for part, sign in (Filter(), 1), (Filter(y=2, inverse=1), -1), (Filter(z=2, inverse=1), -1):
            for composed, inner_sign in part.after(Filter(x - 2, y, z, inverse - 1)):
                yield composed, sign * inner_sign

    def __str__(self) -> str:
        return "∂x" * self.x + "∂y" * self.y + "∂z" * self.z + "∇⁻²" * self.inverse


class _Printed:
    """Compares by its printed form, which orders terms alike in every process."""

    text: str

    def __str__(self) -> str:
        return self.text

    __repr__ = __str__

    def __hash__(self) -> int:
        return hash(self.text)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self.text == str(other)

    def __lt__(self, other: _Printed) -> bool:
        return self.text < other.text


@dataclass(frozen=True, eq=False, repr=False)
class Atom(_Printed):
    """A filter applied to the input field of that name, or to a nonlinear expression."""

    filter: Filter
    source: str | Expression

    @cached_property
    def text(self) -> str:  # type: ignore[override]
        return f"{self.filter}[{self.source}]"

    @cached_property
    def order(self) -> int:
        """How many input fields it multiplies. A run-time number has none."""
        if isinstance(self.source, Expression):
            return self.source.order
        return 0 if self.source.startswith("#") else 1


Monomial = tuple[Atom, ...]


def monomial_order(monomial: Monomial) -> int:
    return sum(atom.order for atom in monomial)


class Expression(_Printed):
    """Supports +, −, *, ** and division by a number."""

    def __init__(self, terms: Iterable[tuple[Monomial, Fraction | int]] = ()) -> None:
        sums: dict[Monomial, Fraction] = {}
        for factors, coefficient in terms:
            monomial = tuple(sorted(factors))
            sums[monomial] = (
                sums[monomial] + coefficient if monomial in sums else Fraction(coefficient)
            )
        self.terms = tuple(sorted(term for term in sums.items() if term[1]))

    @staticmethod
    def of(value: Expression | Atom | Fraction | float) -> Expression:
        if isinstance(value, Expression):
            return value
        return Expression([((value,), 1) if isinstance(value, Atom) else ((), Fraction(value))])

    @cached_property
    def text(self) -> str:  # type: ignore[override]
        return " + ".join(" ".join(map(str, (c, *monomial))) for monomial, c in self.terms) or "0"

    @cached_property
    def orders(self) -> frozenset[int]:
        """The numbers of input fields in its terms."""
        return frozenset(monomial_order(monomial) for monomial, _ in self.terms)

    @property
    def order(self) -> int:
        return max(self.orders, default=0)

    @cached_property
    def atoms(self) -> tuple[Atom, ...]:
        """The fields that it is made of, without any run-time numbers."""
        return tuple(sorted({a for monomial, _ in self.terms for a in monomial if a.order}))

    def normalized(self) -> tuple[Fraction, Expression]:
        """A number, and the expression with leading coefficient 1 that it multiplies."""
        scale = self.terms[0][1]
        return scale, self if scale == 1 else self / scale

    def filtered(self, outer: Filter) -> Expression:
        pieces: list[tuple[Atom, Fraction]] = []
        products = defaultdict(list)
        for monomial, coefficient in self.terms:
            if not (order := monomial_order(monomial)):
                continue
            if len(monomial) == 1:
                pieces.append((monomial[0], coefficient))
            else:
                products[order].append((monomial, coefficient))
        for terms in products.values():
            scale, source = Expression(terms).normalized()
            pieces.append((Atom(Filter(), source), scale))
        return Expression(
            ((Atom(composed, atom.source),), sign * coefficient)
            for atom, coefficient in pieces
            for composed, sign in outer.after(atom.filter)
        )

    def __bool__(self) -> bool:
        return bool(self.terms)

    def __add__(self, other: Expression | Fraction | float) -> Expression:
        return Expression(self.terms + Expression.of(other).terms)

    def __mul__(self, other: Expression | Fraction | float) -> Expression:
        right = Expression.of(other).terms
        return Expression((a + b, c * d) for a, c in self.terms for b, d in right)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Expression:
        return self * -1

    def __sub__(self, other: Expression | Fraction | float) -> Expression:
        return self + -other

    def __rsub__(self, other: Fraction | float) -> Expression:
        return -self + other

    def __truediv__(self, divisor: Fraction | float) -> Expression:
        return self * (1 / Fraction(divisor))

    def __pow__(self, exponent: int) -> Expression:
        if exponent < 0:
            raise ValueError("A field has no negative powers.")
        return self * self ** (exponent - 1) if exponent else Expression.of(1)


def total(expressions: Iterable[Expression]) -> Expression:
    return Expression(term for expression in expressions for term in expression.terms)


def field(name: str) -> Expression:
    """An input field, with modes in 0 < |k| ≤ Λ only."""
    return Expression.of(Atom(Filter(), name))


def number(place: int) -> Expression:
    """The number at this place among those that are given when a program runs."""
    return field(f"#{place}")


def numbers_in(polynomials: Iterable[Expression]) -> dict[int, Atom]:
    """The run-time numbers that are factors of their terms, by place."""
    factors = {atom for each in polynomials for monomial, _ in each.terms for atom in monomial}
    return {int(str(atom.source)[1:]): atom for atom in sorted(factors) if not atom.order}


def weighted_sum(expressions: Iterable[Expression], *, first: int = 0) -> Expression:
    """The sum of each expression times a run-time number, from the place ``first`` on."""
    return total(number(place) * each for place, each in enumerate(expressions, start=first))


def partial(expression: Expression, *axes: int) -> Expression:
    """∂i∂j… along the given axes (0, 1 or 2), in h/Mpc."""
    return expression.filtered(Filter(axes.count(0), axes.count(1), axes.count(2)))


def laplacian(expression: Expression) -> Expression:
    return total(partial(expression, axis, axis) for axis in range(3))


def inverse_laplacian(expression: Expression) -> Expression:
    """∇⁻², which is zero at k = 0."""
    return expression.filtered(Filter(inverse=1))


delta = field("delta")
"""The linear density field δ."""
