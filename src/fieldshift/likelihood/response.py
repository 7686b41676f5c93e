"""The response R of the marginal likelihood's score to the data, from pairs of chains.

With g = ⟨(F − d)/N⟩ the mean over the posterior at fixed θ, R_ab = ⟨∂g/∂θ_a · ∂d/∂θ_b⟩ over mocks.
For a fitted b that is the Fisher matrix, and for a missing one the pull on the mean score.
"""

from itertools import islice

import numpy as np

from fieldshift.likelihood.flows import Flows
from fieldshift.likelihood.langevin import langevin
from fieldshift.likelihood.posterior import DivergedError, FieldPosterior, Likelihood, Mock
from fieldshift.likelihood.tuning import Sampler, on_modes

__all__ = ["Response"]

# The rms change of a mode of the data, in units of its own, between the chains of a pair.
DIFFERENCE = 2e-3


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
            second half of the averaged steps. They agree in the mean if the chains have converged,
            and are NaN if one diverged.
        """
        likelihood, sampler, data = self.likelihood, self.sampler, self.likelihood.data
        mock = likelihood.mock(self.seed, number)
        derivatives = likelihood.derivatives(mock)
        columns = derivatives + sampler.flows @ self._flows(mock)
        changes = directions @ derivatives[: len(likelihood.parameters)]
        sizes = np.diag(data.gram(changes, changes, weight=1 / self._data_power))
        differences = DIFFERENCE * np.sqrt(data.mode_count / sizes)
        noise = [
            likelihood.linear.white_noise(self.seed, number, stream=2 + n)
            for n in range(1 + sampler.burn_in + sampler.steps)
        ]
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

    def _mean_residual(self, mock: Mock, theta: np.ndarray, noise: list[np.ndarray]) -> np.ndarray:
        """g from each half of a chain that starts at the mock's true field."""
        sampler, posterior = self.sampler, FieldPosterior(self.likelihood, mock.data, theta)
        chain = langevin(posterior.gradient, mock.linear, noise, step=sampler.step, mass=self._mass)
        halves = np.zeros((2, len(mock.data)), complex)
        try:
            for n, state in enumerate(islice(chain, sampler.burn_in, None)):
                # The gradient has zero mean, and this much of it makes a linear model's g exact.
                control = self._wiener * self.likelihood.model.restrict(state.gradient)
                halves[2 * n // sampler.steps] += posterior.residual + control
        except DivergedError:
            halves[:] = np.nan
        return halves / (sampler.steps / 2)
