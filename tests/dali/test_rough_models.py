"""Random smooth models, made rough as real codes are, against the smooth model's own answers."""

import zlib

import numpy as np
import pytest
from dali.cases import exact_derivative
from scipy.optimize import least_squares

from fieldshift.dali import Forecast, Parameter

KINDS = ("white", "jumps", "sawtooth", "glitches")


class RoughModel:
    """The smooth part works in units of the data's errors, and bends on a scale near 1."""

    def __init__(self, seed):
        generator = np.random.default_rng(seed)
        self.kind, self.size = KINDS[seed % 4], int(generator.integers(1, 6))
        rows = int(generator.integers(4 * self.size + 4, 80))
        # The rows share a part of their slopes, which correlates the parameters.
        mixing = np.eye(self.size) + generator.uniform(0, 2) * generator.normal(size=(self.size, 1))
        self.weights = mixing @ generator.normal(size=(3, self.size, rows)) / self.size
        self.signal, self.origin = 1, np.zeros(self.size)
        self.signal = self.sigma().max() / 10 ** generator.uniform(-3, -1)
        self.level = 0.03 * 10 ** generator.choice([0, *generator.uniform(-6.5, 0, 2)])
        self.period = 10 ** generator.uniform(-4, 0)
        self.across = generator.normal(size=self.size) / self.sigma()
        self.phases, self.pattern = generator.random(rows), generator.normal(size=rows)
        self.units = 10 ** generator.uniform(-9, 9, self.size)
        self.fiducial = self.units * generator.choice([0, 1, -30], self.size)
        self.errors = 10 ** generator.uniform(-6, 6) * generator.uniform(0.1, 10, rows)
        shift = self.sigma()[0] * generator.normal(size=self.size) / np.sqrt(self.size)
        along = self.smooth(shift) - self.smooth(self.origin)
        self.mismatch = generator.uniform(0.3, 2) * along / np.linalg.norm(along)
        self.mismatch += generator.normal(size=rows) / np.sqrt(rows)

    def smooth(self, x):
        a, b, c = x @ self.weights[0], x @ self.weights[1], x @ self.weights[2]
        return self.signal * (np.exp(a) + np.sin(b + 0.5) * np.log(4 + c**2))

    def sigma(self):
        slopes = exact_derivative(self.smooth, self.origin, 1, np.full(self.size, 1e-3))
        return np.sqrt(np.diag(np.linalg.inv(slopes.T @ slopes)))

    def roughness(self, x):
        generator = np.random.default_rng(zlib.crc32(x.tobytes()))
        place = x @ self.across / self.period
        if self.kind == "white":
            return generator.normal(size=len(self.phases))
        if self.kind == "jumps":
            cell = np.floor(place + self.phases[0])
            return np.random.default_rng(zlib.crc32(cell.tobytes())).uniform(-1, 1) * self.pattern
        if self.kind == "sawtooth":
            return 2 * ((place + self.phases * (self.pattern[0] > 0)) % 1) - 1
        return generator.normal(size=len(self.phases)) * (generator.random() < 0.05)

    def __call__(self, theta):
        x = (theta - self.fiducial) / self.units
        return self.errors * (self.smooth(x) + self.level * self.roughness(x))

    def misses(self):
        """Of σ, relative; and of the shift, with its quoted error, in σ."""
        parameters = {f"p{i}": Parameter(value) for i, value in enumerate(self.fiducial)}
        forecast = Forecast(self, parameters, self.errors**2)
        shift = forecast.bias(self.errors * self.mismatch).shift(compare=False)
        data, sigma = self.smooth(self.origin) + self.mismatch, self.sigma()
        fit = least_squares(lambda x: self.smooth(x) - data, self.origin, "3-point", x_scale=sigma)
        miss = np.abs(shift.value / self.units - fit.x) / sigma
        return shift.sigma / self.units / sigma - 1, miss, shift.error / self.units / sigma


@pytest.mark.parametrize(
    "seeds", [range(32), pytest.param(range(32, 600), marks=pytest.mark.long)], ids=str
)
def test_errors_and_shifts(seeds):
    for seed in seeds:
        of_sigma, miss, error = RoughModel(seed).misses()
        assert np.abs(of_sigma).max() < 0.05, seed
        assert (miss < np.maximum(0.05, 3 * error)).all(), seed
        assert error.max() < 0.5, seed
