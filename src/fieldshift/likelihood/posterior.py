"""Galaxy data with noise, and the posterior of the linear field (Schmidt 2025, Eq. 2.1).

Fields here are whitened. The linear field is δ/√(P/L³), so that its prior is a unit Gaussian,
and the data are d/√(N/L³), with N the true noise.
"""

from collections.abc import Mapping
from functools import cached_property
from math import sqrt
from typing import NamedTuple

import numpy as np

from fieldshift.errors import InputError
from fieldshift.forward.model import VJP, Model
from fieldshift.inference import PowerSpectrum
from fieldshift.lattice import Program
from fieldshift.operators import field

__all__ = ["POISSON", "DivergedError", "FieldPosterior", "Likelihood", "Mock"]

POISSON = "poisson_noise"


class DivergedError(ArithmeticError):
    """A chain has left every likely field behind, because its step is too long."""


class Mock(NamedTuple):
    """One draw of the data, with the whitened fields that made it."""

    linear: np.ndarray
    noise: np.ndarray
    data: np.ndarray


class Likelihood:
    """The data d = F(δ; θ) + η of a periodic box, where η is white Gaussian noise.

    Args:
        model: F. Its missing operators are those whose shifts are wanted.
        power: The spectrum of δ.
        noise: The true power N of η, in (Mpc/h)³.
        truth: The true physical values of the model's parameters, by name. α is 1.
        poisson: Whether the first non-Gaussian term of Poisson noise, ηF/2 + η²/6, is missing too.

    Attributes:
        parameters: The model's, and then ``noise``.
        missing: The names of the missing operators.
        growth_rate: The true f, or None in real space.
        theta: The true θ: the model's scaled parameters, and then N over its true value.
        jacobian: ∂θ/∂(physical parameters) there, with one row for each physical parameter.
    """

    def __init__(
        self,
        model: Model,
        power: PowerSpectrum,
        *,
        noise: float,
        truth: Mapping[str, float],
        poisson: bool = False,
    ) -> None:
        if not noise > 0:
            raise InputError("the noise must be above 0; `fieldshift.posterior` has the limit")
        if truth.get("alpha", 1) != 1:
            raise InputError("the true α is 1; scale the spectrum instead")
        self.model, self.linear, self.data = model, model.linear, model.data
        self.parameters = (*model.parameters, "noise")
        self.missing = (*model.missing, *[POISSON] * poisson)
        self.growth_rate = truth.get("f", 0) if model.redshift_space else None
        self.theta = np.append(model.scaled(truth), 1)
        self.jacobian = np.diag([1.0] * len(model.parameters) + [1 / noise])
        self.jacobian[0, :-1] += model.powers * self.theta[:-1]
        self.amplitude = self.linear.radial(lambda k: np.sqrt(power(k) / self.linear.volume))
        self._noise_amplitude = sqrt(noise / self.data.volume)

    def signal(self, linear: np.ndarray, theta: np.ndarray) -> tuple[np.ndarray, VJP]:
        """F and its vector-Jacobian product, between whitened fields."""
        value, vjp = self.model.value_and_vjp(self.amplitude * linear, theta[:-1])
        scale = 1 / self._noise_amplitude
        return scale * value, lambda left: self.amplitude * vjp(scale * left)

    def mock(self, seed: int, number: int) -> Mock:
        """Data at the true θ. It takes the random streams 0 and 1 of that seed and number."""
        linear = self.linear.white_noise(seed, number)
        noise = self.data.white_noise(seed, number, stream=1)
        return Mock(linear, noise, self.signal(linear, self.theta)[0] + noise)

    def derivatives(self, mock: Mock) -> np.ndarray:
        """How a mock's data change with each physical parameter, and each missing coefficient."""
        delta, theta, unit = self.amplitude * mock.linear, self.theta[:-1], self._noise_amplitude
        by_theta = np.vstack(
            [self.model.parameter_derivatives(delta, theta) / unit, mock.noise / 2]
        )
        rows = [self.jacobian @ by_theta]
        if self.model.missing:
            rows.append(self.model.missing_derivatives(delta, theta) / unit)
        if POISSON in self.missing:
            rows.append(unit * self._poisson(noise=mock.noise, signal=mock.data - mock.noise))
        return np.vstack(rows).astype(self.data.dtype)

    @cached_property
    def _poisson(self) -> Program:
        return self.data.compile([field("noise") * (field("signal") / 2 + field("noise") / 6)])


class FieldPosterior:
    """The posterior of the whitened linear field, at fixed parameters.

    Args:
        likelihood: The model and the noise.
        data: The whitened data.
        theta: In the form of ``likelihood.theta``, which is the default.

    Attributes:
        residual: (F − d)/N at the field last given to ``gradient``. Its mean over the posterior
            is the gradient, in the data, of the log of the marginal likelihood.
    """

    def __init__(
        self, likelihood: Likelihood, data: np.ndarray, theta: np.ndarray | None = None
    ) -> None:
        self.likelihood, self.data = likelihood, data
        self.theta = likelihood.theta if theta is None else theta
        self.residual = np.zeros_like(data)

    def gradient(self, linear: np.ndarray) -> np.ndarray:
        """The gradient of the log posterior at a whitened linear field."""
        lattice = self.likelihood.linear
        if not lattice.gram(linear, linear) < 100 * lattice.mode_count:
            raise DivergedError("the linear field has ten times its expected amplitude")
        signal, vjp = self.likelihood.signal(linear, self.theta)
        self.residual = (signal - self.data) / float(self.theta[-1])
        return -linear - vjp(self.residual)
