"""Polynomials as a short list of sums of c·a·b, which is how they are evaluated."""

from collections import Counter
from collections.abc import Sequence

from fieldshift.operators.expression import Atom, Expression

__all__ = ["ONE", "Operand", "factorized"]

ONE = Expression.of(1)

Operand = Atom | Expression
Sums = dict[Expression, list[tuple[float, Operand, Operand]]]


def factorized(products: Sequence[Expression]) -> Sums:
    """Greedy Horner form. Each sum comes after those it uses, and equal sums are made once."""
    sums: Sums = {}

    def emit(polynomial: Expression) -> Expression:
        if polynomial in sums:
            return polynomial
        steps: list[tuple[float, Operand, Operand]] = []
        left = list(polynomial.terms)
        while long := [monomial for monomial, _ in left if len(monomial) > 2]:
            counts = Counter(atom for monomial in long for atom in dict.fromkeys(monomial))
            common = counts.most_common(1)[0][0]
            quotient = Expression(
                (monomial[: monomial.index(common)] + monomial[monomial.index(common) + 1 :], c)
                for monomial, c in left
                if common in monomial
            )
            scale, cofactor = quotient.normalized()
            steps.append((float(scale), common, emit(cofactor)))
            left = [term for term in left if common not in term[0]]
        for monomial, coefficient in left:
            first, second, *_ = (*monomial, ONE, ONE)
            steps.append((float(coefficient), first, second))
        sums[polynomial] = steps
        return polynomial

    for product in products:
        emit(product)
    return sums
