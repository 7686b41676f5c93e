"""The score of the marginal likelihood, ⟨∂F/∂θ · (d − F)/N⟩ over the posterior of the field.

One sample of it has hundreds of times the variance that the data give it. Pairs of chains with
opposite random numbers cancel the part that is odd in those, and control variates most of the rest.
"""

from collections.abc import Iterator
from itertools import count, islice
from math import exp, hypot, sqrt
from typing import NamedTuple

import numpy as np

from fieldshift.forward.terms import Terms
from fieldshift.likelihood.langevin import State, langevin
from fieldshift.likelihood.posterior import FieldPosterior, Likelihood
from fieldshift.likelihood.tuning import Dynamics, highest_frequency, on_modes

__all__ = ["FRICTION", "Run", "ScoreChains"]

# Less than in a forecast: a large box has slow modes, which carry much of the score's scatter.
FRICTION = 0.8
# The weight of a pair's difference, beside that of its mean, in the fit of the control variates.
DIFFERENCES = 0.2


class Run(NamedTuple):
    """What a pair of chains gives."""

    scores: np.ndarray
    """(steps, parameters)."""
    halvings: np.ndarray
    """How much half steps change the first of them."""
    linear: np.ndarray
    """The whitened field at which the last chain ended."""
    residual: np.ndarray
    """The mean of the whitened F − d."""


class ScoreChains:
    """Samples the score at the likelihood's own parameters.

    Args:
        likelihood: The model and the noise.
        data: The modes of d.
        noise: The likelihood's, in (Mpc/h)³.
        quadratic: The second-order operators, on the linear field's lattice.
        dynamics: The chains' settings.
        residual: The mean residual of earlier chains, on the data's modes. A good one only cuts
            the scatter. By default it is that of a linear model.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        data: np.ndarray,
        noise: float,
        quadratic: Terms,
        dynamics: Dynamics,
        residual: np.ndarray | None = None,
    ) -> None:
        lattice = likelihood.linear
        self.likelihood, self._quadratic, self._step = likelihood, quadratic, dynamics.step
        self._unit = sqrt(noise / lattice.volume)
        self._data = data / self._unit
        self._mass, gain = dynamics.masses(lattice), on_modes(lattice, dynamics.gain)
        wiener, amplitude = gain / self._mass, likelihood.amplitude
        self.filtered = wiener * likelihood.model.extend(self._data)
        """The Wiener-filtered data."""
        typical = self._data / dynamics.masses(likelihood.data) if residual is None else residual
        self._residual = likelihood.model.extend(typical)
        squares = lattice.wavevectors**2
        mu2 = squares[2] / np.maximum(squares.sum(axis=0), 1)
        angles = [mu2, mu2**2] if likelihood.model.redshift_space else []
        shapes = [np.ones_like(mu2), *angles, 1 / self._mass, squares.sum(axis=0)]
        self._filters = (wiener * gain * np.array(shapes)).astype(lattice.real)
        self._divergences = [lattice.sum_over_modes(each) for each in self._filters]
        whitening = np.divide(1, amplitude, np.zeros_like(amplitude), where=amplitude > 0)
        self._weights = whitening * self._filters[: 1 + len(angles[:1])]

    def __call__(
        self, start: np.ndarray, key: tuple[int, int], *, burn_in: int, steps: int, halved: int = 0
    ) -> Run:
        """Run a pair of chains. The scores are in the physical parameters.

        Args:
            start: The whitened linear field from which they start.
            key: The seed and the realization of their random numbers.
            burn_in: The steps that are dropped.
            steps: The steps that are scored after them.
            halved: For so many of those, a second pair follows the same random path in half steps.

        Raises:
            DivergedError: If the step is too long.
        """
        whole, *fields = self._pair(start, key, 1, range(burn_in, burn_in + steps))
        halves = self._pair(start, key, 2, range(burn_in, burn_in + halved))[0] if halved else 0
        to_score = _controls(whole, len(self.likelihood.parameters))
        changes = halves - whole[:, :halved]
        return Run(whole.mean(axis=0) @ to_score, changes.mean(axis=0) @ to_score, *fields)

    def frequency(self, linear: np.ndarray) -> float:
        """The posterior's highest, at a whitened linear field."""
        return highest_frequency(FieldPosterior(self.likelihood, self._data), linear, self._mass)

    def _pair(
        self, start: np.ndarray, key: tuple[int, int], parts: int, scored: range
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each chain's ``_sample`` after those steps, each taken in parts, and a run's fields."""
        rows, residuals = [], np.zeros_like(self._data)
        for sign in (1, -1):
            posterior = FieldPosterior(self.likelihood, self._data)
            noise = (sign * each for each in self._noise(key, merged=parts == 1))
            step = self._step / parts
            chain = langevin(
                posterior.gradient, start, noise, step=step, mass=self._mass, friction=FRICTION
            )
            for state in islice(chain, parts * (scored.start + 1) - 1, parts * scored.stop, parts):
                rows.append(self._sample(state, posterior.residual))
                residuals += posterior.residual
        return np.reshape(rows, (2, len(scored), -1)), state.position, residuals / len(rows)

    def _noise(self, key: tuple[int, int], *, merged: bool) -> Iterator[np.ndarray]:
        """The kicks of half steps or, if ``merged``, those that each two of them add up to."""
        draws = (self.likelihood.linear.white_noise(*key, stream=n) for n in count())
        yield next(draws)
        kept = exp(-FRICTION * self._step / 2)
        for draw in draws:
            yield (kept * draw + next(draws)) / hypot(kept, 1) if merged else draw

    def _sample(self, state: State, residual: np.ndarray) -> np.ndarray:
        """The score, and then v·∇ln p + ∇·v for several fields v(u). Those have zero mean."""
        likelihood, (linear, gradient) = self.likelihood, state
        delta, lattice = likelihood.amplitude * linear, likelihood.data
        by_theta = likelihood.model.parameter_vjp(
            delta, likelihood.theta[:-1], residual / self._unit
        )
        by_noise = (lattice.gram(residual, residual) - lattice.mode_count) / 2
        score = likelihood.jacobian @ np.append(-by_theta, by_noise)
        gram = likelihood.linear.gram
        # These have no divergence, as neither δ nor the residual has a mean.
        quadratic = self._quadratic.values(delta)
        transposed = self._quadratic.each_vjp(delta, self._residual)
        return np.hstack(
            [
                score,
                gram(self._filters * linear, gradient) + self._divergences,
                gram(self.filtered, gradient),
                gram(quadratic, self._weights * gradient).ravel(),
                gram(transposed, likelihood.amplitude / self._mass * gradient),
            ]
        )


def _controls(pair: np.ndarray, parameters: int) -> np.ndarray:
    """Takes a sample to its score, less the control variates that best predict the scatter."""
    parts = pair.mean(axis=0), DIFFERENCES * (pair[0] - pair[1]) / 2
    scatter = np.vstack([each - each.mean(axis=0) for each in parts])
    scores, controls = np.hsplit(scatter, [parameters])
    scale = controls.std(axis=0)
    coefficients = np.linalg.lstsq(controls / scale, scores)[0] / scale[:, None]
    return np.vstack([np.eye(parameters), -coefficients])
