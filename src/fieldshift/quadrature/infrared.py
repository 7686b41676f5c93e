"""Whether A exists in infinite volume, by power counting at small k."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from fieldshift.operators import Expression
from fieldshift.quadrature.kernels import Kernels, dependent_operators
from fieldshift.quadrature.rules import Spectrum

__all__ = ["diverges"]

SLOWEST = 0.5
"""If the part of A from below k falls no faster than k to this power, the rule has no variance."""
SOFTNESS = 1e-2, 1e-3
"""The sizes of the soft momenta, relative to the others, between which kernels are compared."""
POINTS = 8


def diverges(expression: Expression, power: Spectrum, cutoff: float) -> bool:
    """Whether the operator's A diverges at small k, or converges too slowly to be integrated.

    A kernel is singular only where the sum of some legs vanishes. So the legs are split into groups
    in every way, and all the groups' sums go to zero together as λ. The kernel's power of λ is
    measured, and those of the spectra and of the volume are added to it. Shot noise is left out:
    it may cut a divergence off, but only at wavelengths far beyond any box.

    Args:
        expression: An operator of one order.
        power: P in (Mpc/h)³, which must be a power law at the smallest k.
        cutoff: Λ in h/Mpc.
    """
    slope = float(np.diff(np.log10(power(np.array([1e-10, 1e-9]))))[0])
    # A steeper P could make A converge, but not the linear response f(k), which lacks that factor.
    each_input = min(slope, 1)
    for sizes, exponents in _kernel_exponents(expression, cutoff).items():
        is_soft = np.repeat(sizes, sizes) == 1
        spectra = each_input * (is_soft.sum() - is_soft) - slope * is_soft
        if (3 * (len(sizes) - 1) + 2 * exponents + spectra <= SLOWEST).any():
            # A kernel that is zero has only the powers of its rounding errors.
            return not dependent_operators({"": expression}, within=1e-12)
    return False


@cache
def _kernel_exponents(expression: Expression, cutoff: float) -> dict[tuple[int, ...], np.ndarray]:
    """By the sizes of the groups: the kernel's power of λ, with each leg in turn as the output."""
    legs = range(expression.order + 1)
    splits = [sizes for sizes in _partitions(len(legs), len(legs)) if len(sizes) > 1]
    drawn = np.random.default_rng(0).normal(scale=cutoff / 3, size=(len(legs), 3, POINTS))
    drawn -= drawn.mean(axis=0)
    momenta = []
    for sizes in splits:
        groups = np.split(drawn, np.cumsum(sizes)[:-1])
        means = np.repeat([group.mean(axis=0) for group in groups], sizes, axis=0)
        momenta += [drawn - (1 - softness) * means for softness in SOFTNESS]
    kernels = Kernels(np.concatenate(momenta, axis=-1))
    values = [kernels([expression], tuple(leg for leg in legs if leg != out)) for out in legs]
    soft, softer = np.abs(values).reshape(len(legs), len(splits), 2, POINTS).T.swapaxes(0, 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        exponents = np.log(softer / soft) / np.log(SOFTNESS[1] / SOFTNESS[0])
    return dict(zip(splits, np.rint(np.median(exponents, axis=0)), strict=True))


def _partitions(total: int, largest: int) -> Iterator[tuple[int, ...]]:
    if not total:
        yield ()
    for first in range(1, min(total, largest) + 1):
        yield from ((first, *rest) for rest in _partitions(total - first, first))
