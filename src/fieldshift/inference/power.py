"""The linear power spectrum."""

from __future__ import annotations

from dataclasses import dataclass
from importlib.resources import files
from math import pi

import numpy as np

from fieldshift.errors import InputError
from fieldshift.quadrature import radial_rule

__all__ = ["PowerSpectrum"]

FINE_STEP = 0.025
"""In ln k. Rows that are closer than this, as CAMB's are, can be joined by power laws."""


@dataclass(frozen=True, eq=False)
class PowerSpectrum:
    """P in (Mpc/h)³ at rising k in h/Mpc: a power law between the points, and below the first."""

    k: np.ndarray
    power: np.ndarray

    def __post_init__(self) -> None:
        for name in ("k", "power"):
            object.__setattr__(self, name, np.array(getattr(self, name), dtype=float))
        if self.k.ndim != 1 or self.k.shape != self.power.shape or len(self.k) < 2:
            raise InputError("a power spectrum needs two or more pairs of k and P")
        if not (self.k[0] > 0 and (np.diff(self.k) > 0).all()):
            raise InputError("the wavenumbers of a power spectrum must be positive and rising")
        if (bad := ~(np.isfinite(self.power) & (self.power > 0))).any():
            raise InputError(
                f"the power spectrum must be positive, but is {self.power[bad][0]:g} "
                f"at k = {self.k[bad][0]:g} h/Mpc"
            )

    @staticmethod
    def default() -> PowerSpectrum:
        """Flat ΛCDM at z = 0, with h = 0.7, Ωm = 0.3 and σ8 = 0.849."""
        with (files("fieldshift.inference") / "linear_power.txt").open() as table:
            return PowerSpectrum(*np.loadtxt(table, unpack=True))

    def __call__(self, k: np.ndarray) -> np.ndarray:
        log_k, log_table, log_power = np.log(k), np.log(self.k), np.log(self.power)
        slope = (log_power[1] - log_power[0]) / (log_table[1] - log_table[0])
        below = slope * np.minimum(log_k - log_table[0], 0)
        return np.exp(np.interp(log_k, log_table, log_power) + below)

    def grown(self, growth: float) -> PowerSpectrum:
        """The spectrum of the field multiplied by ``growth``."""
        return PowerSpectrum(self.k, self.power * growth**2)

    def refined(self) -> PowerSpectrum:
        """With rows added in its wider gaps, from a cubic spline of ln P against ln k."""
        log_k = np.log(self.k)
        gaps = np.flatnonzero((steps := np.diff(log_k)) > FINE_STEP)
        if not len(gaps):
            return self
        from scipy.interpolate import CubicSpline  # slow to import

        counts = np.ceil(steps[gaps] / 0.01).astype(int)
        added = np.concatenate(
            [log_k[i] + steps[i] * np.arange(1, n) / n for i, n in zip(gaps, counts, strict=True)]
        )
        k = np.append(self.k, np.exp(added))
        log_power = np.clip(CubicSpline(log_k, np.log(self.power))(added), -300, 300)
        return PowerSpectrum(np.sort(k), np.append(self.power, np.exp(log_power))[k.argsort()])

    def continued(self) -> PowerSpectrum:
        """Extended at both ends, if it is short, in the shape of the default spectrum."""
        shape = PowerSpectrum.default()
        low, high = shape.k < 0.99 * self.k[0], shape.k > 1.01 * self.k[-1]
        first, last = self.power[[0, -1]] / shape(self.k[[0, -1]])
        return PowerSpectrum(
            np.concatenate([shape.k[low], self.k, shape.k[high]]),
            np.concatenate([first * shape.power[low], self.power, last * shape.power[high]]),
        )

    def require(self, *, box: float, cutoff: float) -> None:
        """Raise unless the table covers every mode of the box below the cutoff."""
        lowest = 2 * pi / box
        if self.k[0] > lowest * (1 + 1e-9) or self.k[-1] < cutoff * (1 - 1e-9):
            raise InputError(
                f"the power spectrum covers k = {self.k[0]:.4g} to {self.k[-1]:.4g} h/Mpc, but the "
                f"modes of this box and cutoff run from {lowest:.4g} to {cutoff:.4g}"
            )

    def variance(self, cutoff: float) -> float:
        """ε = ⟨δ²⟩ of the modes below the cutoff, in infinite volume."""
        k, weights = radial_rule(0, cutoff)
        return float(weights @ self(k))

    @property
    def sigma8(self) -> float:
        """The rms in spheres of 8 Mpc/h, with a short table ``continued``."""
        k, weights = radial_rule(0, 3)
        x = 8 * k
        window = 3 * (np.sin(x) - x * np.cos(x)) / x**3
        return float(np.sqrt(weights @ (self.continued()(k) * window**2)))
