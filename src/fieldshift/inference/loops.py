"""The diagonal of a cubic operator's Jacobian, summed exactly over a lattice.

J_O(k, k) = Σ_p T(k, p) |δ_p|², with T = 3 S(k, p, −p). For a scalar operator T is a sum of powers
of k², p² and q² = |k + p|². A sum over k or p then takes only moments of the weights and, for each
negative power of q², a convolution of radial functions, which needs only one octant of the grid.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cache
from math import comb, factorial, pi, prod
from typing import Literal, NamedTuple

import numpy as np

from fieldshift.lattice import Lattice
from fieldshift.operators import Expression, derivative, field
from fieldshift.operators.expression import Filter

__all__ = ["loop_sums"]

BLOCK = 64
"""Planes of modes that are held at once."""


def loop_sums(
    lattice: Lattice,
    expressions: Sequence[Expression],
    weights: np.ndarray,
    *,
    over: Literal["k", "p"],
) -> np.ndarray:
    """Σ weights × T(k, p) over one momentum, at each mode of the other.

    Args:
        lattice: Whose modes are summed.
        expressions: Cubic operators that no rotation changes.
        weights: A function of |k|, at each mode.
        over: Over p, with weights ⟨|δ_p|²⟩, the sum is the linear response f(k). Over k, with
            weights 1, it is the g(p) of tr J_O = Σ g(p) |δ_p|².

    Returns:
        One row for each operator, in the lattice's precision.
    """
    # By the power of the summed momentum, then of q², then of the free momentum.
    terms: dict = defaultdict(lambda: defaultdict(list))
    for place, expression in enumerate(expressions):
        for (k, p, q), coefficient in _powers(expression).items():
            summed, free = (k, p) if over == "k" else (p, k)
            terms[summed][q].append((place, free, coefficient))

    octant = _Octant(lattice)
    by_shell, power = octant.by_shell(weights), cache(octant.power)
    q_in_space = cache(lambda q: octant.to_space(power(q), band=2))
    sums = np.zeros((len(expressions), len(weights)))
    for summed, by_q in terms.items():
        source = by_shell * power(summed)
        at_modes = source[octant.shell]
        for q, uses in by_q.items():
            if q is None:
                convolved = at_modes
            elif q < 0:
                convolved = octant.to_modes(octant.to_space(source, band=1) * q_in_space(q))
            else:
                convolved = _from_moments(lattice, at_modes, q) - at_modes * (q == 0)
            for place, free, coefficient in uses:
                sums[place] += (coefficient * power(free))[octant.shell] * convolved
    return sums.astype(lattice.real)


class _Loop(NamedTuple):
    """One term of T(k, p): a number, and filters at k, at p and at q."""

    coefficient: Fraction
    k: tuple[Filter, ...] = ()
    p: tuple[Filter, ...] = ()
    q: tuple[Filter, ...] = ()


def _loops(jvp: Expression) -> Iterator[_Loop]:
    """Follow the probe from the inside of each term, with the two δ at p and then at −p."""
    for monomial, coefficient in jvp.terms:
        carrier = next(atom for atom in monomial if "[probe]" in atom.text)
        others = [atom for atom in monomial if atom != carrier]
        if any(atom.order > 1 for atom in others):
            continue  # a filtered product has no mean
        source = carrier.source
        for loop in [_Loop(Fraction(1))] if isinstance(source, str) else _loops(source):
            k, q = (*loop.k, carrier.filter), loop.q
            if len(loop.p) == 1:
                k, q = loop.k, (*q, carrier.filter)
            p = (*loop.p, *(atom.filter for atom in others))
            sign = (-1) ** sum(each.derivatives for each in p[1:]) if others else 1
            yield _Loop(loop.coefficient * coefficient * sign, k, p, q)


@cache
def _powers(expression: Expression) -> dict[tuple[int, int, int | None], float]:
    """T's coefficients by the powers of k², p² and q². The last is None for its value at q = 0.

    The filters are evaluated with k along z, and p in the plane of x and z.
    """
    k2, p2, q2 = squares = field("k2"), field("p2"), field("q2")
    k_dot_p, k_dot_q = (q2 - k2 - p2) / 2, (q2 + k2 - p2) / 2
    k_cross_p2 = k2 * p2 - k_dot_p**2
    found: dict[tuple[int, int, int | None], Fraction] = defaultdict(Fraction)
    for loop in _loops(derivative(expression, field("probe"))):
        k, p, q = (Filter(*map(sum, zip(Filter(), *each, strict=True))) for each in loop[1:])
        x = p.x + q.x
        if k.x or k.y or p.y or q.y or x % 2:
            continue
        sign = (-1) ** ((x + k.z + p.z + q.z) // 2 + k.inverse + p.inverse + q.inverse)
        numerator = k_cross_p2 ** (x // 2) * k_dot_p**p.z * k_dot_q**q.z * sign * loop.coefficient
        outside = (k.z - x - p.z - q.z) // 2 - k.inverse, -p.inverse, -q.inverse
        for monomial, coefficient in numerator.terms:
            a, b, c = (
                n + monomial.count(s.atoms[0]) for n, s in zip(outside, squares, strict=True)
            )
            found[a, b, c] += coefficient
            if not (loop.q or c):  # any filter at q would remove q = 0
                found[a, b, None] += coefficient
    return {powers: float(coefficient) for powers, coefficient in found.items() if coefficient}


def _from_moments(lattice: Lattice, source: np.ndarray, exponent: int) -> np.ndarray:
    """Σ_p source(p) |k + p|^(2 exponent). In a transform, rounding would swamp the lowest k."""
    squares = (lattice.fundamental * lattice.wavevectors) ** 2
    orders = [n for n in np.ndindex((exponent + 1,) * 3) if sum(n) <= exponent]

    def monomial(n: tuple[int, ...]) -> np.ndarray:
        return prod((axis**m for axis, m in zip(squares, n, strict=True) if m), start=np.ones(1))

    moments = {n: lattice.sum_over_modes(source * monomial(n)) for n in orders}
    result = np.zeros(len(source))
    for n in orders:
        result += monomial(n) * sum(
            moments[m]
            * factorial(exponent)
            * prod(comb(2 * (a + b), 2 * a) / factorial(a + b) for a, b in zip(n, m, strict=True))
            for m in orders
            if sum(n) + sum(m) == exponent
        )
    return result


class _Octant:
    """Transforms of functions that are even along each axis, with the planes dealt to the ranks.

    A radial function is a table by shell, which is |k|² in units of the fundamental, up to 2Λ.
    """

    def __init__(self, lattice: Lattice) -> None:
        self.lattice, self.modes = lattice, np.abs(lattice.wavevectors)
        self.shell = (self.modes**2).sum(axis=0)
        self.extent = lattice.extent
        self.shells = int((2 * lattice.cutoff / lattice.fundamental) ** 2) + 2
        # This period holds every k + p, so nothing is aliased.
        self.period, half = 4 * self.extent + 1, np.arange(2 * self.extent + 1)
        self.cosines = np.cos(2 * pi / self.period * np.outer(half, half)) * np.where(half, 2, 1)
        self.planes = half[lattice.rank :: lattice.ranks]

    def power(self, exponent: int) -> np.ndarray:
        """k² to that power, and 0 at k = 0."""
        return np.append(0, (self.lattice.fundamental**2 * np.arange(1, self.shells)) ** exponent)

    def by_shell(self, values: np.ndarray) -> np.ndarray:
        tallies = [np.bincount(self.shell, each, self.shells) for each in (values, None)]
        sums, counts = self.lattice.sum_over_ranks(np.array(tallies))
        return sums / np.maximum(counts, 1)

    def to_space(self, table: np.ndarray, *, band: int) -> np.ndarray:
        """This rank's planes of a radial function, from its modes up to ``band`` × Λ on an axis."""
        squares = np.arange(band * self.extent + 1) ** 2
        cosines, across = self.cosines[:, : len(squares)], np.add.outer(squares, squares)
        planes = np.zeros((len(self.planes), *across.shape))
        for start in range(0, len(squares), BLOCK):
            block = slice(start, start + BLOCK)
            modes = np.append(table, 0).take(np.add.outer(squares[block], across), mode="clip")
            planes += np.tensordot(cosines[self.planes, block], modes, 1)
        return cosines @ planes @ cosines.T

    def to_modes(self, planes: np.ndarray) -> np.ndarray:
        """The Fourier coefficients at this rank's modes."""
        cosines = self.cosines[: self.extent + 1] / self.period
        planes, values = cosines @ planes @ cosines.T, np.empty(len(self.shell))
        kx, ky, kz = self.modes
        for start in range(0, len(cosines), BLOCK):
            block = np.tensordot(cosines[start : start + BLOCK, self.planes], planes, 1)
            inside = (kx >= start) & (kx < start + BLOCK)
            summed = self.lattice.sum_over_ranks(block)
            values[inside] = summed[kx[inside] - start, ky[inside], kz[inside]]
        return values
