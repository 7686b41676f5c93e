"""The estimators of A in one Gaussian field on a lattice."""

import numpy as np

from fieldshift.errors import InputError
from fieldshift.inference.limits import why_no_lattice
from fieldshift.inference.loops import loop_sums
from fieldshift.inference.power import PowerSpectrum
from fieldshift.inference.subtraction import Operators, Subtract, counterterms
from fieldshift.lattice import Lattice
from fieldshift.operators import Expression, derivative, field, transpose
from fieldshift.quadrature import is_isotropic

__all__ = ["LatticeTerms", "lattice_expressions"]

PROBE_STREAM = 1


def lattice_expressions(operators: Operators, *, jacobian: bool) -> list[Expression]:
    """Each O, and for the Jacobian term each Jᵀ·left and, if it takes a probe, each J·right."""
    values = list(operators.values())
    if not jacobian:
        return values
    vjps = [transpose(operator, field("left")) for operator in values]
    jvps = [derivative(operator, field("right")) for operator in values if _needs_probe(values)]
    return values + vjps + jvps


def _needs_probe(expressions: list[Expression]) -> bool:
    """Whether tr J is unknown, as it is but for low orders and for the loop sums of scalars."""
    return any(e.order > 3 or (e.order == 3 and not is_isotropic(e)) for e in expressions)


class LatticeTerms:
    """Both terms of A in one realization after another (Schmidt 2025, Eq. 3.25).

    In the coordinates u = δ/√P, the data term is O·O′. The whole of A is the variance of the score
    Y = u·O − tr J, where J = ∂O/∂u. Y is a Hermite polynomial of degree m + 1, so A is
    ⟨∇Y·∇Y′⟩/(m + 1). That is positive in every draw, and far less noisy than the two terms in the
    directions where they nearly cancel. The Jacobian term is what it adds to the data term.

    Above third order, the Jacobian term tr(J J′) is (Jᵀz)·(J′z) for a probe z of random phases.

    Args:
        lattice: The box, the cutoff and the ranks.
        operators: All of one order m.
        power: The spectrum of δ.
        subtract: The operators whose Gaussian contractions are removed.
        jacobian: Whether to estimate the Jacobian term.
        grid: The points on each axis; by default the fastest number that is free of aliasing.
        reciprocal: 1/D(k) at each mode, if the linear model is D δ. By default b1 = 1.
    """

    def __init__(
        self,
        lattice: Lattice,
        operators: Operators,
        power: PowerSpectrum,
        *,
        subtract: Subtract = "all",
        jacobian: bool = True,
        grid: int | None = None,
        reciprocal: np.ndarray | None = None,
    ) -> None:
        if reason := why_no_lattice(operators, subtract=subtract):
            raise InputError(reason)
        power.require(box=lattice.box, cutoff=lattice.cutoff)
        expressions = list(operators.values())
        self.lattice, self.jacobian, self.order = lattice, jacobian, expressions[0].order
        self.program = lattice.compile(lattice_expressions(operators, jacobian=jacobian), grid=grid)
        self.amplitude = lattice.radial(lambda k: np.sqrt(power(k) / lattice.volume))
        """√⟨|δ_k|²⟩ at each mode."""
        reciprocal = lattice.radial(np.ones_like) if reciprocal is None else reciprocal
        self._whitening = lattice.radial(lambda k: np.sqrt(lattice.volume / power(k)))
        self._output_whitening = self._whitening * reciprocal
        self._counterterms = counterterms(lattice, operators, power, subtract)
        self._probes = jacobian and _needs_probe(expressions)
        if jacobian and self.order == 3 and not self._probes:
            self._trace_kernels = loop_sums(lattice, expressions, reciprocal, over="k")
            responses = loop_sums(lattice, expressions, self.amplitude**2, over="p")
            responses = reciprocal * self._counterterms.subtract(responses, 1)
            self._linear_part = lattice.gram(responses, responses)

    def draw(self, seed: int, realization: int) -> np.ndarray:
        """(terms, operators, operators): the data term, then the Jacobian term if asked for."""
        # A is linear in |δ|² at first order, so unit amplitudes make it exact.
        white = self.lattice.white_noise(seed, realization, phases_only=self.order == 1)
        if not self._probes:
            return self.evaluate(self.amplitude * white)
        probe = self.lattice.white_noise(seed, realization, stream=PROBE_STREAM, phases_only=True)
        return self.evaluate(self.amplitude * white, probe)

    def evaluate(self, delta: np.ndarray, probe: np.ndarray | None = None) -> np.ndarray:
        """As ``draw``, for the modes of a given δ and, above third order, of a probe."""
        gram, fields = self.lattice.gram, {"delta": delta}
        if probe is not None:
            fields |= {"left": probe * self._output_whitening, "right": probe * self.amplitude}
        elif self.jacobian:
            fields["left"] = delta * self._whitening * self._output_whitening
        values, *derivatives = map(
            self._counterterms.subtract,
            np.split(self.program(**fields), len(fields)),
            fields.values(),
        )
        values *= self._output_whitening
        data_term = gram(values, values)
        terms = [data_term]
        if probe is not None:
            terms.append(gram(*derivatives, weight=self._output_whitening * self.amplitude))
        elif self.jacobian:
            terms.append(self._score_variance(delta, values, *derivatives) - data_term)
        return (terms + np.swapaxes(terms, 1, 2)) / 2

    def _score_variance(
        self, delta: np.ndarray, values: np.ndarray, gradients: np.ndarray
    ) -> np.ndarray:
        """∇Y = O + Jᵀu − ∇ tr J is built in ``gradients``, which comes holding the second term."""
        if self.order == 3:
            for gradient, kernel in zip(gradients, self._trace_kernels, strict=True):
                gradient -= 2 * kernel * delta
        gradients *= self.amplitude
        gradients += values
        variance = self.lattice.gram(gradients, gradients) / (self.order + 1)
        # Any linear response gives Y a part of degree 2, of which that has counted only half.
        return variance + self._linear_part if self.order == 3 else variance
