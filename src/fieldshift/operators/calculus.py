"""The Jacobian J = ∂O/∂δ of an expression, applied to a field: J·z and Jᵀ·z."""

from collections import defaultdict
from functools import cache
from math import prod

from fieldshift.operators.expression import Atom, Expression, Filter, total

__all__ = ["cofactor", "derivative", "transpose", "with_product_rule"]


@cache
def derivative(expression: Expression, direction: Expression, *, of: str = "delta") -> Expression:
    """The Jacobian-vector product J·z, as an expression.

    Args:
        expression: What is differentiated.
        direction: z, the change of the input field.
        of: The name of that input field.
    """

    def change(source: str | Expression) -> Expression:
        if isinstance(source, Expression):
            return derivative(source, direction, of=of)
        return direction if source == of else Expression()

    return total(
        cofactor(expression, atom) * change(atom.source).filtered(atom.filter)
        for atom in expression.atoms
    )


def transpose(expression: Expression, weight: Expression, *, of: str = "delta") -> Expression:
    """The vector-Jacobian product Jᵀ·z, as an expression: the gradient of ∫ z × expression.

    Args:
        expression: What is differentiated.
        weight: z.
        of: The name of the input field in which the gradient is taken.
    """
    cotangents = defaultdict(list)
    for atom in expression.atoms:
        by_parts = (-1) ** atom.filter.derivatives
        cotangent = (weight * cofactor(expression, atom) * by_parts).filtered(atom.filter)
        cotangents[atom.source].append(cotangent)
    direct = cotangents.get(of, [])
    nested = [
        transpose(source, _as_one_field(total(parts)), of=of)
        for source, parts in cotangents.items()
        if isinstance(source, Expression)
    ]
    return total(direct + nested)


def cofactor(expression: Expression, atom: Atom) -> Expression:
    """The polynomial's derivative with respect to one of its atoms."""
    return Expression(
        (monomial[:place] + monomial[place + 1 :], coefficient)
        for monomial, coefficient in expression.terms
        for place, factor in enumerate(monomial)
        if factor == atom
    )


def _as_one_field(atoms: Expression) -> Expression:
    """A sum of atoms with the nonlinear ones held together, so that they share one transform."""
    nonlinear = Expression(term for term in atoms.terms if term[0][0].order > 1)
    if len(nonlinear.terms) < 2:
        return atoms
    scale, source = nonlinear.normalized()
    return atoms - nonlinear + Expression.of(Atom(Filter(), source)) * scale


def with_product_rule(product: Expression) -> Expression:
    """The same polynomial, with fewer nonlinear fields to transform."""
    return total(
        prod(map(_expanded, monomial), start=Expression.of(coefficient))
        for monomial, coefficient in product.terms
    )


@cache
def _expanded(atom: Atom) -> Expression:
    """∂(fg) as f∂g + g∂f, where a lone product makes that cheaper than two wide transforms."""
    source = atom.source
    is_gradient = atom.filter.derivatives == 1 and not atom.filter.inverse
    if isinstance(source, str) or not is_gradient or len(source.terms) > 1:
        return Expression.of(atom)
    return total(
        cofactor(source, factor) * Expression.of(factor).filtered(atom.filter)
        for factor in source.atoms
    )
