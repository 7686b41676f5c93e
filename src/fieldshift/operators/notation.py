"""Index notation, as people write operators: ``s[i] * d[i](delta**2)``.

The text is parsed into a syntax tree and walked; it is never run as Python.
"""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from fractions import Fraction
from itertools import product

from fieldshift.errors import InputError
from fieldshift.operators.expression import (
    Expression,
    delta,
    inverse_laplacian,
    laplacian,
    partial,
    total,
)

__all__ = ["MAX_ORDER", "Scope"]

MAX_ORDER = 6
MAX_INDICES = 6

Axes = tuple[int, ...]
FUNCTIONS = {"laplacian": laplacian, "inverse_laplacian": inverse_laplacian}


@dataclass(frozen=True)
class Tensor:
    indices: tuple[str, ...]
    components: Mapping[Axes, Expression]

    @property
    def order(self) -> int:
        return max(component.order for component in self.components.values())

    def map(self, function: Callable[[Expression], Expression]) -> Tensor:
        return Tensor(self.indices, {at: function(value) for at, value in self.components.items()})

    def arranged(self, indices: tuple[str, ...]) -> Tensor:
        if sorted(indices) != sorted(self.indices):
            raise InputError(
                f"the free indices [{', '.join(self.indices)}] and [{', '.join(indices)}] differ"
            )
        places = [self.indices.index(index) for index in indices]
        moved = {tuple(at[i] for i in places): value for at, value in self.components.items()}
        return Tensor(indices, moved)


def scalar(value: Expression) -> Tensor:
    return Tensor((), {(): value})


def contracted(indices: tuple[str, ...], component: Callable[[Axes], Expression]) -> Tensor:
    """The tensor with these components, summed over each index that appears twice."""
    names = list(dict.fromkeys(indices))
    if len(names) > MAX_INDICES:
        raise InputError(f"at most {MAX_INDICES} indices can be open at once")
    if any(indices.count(name) > 2 for name in names):
        raise InputError(f"an index appears more than twice in [{', '.join(indices)}]")
    free = tuple(name for name in names if indices.count(name) == 1)
    sums = defaultdict(list)
    for values in product(range(3), repeat=len(names)):
        axis = dict(zip(names, values, strict=True))
        sums[tuple(axis[name] for name in free)].append(component(tuple(axis[i] for i in indices)))
    return Tensor(free, {at: total(parts) for at, parts in sums.items()})


def multiply(left: Tensor, right: Tensor) -> Tensor:
    if left.order + right.order > MAX_ORDER:
        raise InputError(f"its order is above {MAX_ORDER}, the limit")
    split = len(left.indices)
    return contracted(
        left.indices + right.indices,
        lambda at: left.components[at[:split]] * right.components[at[split:]],
    )


def add(left: Tensor, right: Tensor) -> Tensor:
    other = right.arranged(left.indices).components
    return Tensor(left.indices, {at: value + other[at] for at, value in left.components.items()})


def number(tensor: Tensor, role: str) -> Fraction:
    if tensor.indices or tensor.order:
        raise InputError(f"{role} must be a number")
    return sum((coefficient for _, coefficient in tensor.components[()].terms), Fraction(0))


def power(base: Tensor, exponent: Fraction) -> Tensor:
    if not base.indices and not base.order and exponent.denominator == 1 and abs(exponent) < 100:
        return scalar(Expression.of(number(base, "a base") ** exponent))
    allowed = [2] if base.indices else range(1, MAX_ORDER + 1)
    if exponent not in allowed:
        raise InputError(f"a power must be a whole number from 1 to {MAX_ORDER}, or 2 for a tensor")
    return (
        base
        if exponent == 1
        else multiply(base, power(base, exponent - 1) if exponent > 2 else base)
    )


def index_names(node: ast.expr) -> tuple[str, ...]:
    names = tuple(map(ast.unparse, node.elts if isinstance(node, ast.Tuple) else [node]))
    if not all(name.isidentifier() for name in names):
        raise InputError(f"indices are letters, such as [i, j], not [{', '.join(names)}]")
    return names


def unknown(what: str, name: str, known: Iterable[str]) -> InputError:
    nearest = get_close_matches(name, list(known), n=1, cutoff=0)
    return InputError(f"unknown {what} '{name}'; the nearest is '{nearest[0]}'")


