"""The diagonal of a cubic operator's Jacobian, summed exactly over a lattice.

J_O(k, k) = Σ_p T(k, p) |δ_p|², with T = 3 S(k, p, −p). Each term of T is a filter of k, times one
of p, times one of k + p. So a sum over either momentum is a convolution: one product of fields.
"""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cache
from typing import Literal, NamedTuple

import numpy as np

from fieldshift.lattice import Lattice, Resampling
from fieldshift.operators import Expression, derivative, field
from fieldshift.operators.expression import Filter, total

__all__ = ["loop_sums"]

Momentum = Literal["k", "p"]


class Loop(NamedTuple):
    """One term of T(k, p)."""

    coefficient: Fraction
    k: tuple[Filter, ...] = ()
    p: tuple[Filter, ...] = ()
    both: tuple[Filter, ...] = ()


def loop_sums(
    lattice: Lattice, expressions: Sequence[Expression], weights: np.ndarray, *, over: Momentum
) -> np.ndarray:
    """Σ weights × T(k, p) over one momentum, at each mode of the other, for each cubic operator.

    Over p, with weights ⟨|δ_p|²⟩, this is the linear response f(k). Over k, with weights 1, it is
    the g(p) of tr J_O = Σ g(p) |δ_p|².
    """
    wide = Lattice(
        box=lattice.box,
        cutoff=2 * lattice.cutoff,
        comm=lattice.comm,
        precision="single" if lattice.dtype == np.complex64 else "double",
    )
    ones = wide.multiplicity > 0
    program = wide.compile([_convolution(each, over) for each in expressions])
    sums = program(weights=Resampling(lattice, wide)(weights), ones=ones)
    return Resampling(wide, lattice)(sums.real)


@cache
def _convolution(expression: Expression, over: Momentum) -> Expression:
    pieces = []
    for loop in _loops(derivative(expression, field("right"))):
        summed, free = (loop.k, loop.p) if over == "k" else (loop.p, loop.k)
        mirrored = _through(field("weights"), summed) * _parity(summed)
        product = mirrored * _through(field("ones"), loop.both)
        if not loop.both:  # nothing removes k + p = 0, which no field holds
            product += mirrored
        pieces.append(_through(product, free) * loop.coefficient)
    return total(pieces)


def _loops(jvp: Expression) -> Iterator[Loop]:
    """Follow the probe from the inside of each term, with the two δ at p and then at −p."""
    for monomial, coefficient in jvp.terms:
        carrier = next(atom for atom in monomial if "[right]" in atom.text)
        others = [atom for atom in monomial if atom != carrier]
        if any(atom.order > 1 for atom in others):
            continue  # a filtered product has no mean
        inner = [Loop(Fraction(1))] if isinstance(carrier.source, str) else _loops(carrier.source)
        for loop in inner:
            k, both = (*loop.k, carrier.filter), loop.both
            if len(loop.p) == 1:
                k, both = loop.k, (*both, carrier.filter)
            p = (*loop.p, *(atom.filter for atom in others))
            sign = _parity(p[1:]) if others else 1
            yield Loop(loop.coefficient * coefficient * sign, k, p, both)


def _through(expression: Expression, filters: Sequence[Filter]) -> Expression:
    for each in filters:
        expression = expression.filtered(each)
    return expression


def _parity(filters: Sequence[Filter]) -> int:
    return (-1) ** sum(each.derivatives for each in filters)
