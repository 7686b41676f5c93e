"""Tensors of expressions, with named indices, and the limits on how large they can grow."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from itertools import product

from fieldshift.errors import InputError
from fieldshift.operators.expression import Expression, partial, total

__all__ = ["Tensor", "add", "contracted", "gradient", "multiply", "number", "power", "scalar"]

MAX_ORDER = 6
MAX_INDICES = 6
MAX_DERIVATIVES = 12
"""On one field. An inverse Laplacian has the same limit, and counts as two."""
MAX_TERMS = 30_000
"""In any one step, written out in components."""
MAX_NUMBER = 10**18

Axes = tuple[int, ...]


@dataclass(frozen=True)
class Tensor:
    indices: tuple[str, ...]
    components: Mapping[Axes, Expression]

    def __post_init__(self) -> None:
        for component in self.components.values():
            for _, value in component.terms:
                if not 1 <= abs(value) * MAX_NUMBER <= MAX_NUMBER**2 or value.denominator >> 2000:
                    raise InputError("its numbers must lie between 1e-18 and 1e18; rescale it")
            for atom in component.atoms:
                if max(atom.filter.derivatives, 2 * atom.filter.inverse) > MAX_DERIVATIVES:
                    raise InputError(
                        f"a field takes at most {MAX_DERIVATIVES} derivatives and "
                        f"{MAX_DERIVATIVES // 2} inverse Laplacians; use fewer"
                    )

    @property
    def terms(self) -> float:
        """The number in its largest component. One with many terms nested in it counts for more."""
        return max(
            sum(1 + sum(len(atom.text) for atom in factors) / 300 for factors, _ in each.terms)
            for each in self.components.values()
        )

    @property
    def order(self) -> int:
        return max(component.order for component in self.components.values())

    def map(self, function: Callable[[Expression], Expression]) -> Tensor:
        _require_room(len(self.components) * self.terms)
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


def contracted(
    indices: tuple[str, ...], component: Callable[[Axes], Expression], terms: float = 1
) -> Tensor:
    """The tensor with these components, of so many terms, summed over each repeated index."""
    names = list(dict.fromkeys(indices))
    if len(names) > MAX_INDICES:
        raise InputError(f"at most {MAX_INDICES} indices can be open at once")
    if any(indices.count(name) > 2 for name in names):
        raise InputError(f"an index appears more than twice in [{', '.join(indices)}]")
    _require_room(3 ** len(names) * terms)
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
        left.terms * right.terms,
    )


def gradient(indices: tuple[str, ...], tensor: Tensor) -> Tensor:
    split = len(indices)
    return contracted(
        indices + tensor.indices,
        lambda at: partial(tensor.components[at[split:]], *at[:split]),
        tensor.terms,
    )


def add(left: Tensor, right: Tensor) -> Tensor:
    _require_room(len(left.components) * (left.terms + right.terms))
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


def _require_room(terms: float) -> None:
    if terms > MAX_TERMS:
        raise InputError(f"written out, it has over {MAX_TERMS} terms; split or simplify it")
