"""Changes of a mock that leave the distribution of mocks as it is.

Let z be the whitened linear field and noise. A flow v(z) with z·v = ∇·v preserves their Gaussian
density, so the change of the data along it has no response in the mean, whatever the model. Most
of ∂d/∂θ is such a change: a displacement, above all, only turns one likely field into another.
Subtracting it leaves R as it is, and removes most of its scatter and of the chains' transient.
"""

import numpy as np

from fieldshift.forward.terms import Terms
from fieldshift.likelihood.posterior import Likelihood, Mock
from fieldshift.operators import SECOND_ORDER, build_operators

__all__ = ["Flows"]

# The rms change of a whitened mode in the differences that give J·v.
DIFFERENCE = 0.02


class Flows:
    """One flow for each second-order operator, and two that trade signal for noise.

    Args:
        likelihood: The model and the noise.
        power: That of the data over that of the noise, roughly, at each mode of the data.
    """

    def __init__(self, likelihood: Likelihood, power: np.ndarray) -> None:
        self._likelihood = likelihood
        self._terms = Terms(likelihood.linear, build_operators(SECOND_ORDER), {})
        amplitude = likelihood.amplitude
        self._whitening = np.divide(1, amplitude, np.zeros_like(amplitude), where=amplitude > 0)
        angle = np.sqrt(power - 1) / power
        self._angles = angle, angle / power

    def __call__(self, mock: Mock) -> np.ndarray:
        """The change of the data along each flow, one a row."""
        model, amplitude = self._likelihood.model, self._likelihood.amplitude
        delta = amplitude * mock.linear
        # For quadratic q(u), v = 3q − ∇(u·q) has u·v = 0, and no divergence, as δ has no mean.
        values = self._whitening * self._terms.values(delta)
        vjps = amplitude * self._terms.each_vjp(delta, self._whitening * mock.linear)
        quadratic = [self._jvp(mock, flow) for flow in 2 * values - vjps]
        rotations = [
            self._jvp(mock, model.extend(angle * mock.noise)) - angle * model.restrict(mock.linear)
            for angle in self._angles
        ]
        return np.array(quadratic + rotations)

    def _jvp(self, mock: Mock, flow: np.ndarray) -> np.ndarray:
        likelihood, lattice = self._likelihood, self._likelihood.linear
        size = DIFFERENCE * float(lattice.mode_count / lattice.gram(flow, flow)) ** 0.5
        ahead, behind = (
            likelihood.signal(mock.linear + step * flow, likelihood.theta)[0]
            for step in (size, -size)
        )
        return (ahead - behind) / (2 * size)