PRIMITIVES = {
    "delta": scalar(delta),
    "I": contracted(("i", "j"), lambda at: Expression.of(int(at[0] == at[1]))),
}


class Scope:
    """Definitions ``name: text`` or ``name[i,j]: text``, each evaluated when first asked for.

    They may use each other in any order, and whatever ``outer`` defines. Within its own text, a
    name means the outer definition.
    """

    def __init__(self, definitions: Mapping[str, str], outer: Scope | None = None) -> None:
        self.outer = outer
        self.texts: dict[str, tuple[tuple[str, ...], str]] = {}
        for key, text in definitions.items():
            indexed = re.fullmatch(r"(\w+)\[([\w, ]+)\]", key)
            name, indices = (indexed[1], re.findall(r"\w+", indexed[2])) if indexed else (key, [])
            if name in PRIMITIVES or name in self.texts:
                raise InputError(f"'{name}' is already defined and cannot be defined again")
            self.texts[name] = (tuple(indices), text)
        self.values = dict(PRIMITIVES)

    def names(self) -> list[str]:
        return [*self.texts, *(self.outer.names() if self.outer else PRIMITIVES)]

    def lookup(self, name: str, within: tuple[str, ...] = ()) -> Tensor:
        if name in self.values:
            return self.values[name]
        is_own = name in self.texts and within[-1:] != (name,)
        if not is_own and self.outer and name in self.outer.names():
            return self.outer.lookup(name)
        if name not in self.texts:
            raise unknown("operator", name, self.names())
        if name in within:
            raise InputError(f"'{name}' is defined in terms of itself")
        indices, text = self.texts[name]
        try:
            tree = ast.parse(" ".join(text.replace("^", "**").split()), mode="eval")
            self.values[name] = self._evaluate(tree.body, (*within, name)).arranged(indices)
        except SyntaxError as error:
            raise InputError(f"in the definition of '{name}': {error.msg} in '{text}'") from None
        except (ValueError, ZeroDivisionError, RecursionError) as error:
            cause = "division by zero" if isinstance(error, ZeroDivisionError) else error
            raise InputError(f"in the definition of '{name}': {cause}") from None
        return self.values[name]

    def _evaluate(self, node: ast.expr, within: tuple[str, ...]) -> Tensor:
        def value(child: ast.expr) -> Tensor:
            return self._evaluate(child, within)

        match node:
            case ast.Constant(value=int() | float() as literal):
                return scalar(Expression.of(Fraction(str(literal))))
            case ast.Name(id=name):
                return self._indexed(name, (), within)
            case ast.Subscript(value=ast.Name(id=name), slice=indices):
                return self._indexed(name, index_names(indices), within)
            case ast.UnaryOp(op=ast.UAdd(), operand=operand):
                return value(operand)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return value(operand).map(Expression.__neg__)
            case ast.BinOp(left, ast.Add(), right):
                return add(value(left), value(right))
            case ast.BinOp(left, ast.Sub(), right):
                return add(value(left), value(right).map(Expression.__neg__))
            case ast.BinOp(left, ast.Mult(), right):
                return multiply(value(left), value(right))
            case ast.BinOp(left, ast.Div(), right):
                divisor = number(value(right), "a divisor")
                return value(left).map(lambda component: component / divisor)
            case ast.BinOp(left, ast.Pow(), right):
                return power(value(left), number(value(right), "a power"))
            case ast.Call(ast.Subscript(ast.Name(id="d"), indices), [argument], []):
                names, inner = index_names(indices), value(argument)
                return contracted(
                    names + inner.indices,
                    lambda at: partial(inner.components[at[len(names) :]], *at[: len(names)]),
                )
            case ast.Call(ast.Name(id=name), [argument], []):
                if name not in FUNCTIONS:
                    raise unknown("function", name, [*FUNCTIONS, "d[i]"])
                return value(argument).map(FUNCTIONS[name])
        raise InputError(f"'{ast.unparse(node)}' is not part of the operator notation")

    def _indexed(self, name: str, indices: tuple[str, ...], within: tuple[str, ...]) -> Tensor:
        tensor = self.lookup(name, within)
        if len(indices) != len(tensor.indices):
            raise InputError(f"'{name}' takes {len(tensor.indices)} indices, not {len(indices)}")
        return contracted(indices, tensor.components.__getitem__)
