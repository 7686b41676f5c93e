"""Formulae over named parameters, for constraints and derived parameters. Parsed, never run."""

import ast
from collections.abc import Callable, Sequence

import numpy as np

from fieldshift.errors import InputError, unknown

__all__ = ["Formula", "find_name", "parse_constraint", "parse_formula"]

Formula = Callable[[np.ndarray], np.ndarray]
"""From points (k, parameters) to values (k,)."""

MAX_LENGTH = 10_000
MAX_DEPTH = 100

OPERATORS = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
}
FUNCTIONS = {name: getattr(np, name) for name in ("sqrt", "exp", "log", "log10", "abs")}


def find_name(name: str, names: Sequence[str], what: str = "parameter") -> int:
    """The place of ``name``, or an error that suggests the nearest."""
    if name in names:
        return list(names).index(name)
    raise InputError(unknown(what, name, names))


def parse_formula(text: str, names: Sequence[str]) -> Formula:
    """The function that text such as ``sigma8 * sqrt(omega_m / 0.3)`` stands for."""
    return _build(_tree(text), names)


def parse_constraint(text: str, names: Sequence[str]) -> list[Formula]:
    """Functions that are negative where text such as ``w0 + wa < 0`` or ``0 < a < b`` holds."""
    tree = _tree(text)
    if not isinstance(tree, ast.Compare):
        raise InputError(f"the constraint {text!r} needs a < or a >, as in 'w0 + wa < 0'")
    sides = [tree.left, *tree.comparators]
    excesses = []
    for sign, left, right in zip(tree.ops, sides, sides[1:], strict=False):
        if not isinstance(sign, ast.Lt | ast.LtE | ast.Gt | ast.GtE):
            raise InputError(f"the constraint {text!r} may compare only with < and >")
        small, large = (left, right) if isinstance(sign, ast.Lt | ast.LtE) else (right, left)
        excesses.append(_build(ast.BinOp(small, ast.Sub(), large), names))
    return excesses


def _tree(text: str) -> ast.expr:
    if len(text) > MAX_LENGTH:
        raise InputError(f"a formula has at most {MAX_LENGTH} characters; shorten {text[:40]!r}…")
    try:
        tree = ast.parse(text.strip().replace("^", "**"), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise InputError(f"{text!r} is no formula") from None
    level: list[ast.AST] = [tree]
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise InputError(f"{text[:40]!r}… is nested more than {MAX_DEPTH} deep; simplify it")
    return tree


def _build(node: ast.expr, names: Sequence[str]) -> Formula:
    match node:
        case ast.Constant(value=int() | float() as value) if abs(value) < 1e308:
            return lambda points: np.full(len(points), float(value))
        case ast.Name(id=name):
            column = find_name(name, names)
            return lambda points: points[:, column]
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
            inner, factor = _build(operand, names), -1 if isinstance(sign, ast.USub) else 1
            return lambda points: factor * inner(points)
        case ast.BinOp(left=left, op=operator, right=right) if type(operator) in OPERATORS:
            first, second = _build(left, names), _build(right, names)
            return lambda points: OPERATORS[type(operator)](first(points), second(points))
        case ast.Call(func=ast.Name(id=name), args=[argument], keywords=[]) if name in FUNCTIONS:
            inner = _build(argument, names)
            return lambda points: FUNCTIONS[name](inner(points))
    raise InputError(
        f"{ast.unparse(node)!r} can't be part of a formula: "
        f"use numbers, parameters, + - * / ** and {', '.join(FUNCTIONS)}"
    )
