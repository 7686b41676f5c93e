"""What a fit varies: coefficients, the physical parameters, or the spectrum's parameters."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import isclose

import numpy as np

from fieldshift.errors import InputError
from fieldshift.forward.eulerian import TIED
from fieldshift.lattice import Lattice
from fieldshift.posterior.forward import Coefficients
from fieldshift.posterior.marginal import Posterior
from fieldshift.quadrature import Spectrum

__all__ = [
    "Parameters",
    "free_coefficients",
    "physical_coefficients",
    "physical_parameters",
    "spectrum_fisher",
]

Values = Mapping[str, float]

BIASES = {"delta": "b1", "delta2": "b2", "g2": "bG2"}


@dataclass(frozen=True, eq=False)
class Parameters:
    """Variables with their starting values, and the coefficients that follow from them.

    ``reported`` turns the variables into the parameters to quote. The two differ where those
    would put the maximum in a curved valley.
    """

    start: Values
    coefficients: Callable[[Values], Coefficients]
    reported: Callable[[Values], Values] = dict
    spectrum: Callable[..., np.ndarray] | None = None
    spectrum_names: tuple[str, ...] = ()

    def with_spectrum(self, spectrum: Callable[..., np.ndarray], **start: float) -> Parameters:
        """Also vary the λ of the prior ``spectrum(k, **λ)``, in (Mpc/h)³ (section 3.5)."""
        if twice := [name for name in start if name in self.start]:
            raise InputError(f"'{twice[0]}' is a parameter already")

        def own(values: Values) -> Values:
            return {name: values[name] for name in self.start}

        return replace(
            self,
            start={**self.start, **start},
            coefficients=lambda values: self.coefficients(own(values)),
            reported=lambda values: {**self.reported(own(values)), **{n: values[n] for n in start}},
            spectrum=spectrum,
            spectrum_names=tuple(start),
        )

    @property
    def origin(self) -> np.ndarray:
        return np.array(list(self.start.values()), float)

    def named(self, point: np.ndarray) -> dict[str, float]:
        return dict(zip(self.start, point.tolist(), strict=True))

    def score(
        self, posterior: Posterior, point: np.ndarray, *, probes: Sequence[int] | None = None
    ) -> np.ndarray:
        """The gradient of ln 𝒫 in the variables."""
        coefficients, power = self.coefficients(self.named(point)), self._power(point)
        names, slopes = self._varied(point)
        score = np.zeros(len(point))
        if names:
            score += slopes @ posterior.gradient(coefficients, names, power=power, probes=probes)
        if self.spectrum_names:
            log_slopes = self._log_slopes(posterior.lattice, point)
            by_spectrum = posterior.spectrum_gradient(coefficients, log_slopes, power=power)
            score[-len(by_spectrum) :] += by_spectrum
        return score

    def scale(self, posterior: Posterior, point: np.ndarray) -> np.ndarray:
        """A positive matrix of about the curvature's size, too large rather than too small.

        A is at most m + 1 times its data term. A first step that overshot could land near a fold of
        the model, towards which the posterior rises without bound.
        """
        names, slopes = self._varied(point)
        slopes = slopes * np.sqrt([posterior.model.orders[name] + 1 for name in names])
        matrix = (
            slopes @ posterior.data_term(self.coefficients(self.named(point)), names) @ slopes.T
        )
        if count := len(self.spectrum_names):
            log_slopes = self._log_slopes(posterior.lattice, point)
            matrix[-count:, -count:] += posterior.lattice.gram(log_slopes, log_slopes) / 2
        return matrix

    def report(self, point: np.ndarray) -> tuple[dict[str, float], np.ndarray]:
        """The reported parameters, and their derivatives (parameters, variables)."""
        slopes = _slopes(lambda at: list(self.reported(self.named(at)).values()), point)
        return dict(self.reported(self.named(point))), slopes.T

    def _varied(self, point: np.ndarray) -> tuple[list[str], np.ndarray]:
        """The operators whose coefficients change, and the derivatives (variables, operators)."""
        slopes = _slopes(lambda at: list(self.coefficients(self.named(at)).values()), point)
        varies = slopes.any(axis=0)
        names = np.array(list(self.coefficients(self.named(point))), str)
        return names[varies].tolist(), slopes[:, varies]

    def _power(self, point: np.ndarray) -> Spectrum | None:
        spectrum, values = self.spectrum, self.named(point)
        if spectrum is None:
            return None
        return lambda k: spectrum(k, **{name: values[name] for name in self.spectrum_names})

    def _log_slopes(self, lattice: Lattice, point: np.ndarray) -> np.ndarray:
        assert self.spectrum is not None
        values = self.named(point)
        return _log_slopes(lattice, self.spectrum, {n: values[n] for n in self.spectrum_names})


def free_coefficients(names: Sequence[str], start: Coefficients) -> Parameters:
    """Vary the coefficients of the operators ``names`` from ``start``, where the others stay."""
    start = {"delta": 1.0, **start}
    return Parameters({n: start.get(n, 0) for n in names}, lambda values: {**start, **values})


def physical_parameters(orders: Mapping[str, int], start: Coefficients) -> Parameters:
    """α = σ8/σ8_fiducial, and a bias for each operator in ``orders`` that is not ``TIED``.

    The variables are α and b̂ = α^m b (Eq. 3.13), which are the coefficients themselves. Gravity's
    operators follow from Eq. 3.22.

    Args:
        orders: The order of each operator of the analysis, by name.
        start: The coefficients to start from, which must obey Eq. 3.22.
    """
    if "f2" not in orders:
        raise InputError("α needs `f2` in the model: the displacement is what measures it")
    orders, start = {"delta": 1, **orders}, {"delta": 1.0, **start}
    alpha = start.get("f2", 0) / start["delta"]
    if not alpha > 0:
        raise InputError("α is the coefficient of `f2` over b1, and must be positive")
    free = [name for name in orders if name not in TIED]
    tied = {name: rule for name, rule in TIED.items() if name in orders}

    def coefficients(values: Values) -> Coefficients:
        by_gravity = {
            name: values["alpha"] ** power * values.get(parent, 0)
            for name, (parent, power) in tied.items()
        }
        return {name: values[name] for name in free} | by_gravity

    def reported(values: Values) -> Values:
        alpha = values["alpha"]
        biases = {BIASES.get(n, f"b_{n}"): values[n] / alpha ** orders[n] for n in free}
        return {"alpha": alpha, **biases}

    variables = {"alpha": alpha} | {name: start.get(name, 0) for name in free}
    for name, value in coefficients(variables).items():
        if not isclose(value, start.get(name, 0), rel_tol=1e-4, abs_tol=1e-9):
            raise InputError(
                f"gravity ties `{name}` to `{TIED[name][0]}` (Eq. 3.22), so with α = {alpha:g} "
                f"its coefficient must be {value:.6g}, not {start.get(name, 0):g}"
            )
    return Parameters(variables, coefficients, reported)


def physical_coefficients(
    *, alpha: float = 1, b1: float = 1, b2: float = 0, bG2: float = 0, order: int = 2
) -> dict[str, float]:
    """The coefficients that make b1 δ + b2 δ² + bG2 G2 of the evolved density.

    ``alpha`` multiplies the linear field, and ``order`` is 2 or 3.
    """
    scaled = {"delta": alpha * b1, "delta2": alpha**2 * b2, "g2": alpha**2 * bG2}
    by_gravity = {n: alpha**power * scaled[parent] for n, (parent, power) in TIED.items()}
    if order not in (2, 3):
        raise InputError(f"the physical model has order 2 or 3, not {order}")
    return scaled | (by_gravity if order == 3 else {"f2": by_gravity["f2"]})


def spectrum_fisher(
    lattice: Lattice, spectrum: Callable[..., np.ndarray], **values: float
) -> np.ndarray:
    """The information ½ Σ ∂lnP/∂λ ∂lnP/∂λ′ on a spectrum's parameters, at fixed bias (section 3.5).

    Args:
        lattice: Whose modes are summed.
        spectrum: Gives P in (Mpc/h)³ as ``spectrum(k, **values)``.
        values: The fiducial λ, in the order of the result's rows.
    """
    slopes = _log_slopes(lattice, spectrum, values)
    return lattice.gram(slopes, slopes) / 2


def _log_slopes(
    lattice: Lattice, spectrum: Callable[..., np.ndarray], values: Values
) -> np.ndarray:
    def at(k: np.ndarray) -> np.ndarray:
        def logs(point: np.ndarray) -> np.ndarray:
            return np.log(spectrum(k, **dict(zip(values, point.tolist(), strict=True))))

        # A Boltzmann code is too noisy for smaller steps, and A_s too small for absolute ones.
        point = np.array(list(values.values()), float)
        return _slopes(logs, point, steps=1e-3 * np.where(point == 0, 1, np.abs(point)))

    return lattice.radial(at)


def _slopes(
    function: Callable[[np.ndarray], Sequence[float] | np.ndarray],
    point: np.ndarray,
    steps: np.ndarray | None = None,
) -> np.ndarray:
    steps = 1e-5 * np.maximum(np.abs(point), 1) if steps is None else steps
    differences = [np.subtract(function(point + h), function(point - h)) for h in np.diag(steps)]
    return np.array(differences) / (2 * steps[:, None])
