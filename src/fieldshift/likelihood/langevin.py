"""Underdamped Langevin chains, for any density whose gradient is known."""

from collections.abc import Callable, Iterable, Iterator
from math import exp, sqrt
from typing import NamedTuple

import numpy as np

__all__ = ["FRICTION", "State", "langevin"]

FRICTION = 1.3


class State(NamedTuple):
    """A point of a chain."""

    position: np.ndarray
    gradient: np.ndarray
    """Of the log density, at ``position``."""


def langevin(
    gradient: Callable[[np.ndarray], np.ndarray],
    start: np.ndarray,
    noise: Iterable[np.ndarray],
    *,
    step: float,
    mass: np.ndarray | float = 1.0,
    friction: float = FRICTION,
) -> Iterator[State]:
    """The states of a chain, one for each call of ``gradient``.

    The scheme is BAOAB (Leimkuhler and Matthews 2013), which samples any Gaussian exactly at any
    stable step. It has no accept step, so chains with the same ``noise`` stay close together.

    Args:
        gradient: Takes a position, and returns the gradient of the log density there.
        start: The position before the first step.
        noise: Unit Gaussian arrays shaped like ``start``: one for the first momentum, then one
            for each step. The chain ends when they do.
        step: The time step. It must be under 2/ω, where ω² is the largest curvature of the log
            density in units of ``mass``.
        mass: The diagonal of the mass matrix, at best near that curvature.
        friction: The rate at which the momentum is forgotten, in inverse units of time.
    """
    kept = exp(-friction * step)
    kicks, root_mass = iter(noise), mass**0.5
    position, velocity = start, next(kicks) / root_mass
    for kick in kicks:
        refreshed = kept * velocity + sqrt(1 - kept**2) * kick / root_mass
        position = position + step / 2 * (velocity + refreshed)
        force = gradient(position)
        velocity = refreshed + step * force / mass
        yield State(position, force)
