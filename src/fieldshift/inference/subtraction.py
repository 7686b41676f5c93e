"""Removing the Gaussian contractions of cubic operators (Schmidt 2025, appendix E)."""

from collections.abc import Collection, Mapping
from typing import Literal

import numpy as np

from fieldshift.errors import InputError, unknown
from fieldshift.inference.loops import loop_sums
from fieldshift.inference.power import PowerSpectrum
from fieldshift.lattice import Lattice
from fieldshift.operators import Expression
from fieldshift.quadrature import diverges, is_isotropic, linear_response

__all__ = [
    "Counterterms",
    "Operators",
    "Subtract",
    "counterterms",
    "needs_counterterms",
    "subtracted",
]

Operators = Mapping[str, Expression]
Subtract = Literal["all", "none"] | Collection[str]
"""Which operators are subtracted: all, none, or those named."""


class Counterterms(dict[int, np.ndarray]):
    """f(|k|) at each mode, by the place of each subtracted cubic operator: O becomes O − fδ."""

    def subtract(self, rows: np.ndarray, linear: np.ndarray | float) -> np.ndarray:
        """Take f × ``linear`` from each operator's row, in place.

        ``linear`` is δ if the rows hold O, and z if they hold J·z or Jᵀ·z.
        """
        for place, response in self.items():
            rows[place] -= response * linear
        return rows


def subtracted(operators: Operators, subtract: Subtract) -> list[str]:
    """The names of the operators that are subtracted."""
    if subtract in ("all", "none"):
        return list(operators) if subtract == "all" else []
    if strangers := [name for name in subtract if name not in operators]:
        raise InputError(f"subtract: {unknown('operator', strangers[0], operators)}")
    return [name for name in operators if name in subtract]


def needs_counterterms(operators: Operators, subtract: Subtract) -> bool:
    """Whether a cubic operator is subtracted, which takes an integral over P from k = 0."""
    return any(operators[name].order == 3 for name in subtracted(operators, subtract))


def counterterms(
    lattice: Lattice, operators: Operators, power: PowerSpectrum, subtract: Subtract
) -> Counterterms:
    """What ``subtract`` removes from ``operators`` in fields of the spectrum ``power``.

    f is that of infinite volume. An operator that diverges there gets the lattice's own.
    """
    chosen = subtracted(operators, subtract)
    finite: dict[int, Expression] = {}
    divergent: dict[int, Expression] = {}
    for place, (name, operator) in enumerate(operators.items()):
        if name in chosen and operator.order == 3:
            if not is_isotropic(operator):
                raise InputError(f"'{name}' is no scalar, so it cannot be subtracted")
            (divergent if diverges(operator, power, lattice.cutoff) else finite)[place] = operator
    found = Counterterms()
    if finite:
        response = linear_response(list(finite.values()), power, lattice.cutoff)
        found.update(zip(finite, lattice.radial(response), strict=True))
    if divergent:
        variance = lattice.radial(lambda k: power(k) / lattice.volume)
        responses = loop_sums(lattice, list(divergent.values()), variance, over="p")
        found.update(zip(divergent, responses, strict=True))
    return found
