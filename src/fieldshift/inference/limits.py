"""What each method can compute, and the precision that it takes."""

from collections.abc import Iterable, Mapping
from typing import Literal

from fieldshift.errors import InputError
from fieldshift.inference.power import PowerSpectrum
from fieldshift.inference.subtraction import Operators, Subtract, subtracted
from fieldshift.quadrature import dependent_operators, diverges, is_isotropic, kernel_size

__all__ = [
    "Precision",
    "common_order",
    "least_precision",
    "require_mockable",
    "why_no_lattice",
    "why_no_quadrature",
]

Precision = Literal["single", "double"]

RANGES = {"single": 1e12, "double": 1e50}
"""How far from 1 a size may be, so that the products of several still fit the precision."""
FINEST = 1e-12
"""The smallest share of a field that double precision resolves."""
DISTINCT = 1e-2
"""Operators that come closer than this to being dependent need double precision."""


def common_order(operators: Operators) -> int:
    """The order in δ, which must be the same for all the operators."""
    examples = {expression.order: name for name, expression in reversed(list(operators.items()))}
    if len(examples) > 1:
        orders = ", ".join(f"'{name}' is of order {m}" for m, name in sorted(examples.items()))
        raise InputError(
            f"{orders}. A holds one order at a time: operators of different orders meet only "
            "beyond its leading order in P. Make one study for each order"
        )
    return next(iter(examples))


def why_no_lattice(operators: Operators, *, subtract: Subtract, noise: float = 0) -> str | None:
    """The reason that the lattice cannot give this A, if there is one."""
    order, chosen = common_order(operators), subtracted(operators, subtract)
    if noise:
        return "the lattice has no shot noise"
    if order > 3 and chosen:
        return "above third order the lattice needs `subtract: none`"
    return None


def why_no_quadrature(
    operators: Operators, power: PowerSpectrum, cutoff: float, *, subtract: Subtract, noise: float
) -> str | None:
    """The reason that quadrature cannot give this A, if there is one."""
    order = common_order(operators)
    if len(subtracted(operators, subtract)) < len(operators):
        if order > 3:
            return "above third order quadrature needs `subtract: all`"
        if noise and order == 3:
            return "shot noise needs `subtract: all`"
    if names := [name for name, each in operators.items() if diverges(each, power, cutoff)]:
        return (
            f"the data term of {', '.join(names)} diverges at small k for this spectrum, or all "
            "but does, so only the lattice can give A, for a finite box"
        )
    return None


def require_mockable(operators: Operators) -> None:
    """Raise unless the posterior of a sum of these operators has the exact traces that it needs."""
    has_cubic = any(each.order == 3 for each in operators.values())
    for name, each in operators.items():
        if each.order > 3:
            raise InputError(f"'{name}' is of order {each.order}, but mocks stop at third order")
        if each.order == 1 and any(atom.filter.derivatives % 2 for atom in each.atoms):
            raise InputError(f"the first-order operator '{name}' has an odd number of derivatives")
        if has_cubic and each.order != 2 and not is_isotropic(each):
            raise InputError(
                f"'{name}' changes under rotations, but third-order mocks need scalars"
            )


def least_precision(
    operators: Operators,
    power: PowerSpectrum,
    cutoff: float,
    *,
    kept: Iterable[str] = (),
    coefficients: Mapping[str, float] | None = None,
    resolution: float = 1e-4,
) -> Precision:
    """Single precision if it can hold these fields, or else double. Beyond that, an error.

    Args:
        operators: Of any orders.
        power: The spectrum of δ.
        cutoff: Λ in h/Mpc.
        kept: Operators of one order whose coefficients must be told apart.
        coefficients: Those of a sum b1 δ + Σ b_O O, in which each order must stand out from the
            rounding of the first. b1 is that of ``delta``.
        resolution: The smallest share of that sum for which single precision is enough.
    """
    rms = power.variance(cutoff) ** 0.5
    sizes = {"the linear field": rms}
    _require_range(sizes)
    sizes |= {f"'{n}'": kernel_size(o, cutoff) * rms**o.order for n, o in operators.items()}
    coefficients = {name: abs(value) for name, value in (coefficients or {}).items() if value}
    shares: dict[int, float] = {}
    for name in coefficients.keys() & operators.keys():
        share = coefficients[name] * sizes[f"'{name}'"] / (coefficients.get("delta", 1) * rms)
        shares[operators[name].order] = shares.get(operators[name].order, 0) + share
    sizes |= {f"the coefficient of '{name}'": value for name, value in coefficients.items()}
    _require_range(sizes)
    if (finest := min(shares.values(), default=1)) < FINEST:
        raise InputError(
            f"the terms of order {min(shares, key=shares.__getitem__)} are only {finest:.0e} of "
            "the field, and are lost in its rounding; raise `growth` or their coefficients"
        )
    distinct = {name: operators[name] for name in kept}
    needs_double = (
        finest < resolution
        or _beyond("single", sizes)
        or (distinct and dependent_operators(distinct, [cutoff], within=DISTINCT))
    )
    return "double" if needs_double else "single"


def _beyond(precision: Precision, sizes: Mapping[str, float]) -> list[str]:
    limit = RANGES[precision]
    return [what for what, size in sizes.items() if not 1 / limit < size < limit]


def _require_range(sizes: Mapping[str, float]) -> None:
    for what in _beyond("double", sizes):
        raise InputError(
            f"{what} has a size of about {sizes[what]:.0e}, too far from 1 to compute with; "
            "rescale it, or change `growth`"
        )
