"""The response R of the marginal likelihood's score to the data, from pairs of chains.

With g = ⟨(F − d)/N⟩ the mean over the posterior at fixed θ, R_ab = ⟨∂g/∂θ_a · ∂d/∂θ_b⟩ over mocks.
For a fitted b that is the Fisher matrix, and for a missing one the pull on the mean score.
"""

from itertools import islice

import numpy as np

from fieldshift.likelihood.flows import Flows
from fieldshift.likelihood.langevin import langevin
from fieldshift.likelihood.posterior import FieldPosterior, Likelihood, Mock
from fieldshift.likelihood.tuning import Sampler, on_modes

__all__ = ["Response"]

# The rms change of a mode of the data, in units of its own, between the chains of a pair.
DIFFERENCE = 2e-3
# Any sample of the posterior is as good a truth as the mock's own. So many are averaged.
TRUTHS = 4


class Response:
    """Measures R for the likelihood's box, one mock at a time.

    Args:
        likelihood: The model and the noise.
        sampler: From ``tune``.
        seed: Of the mocks and the chains.
    """

    def __init__(self, likelihood: Likelihood, sampler: Sampler, *, seed: int = 1) -> None:
        self.likelihood, self.sampler, self.seed = likelihood, sampler, seed
        self._mass = sampler.masses(likelihood.linear)
        self._data_power = sampler.masses(likelihood.data)
        self._wiener = on_modes(likelihood.data, sampler.gain / sampler.mass)
        self._flows = Flows(likelihood, self._data_power)

    def __call__(self, number: int, directions: np.ndarray) -> np.ndarray:
        """One mock's estimate of some rows of R.

        It takes 2 × (1 + directions) chains, however many operators are missing.

        Args:
            number: The mock's.
            directions: Combinations of the physical parameters, one for each row wanted.

        Returns:
            (2, directions, parameters + missing operators): the estimates from the first and the
            second half of the averaged steps. They agree in the mean if the chains have converged.

        Raises:
            DivergedError: If the step is too long for this mock.
        """
        likelihood, sampler, data = self.likelihood, self.sampler, self.likelihood.data
        mock = likelihood.mock(self.seed, number)
        derivatives, columns = self._mean_derivatives(mock, self.noise(number, 1, sampler.steps))
        changes = directions @ derivatives[: len(likelihood.parameters)]
        sizes = np.diag(data.gram(changes, changes, weight=1 / self._data_power))
        differences = DIFFERENCE * np.sqrt(data.mode_count / sizes)
        noise = self.noise(number, 0, sampler.burn_in + sampler.steps)
        rows = np.zeros((2, len(directions), len(columns)))
        # Reversing the noise cancels the scatter that is linear in it, and reversing the
        # difference cancels the bias that is linear in that.
        for sign in (1, -1):
            kicks = [sign * each for each in noise]
            at_truth = self._mean_residual(mock, likelihood.theta, kicks)
            for row, difference in enumerate(sign * differences):
                theta = likelihood.theta + difference * directions[row] @ likelihood.jacobian
                slope = (self._mean_residual(mock, theta, kicks) - at_truth) / difference
                rows[:, row] += data.gram(slope, columns) / 2
        return rows

    def noise(self, number: int, chain: int, steps: int) -> list[np.ndarray]:
        """The random numbers of a mock's chain 0 or 1. A longer chain ends with the same ones."""
        streams = range(2 + chain + 2 * steps, 1, -2)
        return [self.likelihood.linear.white_noise(self.seed, number, stream=n) for n in streams]

    def _mean_derivatives(self, mock: Mock, noise: list[np.ndarray]) -> np.ndarray:
        """∂d/∂θ, as it is and less its flows, over several fields that could have made the data."""
        likelihood, sampler = self.likelihood, self.sampler
        posterior, truths = FieldPosterior(likelihood, mock.data), [mock]
        chosen = np.linspace(0, sampler.steps, TRUTHS).round()
        chain = langevin(posterior.gradient, mock.linear, noise, step=sampler.step, mass=self._mass)
        for n, state in enumerate(chain, start=1):
            if n in chosen:
                truths.append(Mock(state.position, -posterior.residual, mock.data))
        plain = np.mean([likelihood.derivatives(each) for each in truths], axis=0)
        flows = np.mean([self._flows(each) for each in truths], axis=0)
        return np.array([plain, plain + sampler.flows @ flows])

    def _mean_residual(self, mock: Mock, theta: np.ndarray, noise: list[np.ndarray]) -> np.ndarray:
        """g from each half of a chain that starts at the mock's true field."""
        sampler, posterior = self.sampler, FieldPosterior(self.likelihood, mock.data, theta)
        chain = langevin(posterior.gradient, mock.linear, noise, step=sampler.step, mass=self._mass)
        halves = np.zeros((2, len(mock.data)), complex)
        for n, state in enumerate(islice(chain, sampler.burn_in, None)):
            # The gradient has zero mean, and this much of it makes a linear model's g exact.
            control = self._wiener * self.likelihood.model.restrict(state.gradient)
            halves[2 * n // sampler.steps] += posterior.residual + control
        return halves / (sampler.steps / 2)
