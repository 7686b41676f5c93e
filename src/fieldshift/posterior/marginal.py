"""The zero-noise posterior, marginalized over the linear field (Schmidt 2025, Eq. 2.19)."""

from collections.abc import Sequence
from copy import copy
from itertools import count
from math import pi
from typing import Literal

import numpy as np

from fieldshift.errors import InputError
from fieldshift.forward.terms import Terms
from fieldshift.posterior.dense import real_basis
from fieldshift.posterior.forward import (
    MOST_ITERATIONS,
    BiasedModel,
    Coefficients,
    ForwardModel,
    NotSingleValued,
)
from fieldshift.quadrature import Spectrum

__all__ = ["Posterior"]

FIRST_PROBE_STREAM = 2
"""Stream 0 is the linear field, and stream 1 is the probe of A."""


class Posterior:
    """ln 𝒫 = −½ Σ (|δ̂|²/P + ln 2πP) − ln det J of one noise-free galaxy field, with flat priors.

    δ̂ is the inverse of the forward model, and J = ∂δ_g/∂δ there. ``power`` in the methods replaces
    the prior, as in section 3.5, and leaves the model as it is.

    Args:
        model: The operators, the lattice and the prior.
        galaxies: The modes of δ_g.
        probes: How many fields of random phases estimate the traces. ``"dense"`` makes the traces
            exact, on small boxes.
        seed: Decides the probes, so that the result is smooth in the coefficients.
        realization: Does so too.
        tolerance: The relative error of the iterations; by default the least that they can reach.
    """

    def __init__(
        self,
        model: ForwardModel,
        galaxies: np.ndarray,
        *,
        probes: int | Literal["dense"] = 4,
        seed: int = 1,
        realization: int = 0,
        tolerance: float = 0,
    ) -> None:
        self.model, self.lattice, self.tolerance = model, model.lattice, tolerance
        self.galaxies = np.asarray(galaxies, self.lattice.dtype)
        if self.galaxies.shape != model.amplitude.shape:
            raise InputError(f"the field must be this rank's {len(model.amplitude)} modes")
        self.is_dense = probes == "dense"
        self.probe_count = self.lattice.mode_count if probes == "dense" else probes
        if self.probe_count < 1:
            raise InputError(f"the posterior needs at least one probe, not {probes}")
        self._basis = real_basis(self.lattice) if self.is_dense else None
        self._draw = seed, realization
        # Each solve starts from its last solution: a fit asks for many points close together.
        self._last: dict[object, np.ndarray] = {}

    def linear_field(self, coefficients: Coefficients) -> np.ndarray:
        """δ̂."""
        return self._invert(coefficients)[1]

    def log_probability(self, coefficients: Coefficients, power: Spectrum | None = None) -> float:
        linear, precision = self.linear_field(coefficients), self._precision(power)
        logs = np.log(2 * pi / np.where(precision > 0, precision, 1), dtype=float)
        prior = self.lattice.gram(linear, precision * linear) + self.lattice.sum_over_modes(logs)
        return float(-prior / 2 - self.log_determinant(coefficients)[0])

    def log_determinant(
        self, coefficients: Coefficients, *, terms: int | None = None
    ) -> tuple[float, float]:
        """ln det J = Σ ln D − Σ (−1)^ℓ tr M^ℓ / ℓ (Eq. 2.21), and the probes' standard error.

        The series runs until it has converged, or for the given number of ``terms``. Without
        ``terms``, a dense posterior takes the determinant of the whole matrix.
        """
        biased, linear = self._invert(coefficients)
        response = np.where(biased.response == 0, 1, np.abs(biased.response))
        diagonal = self.lattice.sum_over_modes(np.log(response, dtype=float))
        if not biased.active:
            return diagonal, 0
        if self._basis is not None and terms is None:
            columns = np.array([each + biased.jvp(linear, each) for each in self._basis])
            return diagonal + np.linalg.slogdet(self.lattice.gram(self._basis, columns))[1], 0
        sums = [self._series(biased, linear, probe, terms) for probe in range(self.probe_count)]
        if self.is_dense or len(sums) == 1:
            return diagonal + float(np.mean(sums)), 0 if self.is_dense else np.nan
        return diagonal + float(np.mean(sums)), float(np.std(sums, ddof=1) / np.sqrt(len(sums)))

    def gradient(
        self,
        coefficients: Coefficients,
        names: Sequence[str] | None = None,
        *,
        power: Spectrum | None = None,
        probes: Sequence[int] | None = None,
    ) -> np.ndarray:
        """∂ ln 𝒫/∂b for the named operators, by default all of the model's.

        That is O·J⁻ᵀ(δ̂/P + ∇ ln det J) − tr(J_O J⁻¹), with ∇ the gradient in δ. So it takes one
        solve for each probe and one more, however many operators there are. ``probes`` picks some
        of the probes by number; with none, the Jacobian's terms are left out.
        """
        names = list(self.model.operators if names is None else names)
        self.model.require(names)
        probes = range(self.probe_count) if probes is None else probes
        biased, linear = self._invert(coefficients)
        wanted = {self.model.orders[name] for name in names}
        source, trace = self._precision(power) * linear, 0.0
        # About a linear model, quadratic operators have no trace.
        for probe in probes if biased.active or wanted != {2} else ():
            traces, log_det_gradient = self._traces(biased, linear, probe, names)
            trace, source = trace + traces / len(probes), source + log_det_gradient / len(probes)
        adjoint = biased.solve_transposed(linear, source, self._last.get("adjoint"))
        self._last["adjoint"] = adjoint
        adjoint = biased.reciprocal * adjoint
        values = self._first_order(names, adjoint, linear)
        for terms in self._holding(names):
            values |= zip(
                terms.names, self.lattice.gram(terms.values(linear), adjoint), strict=True
            )
        return np.array([values[name] for name in names]) - trace

    def spectrum_gradient(
        self, coefficients: Coefficients, slopes: np.ndarray, *, power: Spectrum | None = None
    ) -> np.ndarray:
        """∂ ln 𝒫/∂λ (Eq. 3.29), for each row ∂ ln P/∂λ of ``slopes``, given at every mode."""
        linear = self.linear_field(coefficients)
        excess = np.abs(linear) ** 2 * self._precision(power) - 1
        return np.array([self.lattice.sum_over_modes(excess * slope) / 2 for slope in slopes])

    def data_term(self, coefficients: Coefficients, names: Sequence[str]) -> np.ndarray:
        """Σ O* O′ / (D² P) at δ̂: the scale of the curvature, though not in its weak directions."""
        biased, linear = self._invert(coefficients)
        rows = {name: each * linear for name, each in self.model.filters.items()}
        for terms in self._holding(names):
            rows |= zip(terms.names, terms.values(linear), strict=True)
        whitened = np.array([rows[name] for name in names]).reshape(len(names), len(linear))
        whitened *= biased.reciprocal * self.model.whitening
        return self.lattice.gram(whitened, whitened)

    def with_field(self, galaxies: np.ndarray, *, guess: np.ndarray | None = None) -> "Posterior":
        """The posterior of a similar field, with the same probes. ``guess`` is one of its δ̂."""
        other = copy(self)
        other.galaxies = galaxies
        other._last = self._last | ({} if guess is None else {"inverse": guess})
        return other

    def _invert(self, coefficients: Coefficients) -> tuple[BiasedModel, np.ndarray]:
        biased = self.model.at(coefficients, tolerance=self.tolerance)
        self._last["inverse"] = biased.inverse(self.galaxies, self._last.get("inverse"))
        return biased, self._last["inverse"]

    def _precision(self, power: Spectrum | None) -> np.ndarray:
        if power is None:
            return self.model.whitening**2
        return self.lattice.radial(lambda k: self.lattice.volume / power(k))

    def _probe(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        """Left and right fields with ⟨left·B·right⟩ = tr B: white in δ/√P, for the least noise."""
        if self._basis is not None:
            probe = self._basis[number] * self.probe_count**0.5
        else:
            stream = FIRST_PROBE_STREAM + number
            probe = self.lattice.white_noise(*self._draw, stream=stream, phases_only=True)
        return probe * self.model.whitening, probe * self.model.amplitude

    def _traces(
        self, biased: BiasedModel, linear: np.ndarray, probe: int, names: Sequence[str]
    ) -> tuple[np.ndarray, np.ndarray]:
        """One probe's estimates of each tr(J_O J⁻¹), and of ∇ ln det J."""
        left, source = self._probe(probe)
        left *= biased.reciprocal
        solved = self._last[probe] = biased.solve(linear, source, self._last.get(probe))

        traces, gradient = self._first_order(names, left, solved), np.zeros_like(linear)
        for terms in self._holding(names):
            right = solved - self._known(biased, terms) * source
            rest = self.lattice.gram(terms.jvp(linear, right), left)
            traces |= zip(terms.names, rest + terms.trace(linear) / biased.b1, strict=True)
        for terms, weights in biased.active:
            gradient += terms.hessian_product(
                weights, linear, left, solved - self._known(biased, terms) * source
            )
            gradient += (2 / biased.b1 * weights @ terms.trace_kernels) * linear
        return np.array([traces[name] for name in names]), gradient

    @staticmethod
    def _known(biased: BiasedModel, terms: Terms) -> np.ndarray | float:
        """The multiple of the probe whose trace is known. It would be most of the noise."""
        return 1.0 if terms.order == 2 else biased.response / biased.b1

    def _holding(self, names: Sequence[str]) -> list[Terms]:
        return [terms for terms in self.model.terms.values() if set(terms.names) & set(names)]

    def _first_order(
        self, names: Sequence[str], left: np.ndarray, right: np.ndarray
    ) -> dict[str, np.ndarray]:
        filters = {name: each for name, each in self.model.filters.items() if name in names}
        return {name: self.lattice.gram(each * right, left) for name, each in filters.items()}

    def _series(
        self, biased: BiasedModel, linear: np.ndarray, probe: int, terms: int | None
    ) -> float:
        left, right = self._probe(probe)
        summed = 0.0
        for operators, weights in biased.active:
            leading = weights @ operators.jvp(linear, self._known(biased, operators) * right)
            summed -= float(self.lattice.gram(left * biased.reciprocal, leading))
            summed += weights @ operators.trace(linear) / biased.b1
        for power in count(1):
            right = -biased.jvp(linear, right)
            summed -= float(self.lattice.gram(left, right)) / power
            whitened = right * self.model.whitening
            size = (self.lattice.gram(whitened, whitened) / self.lattice.mode_count) ** 0.5
            if power == terms or (terms is None and size < biased.tolerance):
                break
            if terms is None and (power == MOST_ITERATIONS or not size < 10):
                raise NotSingleValued("the series for ln det J diverges", self.model.epsilon)
        return summed
