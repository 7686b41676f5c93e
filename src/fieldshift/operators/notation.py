"""Index notation, as people write operators: ``s[i] * d[i](delta**2)``.

The text is parsed into a syntax tree and walked; it is never run as Python.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping
from fractions import Fraction

from fieldshift.errors import InputError, unknown
from fieldshift.operators.expression import Expression, delta, field, inverse_laplacian, laplacian
from fieldshift.operators.tensors import (
    Tensor,
    add,
    contracted,
    gradient,
    multiply,
    number,
    power,
    scalar,
)

__all__ = ["Scope"]

MAX_LENGTH = 10_000
MAX_DEPTH = 30
TOO_DEEP = "it is nested too deeply; define its parts by name"
CAUSES = {ZeroDivisionError: "division by zero", RecursionError: TOO_DEEP, MemoryError: TOO_DEEP}
FUNCTIONS = {"laplacian": laplacian, "inverse_laplacian": inverse_laplacian}
# Every index is summed over, so none may look like a direction, as z, los and perp do.
INDEX = re.compile(r"((?![xyzXYZ])[^\W\d_]|alpha|beta|gamma|kappa|mu|nu|rho|sigma|tau)_?\d*")


def index_names(node: ast.expr) -> tuple[str, ...]:
    names = tuple(map(ast.unparse, node.elts if isinstance(node, ast.Tuple) else [node]))
    if not all(map(INDEX.fullmatch, names)):
        raise InputError(
            f"indices are letters other than x, y and z, such as [i, j], not [{', '.join(names)}]. "
            "A repeated index is summed over; a single component can't be chosen"
        )
    return names


def parse(text: str) -> ast.expr:
    if len(text) > MAX_LENGTH:
        raise InputError(f"it has over {MAX_LENGTH} characters; define its parts by name")
    words = re.sub(r"#.*", "", text).replace("^", "**").split()
    try:
        return ast.parse(" ".join(words), mode="eval").body
    except SyntaxError as error:
        raise InputError(f"{error.msg} in {text!r:.200}") from None


PRIMITIVES = {
    "delta": scalar(delta),
    "I": contracted(("i", "j"), lambda at: Expression.of(int(at[0] == at[1]))),
}
# The line of sight, and the fields of stochastic operators. A user's own definitions hide these.
GIVEN = {
    "n": contracted(("i",), lambda at: Expression.of(int(at[0] == 2))),
    "noise": scalar(field("noise")),
    "galaxies": scalar(field("galaxies")),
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
        self.values = PRIMITIVES | ({} if outer else GIVEN)

    def names(self) -> list[str]:
        return [*self.texts, *(self.outer.names() if self.outer else PRIMITIVES | GIVEN)]

    def lookup(self, name: str, within: tuple[str, ...] = ()) -> Tensor:
        if name in self.values:
            return self.values[name]
        is_own = name in self.texts and within[-1:] != (name,)
        if not is_own and self.outer and name in self.outer.names():
            return self.outer.lookup(name)
        if name not in self.texts:
            raise InputError(unknown("operator", name, self.names()))
        if name in within:
            raise InputError(f"'{name}' is defined in terms of itself")
        if len(within) > MAX_DEPTH:
            raise InputError(f"definitions use each other over {MAX_DEPTH} deep; merge some")
        indices, text = self.texts[name]
        try:
            self.values[name] = self._evaluate(parse(text), (*within, name)).arranged(indices)
        except (ValueError, ZeroDivisionError, RecursionError, MemoryError) as error:
            cause = CAUSES.get(type(error), error)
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
                return gradient(index_names(indices), value(argument))
            case ast.Call(ast.Name(id=name), [argument], []):
                if name not in FUNCTIONS:
                    raise InputError(unknown("function", name, [*FUNCTIONS, "d[i]"]))
                return value(argument).map(FUNCTIONS[name])
        raise InputError(f"'{ast.unparse(node)}' is not part of the operator notation")

    def _indexed(self, name: str, indices: tuple[str, ...], within: tuple[str, ...]) -> Tensor:
        tensor = self.lookup(name, within)
        if len(indices) != len(tensor.indices):
            raise InputError(f"'{name}' takes {len(tensor.indices)} indices, not {len(indices)}")
        return contracted(indices, tensor.components.__getitem__)
