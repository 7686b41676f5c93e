"""Galaxy data with noise, and the posterior of the linear field (Schmidt 2025, Eq. 2.1).

Fields here are whitened. The linear field is δ/√(P/L³), so that its prior is a unit Gaussian,
and the data are d/√(N/L³), with N the true noise's power.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fieldshift.errors import InputError
from fieldshift.forward.model import VJP, Model, Operators
from fieldshift.inference import PowerSpectrum
from fieldshift.lattice import Program
from fieldshift.likelihood.noise import noise_shape
from fieldshift.operators import input_fields

__all__ = ["DivergedError", "FieldPosterior", "Likelihood", "Mock"]


class DivergedError(ArithmeticError):
    """A chain has left every likely field behind, because its step is too long."""


class Mock(NamedTuple):
    """One draw of the data, with the whitened fields that made it."""

    linear: np.ndarray
    noise: np.ndarray
    data: np.ndarray


class Likelihood:
    """The data d = F(δ; θ) + η of a periodic box, where η is Gaussian noise.

    Args:
        model: F. Its missing operators are those whose shifts are wanted.
        power: The spectrum of δ.
        noise: The true power N of η at k = 0, in (Mpc/h)³.
        truth: The true physical values of the parameters, by name. α is 1.
        kept: Stochastic operators that are fitted. Each is a filter φ(k) on ``noise``, and with
            coefficient c it makes the noise's power N (1 + 2cφ).
        missing: Stochastic operators that the data hold too. They are added to F, in place.

    Attributes:
        parameters: The model's, those of ``kept``, and then ``noise``.
        missing: The names of the model's missing operators, and then of the stochastic ones.
        growth_rate: The true f, or None in real space.
        theta: The true θ: the model's scaled parameters, each c, and N over its true value.
        jacobian: ∂θ/∂(physical parameters) there, with one row for each physical parameter.
        amplitude: The rms of each mode of δ, by which a whitened field is multiplied.
    """

    def __init__(
        self,
        model: Model,
        power: PowerSpectrum,
        *,
        noise: float,
        truth: Mapping[str, float],
        kept: Operators | None = None,
        missing: Operators | None = None,
    ) -> None:
        if not noise > 0:
            raise InputError("the noise must be above 0; `fieldshift.posterior` has the limit")
        if truth.get("alpha", 1) != 1:
            raise InputError("the true α is 1; scale the spectrum instead")
        kept, self._missing, self._count = kept or {}, missing or {}, len(model.parameters)
        self.model, self.linear, self.data = model, model.linear, model.data
        self.parameters = (*model.parameters, *kept, "noise")
        self.missing = (*model.missing, *self._missing)
        self.growth_rate = truth.get("f", 0) if model.redshift_space else None
        scaled = model.scaled({name: value for name, value in truth.items() if name not in kept})
        self.theta = np.array([*scaled, *(truth.get(name, 0) for name in kept), 1])
        self.jacobian = np.diag([1.0] * (len(self.theta) - 1) + [1 / noise])
        self.jacobian[0, : self._count] += model.powers * scaled
        self.amplitude = self.linear.radial(lambda k: np.sqrt(power(k) / self.linear.volume))
        shape, slopes = noise_shape(kept, truth, self.data.fundamental * self.data.wavevectors)
        self._noise_amplitude = np.sqrt(noise * shape / self.data.volume).astype(self.data.real)
        self._noise_slopes = slopes / shape

    def signal(self, linear: np.ndarray, theta: np.ndarray) -> tuple[np.ndarray, VJP]:
        """F and its vector-Jacobian product, between whitened fields."""
        value, vjp = self.model.value_and_vjp(self.amplitude * linear, theta[: self._count])
        scale = 1 / self._noise_amplitude
        return scale * value, lambda left: self.amplitude * vjp(scale * left)

    def noise_power(self, theta: np.ndarray) -> np.ndarray:
        """That at θ over the true one, at each mode of the data."""
        change = (theta - self.theta)[self._count : -1] @ self._noise_slopes
        return (theta[-1] * (1 + change)).astype(self.data.real)

    def mock(self, seed: int, number: int) -> Mock:
        """Data at the true θ. It takes the random streams 0 and 1 of that seed and number."""
        linear = self.linear.white_noise(seed, number)
        noise = self.data.white_noise(seed, number, stream=1)
        return Mock(linear, noise, self.signal(linear, self.theta)[0] + noise)

    def derivatives(self, mock: Mock) -> np.ndarray:
        """How a mock's data change with each physical parameter, and each missing coefficient."""
        model, unit = self.model, self._noise_amplitude
        delta, theta = self.amplitude * mock.linear, self.theta[: self._count]
        by_noise = [*(self._noise_slopes * mock.noise / 2), mock.noise / 2]
        by_theta = np.vstack([model.parameter_derivatives(delta, theta) / unit, by_noise])
        rows = [self.jacobian @ by_theta]
        if model.missing:
            rows.append(model.missing_derivatives(delta, theta) / unit)
        if self._missing:
            noise, galaxies = (model.extend(unit * f) for f in (mock.noise, mock.data - mock.noise))
            fields = {"delta": delta, "noise": noise, "galaxies": galaxies}
            used = frozenset().union(*map(input_fields, self._missing.values()))
            rows.append(model.restrict(self._stochastic(**{n: fields[n] for n in used})) / unit)
        return np.vstack(rows).astype(self.data.dtype)

    @cached_property
    def _stochastic(self) -> Program:
        return self.linear.compile(self._missing.values())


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
        self._noise_power = likelihood.noise_power(self.theta)

    def gradient(self, linear: np.ndarray) -> np.ndarray:
        """The gradient of the log posterior at a whitened linear field."""
        lattice = self.likelihood.linear
        if not lattice.gram(linear, linear) < 100 * lattice.mode_count:
            raise DivergedError("the linear field has ten times its expected amplitude")
        signal, vjp = self.likelihood.signal(linear, self.theta)
        self.residual = (signal - self.data) / self._noise_power
        return -linear - vjp(self.residual)
