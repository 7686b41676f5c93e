"""The errors from the tree-level power spectrum and bispectrum, with Gaussian covariance."""

from collections.abc import Mapping

import numpy as np

from fieldshift.forward.model import Operators
from fieldshift.inference import PowerSpectrum
from fieldshift.likelihood.analysis import Analysis
from fieldshift.likelihood.noise import noise_shape, split_stochastic
from fieldshift.operators import build_operators
from fieldshift.quadrature import Kernels, radial_rule
from fieldshift.quadrature.rules import closed_polygons, lattice_points, randomized

__all__ = ["tree_level_sigma"]

TRIANGLES = 20_000
ANGLES = 8
# Derivatives are complex steps, which subtract nothing.
STEP = 1e-20


def tree_level_sigma(
    analysis: Analysis,
    kept: Operators,
    power: PowerSpectrum,
    *,
    cutoff: float,
    truth: Mapping[str, float],
    lagrangian: bool = True,
) -> np.ndarray:
    """The marginal error of each of ``analysis.reported``.

    Args:
        analysis: The volume and the priors.
        kept: The fitted operators, stochastic ones too. Those above second order get NaN.
        power: The spectrum of δ.
        cutoff: k_max, in h/Mpc.
        truth: The true value of each parameter but α, ``noise`` included. The default is 0.
        lagrangian: Whether the bias is that of the Lagrangian model, or of the Eulerian one.
    """
    values = {**dict.fromkeys([*analysis.parameters, "f"], 0.0), **truth, "alpha": 1.0}
    points = [values | {name: values[name] + STEP * 1j} for name in analysis.fitted]

    k, weights = radial_rule(0, cutoff)
    mu, mu_weights = np.polynomial.legendre.leggauss(ANGLES)
    pairs = _Legs(np.einsum("k,im->ikm", k, [(1 - mu**2) ** 0.5, 0 * mu, mu])[None], kept, power)
    slopes = np.array([np.log(pairs.spectra(point)).imag.ravel() / STEP for point in points])
    fisher = slopes * np.outer(weights, mu_weights / 2).ravel() @ slopes.T / 2

    unit = randomized(lattice_points(TRIANGLES, 5), np.random.default_rng(0))
    momenta, weights = closed_polygons(unit[:3], 2, cutoff)
    triangles = _Legs(_tilted(momenta, *unit[3:]), kept, power)
    slopes = np.array([triangles.bispectrum(point, lagrangian).imag / STEP for point in points])
    weights = weights / triangles.spectra(values).prod(axis=0) / len(weights)
    fisher += slopes * weights @ slopes.T / 6

    unseen = np.diag(fisher) == 0
    sigma = analysis.sigma(analysis.volume * fisher + np.diag(unseen))
    return np.where([each @ unseen for each in analysis.reported.values()], np.nan, sigma)


def _tilted(momenta: np.ndarray, mu: np.ndarray, turn: np.ndarray) -> np.ndarray:
    """The same triangles, seen along lines of sight that cover a half sphere evenly."""
    sin, cos_turn, sin_turn = np.sqrt(1 - mu**2), np.cos(2 * np.pi * turn), np.sin(2 * np.pi * turn)
    rotation = [
        [mu * cos_turn, mu * sin_turn, -sin],
        [-sin_turn, cos_turn, 0 * mu],
        [sin * cos_turn, sin * sin_turn, mu],
    ]
    return np.einsum("ijn,ljn->lin", rotation, momenta)


class _Legs:
    """The model's kernels Z1 and Z2 at momenta of shape (legs, 3, …), with z the line of sight."""

    def __init__(self, momenta: np.ndarray, kept: Operators, power: PowerSpectrum) -> None:
        self._momenta, self._kernels = momenta, Kernels(momenta)
        self._kept, self._noise = split_stochastic(kept)
        self._squares = (momenta**2).sum(axis=1)
        self._mu2 = momenta[:, 2] ** 2 / self._squares
        self._power = power(np.sqrt(self._squares))
        self._standard = build_operators(["f2", "g2"]).values()

    def spectra(self, point: Mapping[str, complex]) -> np.ndarray:
        _, slopes = noise_shape(self._noise, {}, np.moveaxis(self._momenta, 1, 0))
        shape = 1 + np.tensordot([point[name] for name in self._noise], slopes, 1)
        return self._first_order(point) ** 2 * self._power + point["noise"] * shape

    def bispectrum(self, point: Mapping[str, complex], lagrangian: bool) -> np.ndarray:
        legs = self._first_order(point) * self._power
        pairs = (0, 1), (0, 2), (1, 2)
        terms = [legs[i] * legs[j] * self._second_order(point, i, j, lagrangian) for i, j in pairs]
        return 2 * np.sum(terms, axis=0)

    def _bias(self, point: Mapping[str, complex], *legs: int) -> np.ndarray:
        """Σ b_O S_O, over the operators with so many legs."""
        total = np.zeros(self._power.shape[1:])
        for name, operator in self._kept.items():
            if operator.order == len(legs):
                total = total + point[name] * self._kernels([operator], legs)[0]
        return total

    def _first_order(self, point: Mapping[str, complex]) -> np.ndarray:
        bias = np.array([self._bias(point, leg) for leg in range(len(self._momenta))])
        return point["alpha"] * (point["b1"] + point["f"] * self._mu2 + bias)

    def _second_order(
        self, point: Mapping[str, complex], i: int, j: int, lagrangian: bool
    ) -> np.ndarray:
        f2, g2 = self._kernels(self._standard, (i, j))
        if not lagrangian:
            return point["alpha"] ** 2 * (point["b1"] * f2 + self._bias(point, i, j))
        p, f = self._momenta, point["f"]
        k = p[i] + p[j]
        moves = [((k * p[n]).sum(axis=0) + f * k[2] * p[n, 2]) / self._squares[n] for n in (i, j)]
        weights = [point["b1"] - 1 + self._bias(point, n) for n in (i, j)]
        products = moves[0] * moves[1] + moves[0] * weights[1] + moves[1] * weights[0]
        second_move = -3 / 14 * g2 * (1 + 2 * f * self._mu2[3 - i - j])
        return point["alpha"] ** 2 * (self._bias(point, i, j) + second_move + products / 2)
