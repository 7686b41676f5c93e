"""Chooses the box and the chains' settings, from measurements on a few mocks."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from math import pi, sqrt

import numpy as np

from fieldshift.lattice import Lattice
from fieldshift.likelihood.flows import Flows
from fieldshift.likelihood.langevin import FRICTION, State, langevin
from fieldshift.likelihood.posterior import DivergedError, FieldPosterior, Likelihood, Mock

__all__ = [
    "ACCURACY",
    "PHASE",
    "Dynamics",
    "Sampler",
    "highest_frequency",
    "on_modes",
    "simulation_box",
    "tune",
    "tune_dynamics",
]

ACCURACY = 0.05
"""The default relative error of σ(α). A smaller one refines the box, the step and the burn-in."""

# The cutoff in units of the box's fundamental, at that accuracy: about 3,300 modes.
RADIUS = 9.2
# The mocks that are measured, and the modes from which a single one is enough.
MOCKS, LARGE = 3, 100_000
PROBES = 16
POWER_ITERATIONS = 12
# The step times the highest frequency, which a stable chain keeps under 2, and the longest step.
PHASE = 1.4
LONGEST_STEP = 0.7
# What may be left of a small change of a chain's start after the burn-in, over the accuracy.
MEMORY = 0.3
BURN_IN = range(16, 161)


@dataclass(frozen=True)
class Dynamics:
    """The settings of Langevin chains on a posterior.

    Attributes:
        step: The time step.
        burn_in: The steps that are dropped.
        mass: 1 plus the Gauss–Newton curvature, averaged over each shell of whole |k|².
        gain: The mean diagonal of ∂F/∂δ between whitened fields, on the same shells.
        forgets: Whether chains forgot their start within the burn-in.
    """

    step: float
    burn_in: int
    mass: np.ndarray
    gain: np.ndarray
    forgets: bool

    def masses(self, lattice: Lattice) -> np.ndarray:
        """``mass`` at each mode of the linear field's lattice, or of the data's."""
        return on_modes(lattice, self.mass)


@dataclass(frozen=True)
class Sampler(Dynamics):
    """The settings of the chains that measure R.

    Attributes:
        steps: The steps that are averaged after the burn-in.
        flows: How much of each flow to add to each of ``Likelihood.derivatives``.
    """

    steps: int
    flows: np.ndarray


def on_modes(lattice: Lattice, shells: np.ndarray) -> np.ndarray:
    """A table by whole |k|², at each mode of the lattice."""
    return shells.astype(lattice.real)[_shell(lattice)]


def simulation_box(cutoff: float, linear_cutoff: float, accuracy: float = ACCURACY) -> float:
    """The side, in Mpc/h, of a small box whose R stands for that of any larger volume.

    Among boxes of about the same size, it is the one whose numbers of modes below the two
    cutoffs, in h/Mpc, are nearest to those of the same volume in a continuum.
    """
    radii = RADIUS * max(ACCURACY / accuracy, 1) ** (1 / 3) + np.linspace(-0.2, 0.2, 201)
    both = np.outer([1, linear_cutoff / cutoff], radii)
    squares = np.arange(-int(both.max()), int(both.max()) + 1) ** 2
    inside = np.bincount(np.add.outer(squares, np.add.outer(squares, squares)).ravel()).cumsum()
    counts = inside[np.minimum(both**2, len(inside) - 1).astype(int)]
    mismatch = np.abs(counts / (4 * pi / 3 * both**3) - 1).max(axis=0)
    return float(2 * pi * radii[mismatch.argmin()] / cutoff)


def tune(likelihood: Likelihood, *, seed: int = 1, accuracy: float = ACCURACY) -> Sampler:
    """Settings for the chains, which take about 300 gradients to find.

    Args:
        likelihood: The model and the noise.
        seed: Of the mocks that are measured, which are those numbered 0 to 2.
        accuracy: The relative error of σ(α) that the chains' own biases must stay well under.
    """
    dynamics = tune_dynamics(likelihood, seed=seed, accuracy=accuracy)
    flows = _flow_coefficients(
        likelihood, _mocks(likelihood, seed), dynamics.masses(likelihood.data)
    )
    return Sampler(**vars(dynamics), steps=dynamics.burn_in, flows=flows)


def tune_dynamics(
    likelihood: Likelihood, *, seed: int, accuracy: float = ACCURACY, friction: float = FRICTION
) -> Dynamics:
    """The part of ``tune`` that any chain needs. ``friction`` is that of ``langevin``."""
    mocks = _mocks(likelihood, seed)
    mass, gain = _shell_averages(likelihood, mocks, seed)
    masses = on_modes(likelihood.linear, mass)
    starts = [(FieldPosterior(likelihood, mock.data), mock.linear) for mock in mocks]
    frequency = np.mean([highest_frequency(*start, masses) for start in starts])
    step = float(min(PHASE / frequency, LONGEST_STEP)) * sqrt(min(accuracy / ACCURACY, 1))
    chain = partial(langevin, step=step, mass=masses, friction=friction)
    memory = MEMORY * min(accuracy, ACCURACY)
    needed = _steps_to_forget(likelihood, mocks[:2], masses, chain, memory, seed)
    burn_in = 2 * -(-(needed or 2 * BURN_IN[0]) // 2)
    return Dynamics(step, burn_in, mass, gain, forgets=needed is not None)


def _mocks(likelihood: Likelihood, seed: int) -> list[Mock]:
    count = MOCKS if likelihood.data.mode_count < LARGE else 1
    return [likelihood.mock(seed, number) for number in range(count)]


def _shell(lattice: Lattice) -> np.ndarray:
    return (lattice.wavevectors**2).sum(axis=0)


def _shell_averages(likelihood: Likelihood, mocks: list[Mock], seed: int) -> np.ndarray:
    """The mass and the gain, from random probes of the Jacobian."""
    lattice, sums = likelihood.linear, np.zeros((2, len(likelihood.amplitude)))
    for number, mock in enumerate(mocks):
        for stream in range(2, 2 + PROBES):
            probe = likelihood.data.white_noise(seed, number, stream=stream, phases_only=True)
            back = likelihood.signal(mock.linear, likelihood.theta)[1](probe)
            sums += [np.abs(back) ** 2, (back * likelihood.model.extend(probe).conj()).real]
    shells = int((lattice.cutoff / lattice.fundamental) ** 2) + 2
    weights = lattice.multiplicity * np.vstack([np.ones(sums.shape[1]), sums])
    binned = np.array([np.bincount(_shell(lattice), each, shells) for each in weights])
    modes, curvature, gain = lattice.sum_over_ranks(binned)
    draws = np.maximum(modes, 1) * PROBES * len(mocks)
    return np.array([1 + curvature / draws, gain / draws])


def highest_frequency(posterior: FieldPosterior, linear: np.ndarray, mass: np.ndarray) -> float:
    """The root of the largest curvature at a field, in units of the mass, by power iteration."""
    gradient, gram = posterior.gradient, posterior.likelihood.linear.gram
    at_start, vector = gradient(linear), linear
    for _ in range(POWER_ITERATIONS):
        moved = linear + vector / np.sqrt(mass * float(gram(vector, vector)))
        vector = (at_start - gradient(moved)) / np.sqrt(mass)
    return float(gram(vector, vector)) ** 0.25


def _steps_to_forget(
    likelihood: Likelihood,
    mocks: list[Mock],
    mass: np.ndarray,
    run: Callable[..., Iterator[State]],
    memory: float,
    seed: int,
) -> int | None:
    """When chains with the same noise have closed all but ``memory`` of a gap, if they do."""
    lattice, gap = likelihood.linear, 0.01

    def chain(number: int, offset: float) -> Iterator[State]:
        mock = mocks[number]
        nudge = offset * lattice.white_noise(seed, number, stream=2 + PROBES) / np.sqrt(mass)
        noise = (lattice.white_noise(seed, number, stream=n) for n in count(3 + PROBES))
        gradient = FieldPosterior(likelihood, mock.data).gradient
        return run(gradient, mock.linear + nudge, noise)

    pairs = [(chain(number, 0), chain(number, gap)) for number in range(len(mocks))]
    with suppress(DivergedError):
        for steps in range(1, BURN_IN.stop):
            gaps = [next(one).position - next(other).position for one, other in pairs]
            left = np.mean([lattice.gram(each, each, weight=mass) for each in gaps])
            if steps in BURN_IN and left < lattice.mode_count * (memory * gap) ** 2:
                return steps
    return None


def _flow_coefficients(likelihood: Likelihood, mocks: list[Mock], mass: np.ndarray) -> np.ndarray:
    """Those that leave the least of each derivative, in units of the data's power."""
    flows, products = Flows(likelihood, mass), []
    for mock in mocks:
        changes = flows(mock)
        both = np.vstack([changes, likelihood.derivatives(mock)])
        products.append(likelihood.data.gram(changes, both, weight=1 / mass))
    own, cross = np.hsplit(np.mean(products, axis=0), [len(products[0])])
    scale = np.sqrt(np.diag(own))[:, None]
    return -(np.linalg.lstsq(own / scale / scale.T, cross / scale, rcond=1e-6)[0] / scale).T
