"""Which operators are stripped of their Gaussian contractions, and which methods can do it."""

from collections.abc import Collection, Mapping
from typing import Literal

import numpy as np

from fieldshift.errors import InputError
from fieldshift.inference.power import PowerSpectrum
from fieldshift.lattice import Lattice
from fieldshift.operators import Expression
from fieldshift.quadrature import linear_response

__all__ = ["Subtract", "common_order", "counterterms", "subtracted", "why_unsupported"]

Subtract = Literal["all", "none"] | Collection[str]
Operators = Mapping[str, Expression]


def subtracted(operators: Operators, subtract: Subtract) -> np.ndarray:
    """Whether each operator is subtracted."""
    if subtract in ("all", "none"):
        return np.full(len(operators), subtract == "all")
    if strangers := [name for name in subtract if name not in operators]:
        raise InputError(f"subtract: '{strangers[0]}' is not one of {', '.join(operators)}")
    return np.array([name in subtract for name in operators])


def common_order(operators: Operators) -> int:
    examples = {expression.order: name for name, expression in reversed(list(operators.items()))}
    if len(examples) > 1:
        orders = ", ".join(f"'{name}' is of order {m}" for m, name in sorted(examples.items()))
        raise InputError(
            f"{orders}. A holds one order at a time: operators of different orders meet only "
            "beyond its leading order in P. Make one study for each order"
        )
    return next(iter(examples))


def why_unsupported(
    method: str, operators: Operators, subtract: Subtract, noise: float = 0
) -> str | None:
    """The reason that ``lattice`` or ``quadrature`` cannot give this A, if there is one."""
    order, chosen = common_order(operators), subtracted(operators, subtract)
    if method == "lattice":
        if noise:
            return "the lattice has no shot noise"
        if order > 3 and chosen.any():
            return "above third order the lattice needs `subtract: none`"
    elif not chosen.all():
        if order > 3:
            return "above third order quadrature needs `subtract: all`"
        if noise and order == 3:
            return "shot noise needs `subtract: all`"
    return None


def counterterms(
    lattice: Lattice, operators: Operators, power: PowerSpectrum, subtract: Subtract
) -> dict[int, np.ndarray]:
    """f(|k|) at each mode, by the place of each subtracted cubic operator: O becomes O − fδ."""
    chosen = zip(operators.values(), subtracted(operators, subtract), strict=True)
    cubic = {n: each for n, (each, is_chosen) in enumerate(chosen) if is_chosen and each.order == 3}
    if not cubic:
        return {}
    response = linear_response(list(cubic.values()), power, lattice.cutoff)
    return dict(zip(cubic, lattice.radial(response), strict=True))
