"""The forward model δ_g = Σ b_O O[δ], and its inverse (Schmidt 2025, section 2.2)."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np

from fieldshift.errors import InputError
from fieldshift.forward.terms import Terms
from fieldshift.inference import PowerSpectrum
from fieldshift.inference.limits import least_precision, require_mockable
from fieldshift.inference.subtraction import Subtract, counterterms, subtracted
from fieldshift.lattice import Lattice
from fieldshift.operators import Expression, delta

__all__ = ["BiasedModel", "Coefficients", "ForwardModel", "NotSingleValued"]

Coefficients = Mapping[str, float]
"""b_O by operator. ``delta`` is b1, and is 1 unless it is given; the others are 0."""

MOST_ITERATIONS = 150
PATIENCE = 12
"""Iterations without a smaller change, after which the iteration counts as diverging."""


class NotSingleValued(InputError):
    """The nonlinear terms are too large for the forward model to have one inverse."""

    def __init__(self, problem: str, epsilon: float) -> None:
        super().__init__(
            f"{problem} at ε = ⟨δ²⟩ = {epsilon:.3g}. The zero-noise posterior is single-valued "
            "only while the nonlinear terms are small: lower `cutoff` or `growth`, or the "
            "coefficients relative to b1"
        )


class ForwardModel:
    """Operators through third order on a lattice, for any coefficients.

    Args:
        lattice: The box, the cutoff and the ranks.
        operators: By name. ``delta`` is always one of them.
        power: The prior of the linear field.
        subtract: The cubic operators whose Gaussian contractions are removed, at ``power``.
    """

    def __init__(
        self,
        lattice: Lattice,
        operators: Mapping[str, Expression],
        power: PowerSpectrum,
        *,
        subtract: Subtract = "none",
    ) -> None:
        power.require(box=lattice.box, cutoff=lattice.cutoff)
        self.lattice, self.power = lattice, power
        self.operators = {"delta": delta, **operators}
        self.orders = {name: each.order for name, each in self.operators.items()}
        require_mockable(self.operators)
        self.subtracted = subtracted(self.operators, subtract)
        self.require_precision({})

        self.amplitude = lattice.radial(lambda k: np.sqrt(power(k) / lattice.volume))
        """√⟨|δ_k|²⟩ at each mode."""
        self.whitening = lattice.radial(lambda k: np.sqrt(lattice.volume / power(k)))
        self.epsilon = lattice.sum_over_modes(self.amplitude**2)
        self.tolerance = float(np.finfo(lattice.dtype).eps) ** 0.85
        """The tightest that an iteration can reach in the lattice's precision."""
        self.filters = {name: self._filter(name) for name in self.of_order(1)}
        """What each first-order operator multiplies δ_k by."""
        self.terms: dict[int, Terms] = {}
        for order in sorted(set(self.orders.values()) - {1}):
            group, chosen = self.group(order)
            self.terms[order] = Terms(lattice, group, counterterms(lattice, group, power, chosen))

    def of_order(self, order: int) -> list[str]:
        return [name for name, its_order in self.orders.items() if its_order == order]

    def group(self, order: int) -> tuple[dict[str, Expression], list[str]]:
        """The operators of one order, and the names of those among them that are subtracted."""
        group = {name: self.operators[name] for name in self.of_order(order)}
        return group, [name for name in self.subtracted if name in group]

    def below(self, order: int, coefficients: Coefficients) -> dict[str, float]:
        """The coefficients of lower orders alone. b1 always stays."""
        self.require(coefficients)
        return {n: b for n, b in coefficients.items() if self.orders[n] < order or n == "delta"}

    def require(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self.operators:
                raise InputError(f"'{name}' is not in the model of {', '.join(self.operators)}")

    def require_precision(self, coefficients: Coefficients) -> None:
        """Raise if the lattice's rounding would lose part of a mock with these coefficients."""
        needed = least_precision(
            self.operators,
            self.power,
            self.lattice.cutoff,
            coefficients=coefficients,
            resolution=1e-6,
        )
        if needed == "double" and self.lattice.dtype == np.complex64:
            raise InputError(
                "these fields, or their nonlinear terms, are too small or too large for single "
                'precision; give the lattice precision="double"'
            )

    def linear_field(self, seed: int, realization: int = 0) -> np.ndarray:
        """A draw of δ: the same one as in an ``operators`` study with this seed."""
        return self.amplitude * self.lattice.white_noise(seed, realization)

    def __call__(self, linear: np.ndarray, coefficients: Coefficients) -> np.ndarray:
        """The galaxy field's modes below the cutoff, from those of δ and b_O by operator."""
        return self.at(coefficients).pair(linear)[0]

    def inverse(
        self, galaxies: np.ndarray, coefficients: Coefficients, *, order: int | None = None
    ) -> np.ndarray:
        """The modes of the linear field that gives ``galaxies``.

        Args:
            galaxies: The modes of δ_g.
            coefficients: b_O by operator.
            order: 1, 2 or 3 for the series through that order; by default it is converged.
        """
        bound = self.at(coefficients)
        return bound.inverse(galaxies) if order is None else bound.series_inverse(galaxies, order)

    def at(self, coefficients: Coefficients, *, tolerance: float = 0) -> "BiasedModel":
        return BiasedModel(self, coefficients, tolerance)

    def _filter(self, name: str) -> np.ndarray:
        ones = (self.lattice.multiplicity > 0).astype(self.lattice.dtype)
        if name == "delta":
            return ones.real.copy()
        return self.lattice.compile([self.operators[name]])(delta=ones)[0].real.copy()


class BiasedModel:
    """The model at given coefficients: δ_g = D(k) (δ + N[δ]), with Jacobian D (1 + M).

    Every solve is the plain iteration. It converges exactly where the series in M does, which
    keeps it on the branch that is connected to the linear model. ``tolerance`` is relative, and
    never tighter than the lattice's precision allows.
    """

    def __init__(self, model: ForwardModel, coefficients: Coefficients, tolerance: float) -> None:
        model.require(coefficients)
        self.model, lattice = model, model.lattice
        coefficients = {"delta": 1.0, **coefficients}
        if not np.isfinite(list(coefficients.values())).all():
            raise InputError(f"coefficients must be finite numbers, not {coefficients}")
        self.response = np.sum(
            [float(coefficients.get(name, 0)) * each for name, each in model.filters.items()], 0
        )
        """D(k) = b1 − b_∇²δ k² + …"""
        self.b1 = float(coefficients["delta"])
        if lattice.sum_over_modes(self.response * self.b1 <= 0):
            raise NotSingleValued("b1 − b_∇²δ k² vanishes below the cutoff", model.epsilon)
        self.reciprocal = 1 / np.where(self.response == 0, np.inf, self.response)
        weighted = [(terms, terms.weights(coefficients)) for terms in model.terms.values()]
        self.active = [(terms, weights) for terms, weights in weighted if weights.any()]
        self.tolerance = max(tolerance, model.tolerance)

    def pair(self, linear: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The galaxy fields of δ and of −δ, for the price of one."""
        odd, even = self.response * linear, np.zeros_like(linear)
        for terms, weights in self.active:
            part = odd if terms.order % 2 else even
            part += weights @ terms.values(linear)
        return even + odd, even - odd

    def nonlinear(self, linear: np.ndarray) -> np.ndarray:
        """N[δ]."""
        return self.reciprocal * sum(b @ terms.values(linear) for terms, b in self.active)

    def jvp(self, linear: np.ndarray, right: np.ndarray) -> np.ndarray:
        """M·right, with M = ∂N/∂δ."""
        return self.reciprocal * sum(b @ terms.jvp(linear, right) for terms, b in self.active)

    def series_inverse(self, galaxies: np.ndarray, order: int) -> np.ndarray:
        """δ̂⁽¹⁾ + … + δ̂⁽ᵒʳᵈᵉʳ⁾ of Eqs. 2.10–2.14, each cut to Λ, with D(k) kept whole."""
        if order not in (1, 2, 3):
            raise InputError(f"the order-by-order inverse has orders 1, 2 and 3, not {order}")
        first = self.reciprocal * galaxies
        higher = np.zeros_like(first)
        for terms, weights in self.active:
            if terms.order <= order:
                part = -self.reciprocal * (weights @ terms.values(first))
                higher += part
                if terms.order < order:
                    higher -= self.reciprocal * (weights @ terms.jvp(first, part))
        return first + higher

    def inverse(self, galaxies: np.ndarray, guess: np.ndarray | None = None) -> np.ndarray:
        """δ̂, converged."""
        return self._iterate(self.nonlinear, self.reciprocal * galaxies, guess)

    def solve(
        self, linear: np.ndarray, source: np.ndarray, guess: np.ndarray | None = None
    ) -> np.ndarray:
        """(1 + M)⁻¹·source."""
        return self._iterate(lambda right: self.jvp(linear, right), source, guess)

    def solve_transposed(
        self, linear: np.ndarray, source: np.ndarray, guess: np.ndarray | None = None
    ) -> np.ndarray:
        """(1 + Mᵀ)⁻¹·source."""

        def transposed(left: np.ndarray) -> np.ndarray:
            left = self.reciprocal * left
            return np.sum([terms.vjp(b, linear, left) for terms, b in self.active], axis=0)

        return self._iterate(transposed, source, guess, units=self.model.amplitude)

    def mock(self, linear: np.ndarray) -> np.ndarray:
        """The galaxy field of δ, if δ is what the inverse finds: it may have other preimages."""
        galaxies, whitening = self.pair(linear)[0], self.model.whitening
        miss = self._norm(whitening * (self.inverse(galaxies) - linear))
        if miss > 100 * self.tolerance * self._norm(whitening * linear):
            raise NotSingleValued("two linear fields give the same mock", self.model.epsilon)
        return galaxies

    def _iterate(
        self,
        function: Callable[[np.ndarray], np.ndarray],
        source: np.ndarray,
        guess: np.ndarray | None,
        units: np.ndarray | None = None,
    ) -> np.ndarray:
        """The solution of x + function(x) = source."""
        if not self.active:
            return source
        units = self.model.whitening if units is None else units
        scale = self._norm(units * source)
        solution, changes = source if guess is None else guess, []
        for iteration in range(MOST_ITERATIONS):
            previous, solution = solution, source - function(solution)
            changes.append(self._norm(units * (solution - previous)))
            if changes[-1] <= self.tolerance * scale:
                return solution
            if not changes[-1] < 10 * scale or iteration - np.argmin(changes) >= PATIENCE:
                break
        raise NotSingleValued("the inverse of the forward model diverges", self.model.epsilon)

    def _norm(self, modes: np.ndarray) -> float:
        return float(self.model.lattice.sum_over_ranks(float(np.vdot(modes, modes).real))) ** 0.5
