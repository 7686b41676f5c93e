"""Y, A and the MAP relation A b = Y between them (Schmidt 2025, sections 3.1 to 3.3)."""

from collections.abc import Sequence

import numpy as np

from fieldshift.errors import InputError
from fieldshift.posterior.forward import Coefficients, ForwardModel
from fieldshift.posterior.marginal import Posterior

__all__ = ["LeadingOrder", "linear_map", "solve_map"]

MOST_STEPS = 100


class LeadingOrder:
    """Y and A for all of a model's operators of one order, with lower orders at the truth."""

    def __init__(self, model: ForwardModel, truth: Coefficients, order: int) -> None:
        self.model, self.truth, self.order = model, dict(truth), order
        self.names = model.of_order(order)
        if not self.names:
            raise InputError(f"the model has no operator of order {order}")
        self.lower = model.below(order, truth)
        self._linear = model.at(model.below(2, self.lower))
        self._loops: tuple[np.ndarray, np.ndarray] | None = None

    def y(self, galaxies: np.ndarray, *, seed: int = 1, realization: int = 0) -> np.ndarray:
        """Y of one field (Eqs. 3.16, 3.24): ∂ ln 𝒫/∂b_O, with this order's coefficients at 0."""
        posterior = Posterior(self.model, galaxies, probes=1, seed=seed, realization=realization)
        return posterior.gradient(self.lower, self.names)

    def paired_y(self, seed: int, realization: int) -> np.ndarray:
        """An estimate of ⟨Y⟩ from one draw, less its part that has no mean but most of the scatter.

        The pair δ, −δ removes what is odd in δ. The rest of that part is Y of the same pair without
        this order's operators, which at second order is zero.
        """
        linear = self.model.linear_field(seed, realization)

        def mean_y(*fields: np.ndarray) -> np.ndarray:
            return np.mean([self.y(f, seed=seed, realization=realization) for f in fields], axis=0)

        y = mean_y(*self.model.at(self.truth).pair(linear))
        if self.order == 2:
            return y
        control = self.model.at(self.lower)
        return y - mean_y(control.mock(linear), control.mock(-linear))

    def paired_linear_map(self, seed: int, realization: int, names: Sequence[str]) -> np.ndarray:
        """The MAP of first-order coefficients from the pair δ, −δ, less b1's cosmic variance."""
        model, linear = self.model, self.model.linear_field(seed, realization)
        squares = np.abs([*model.at(self.truth).pair(linear), linear]) ** 2 * model.whitening**2
        ratio = (squares[0] + squares[1]) / 2 - self._linear.b1**2 * (squares[2] - 1)
        return _linear_map(model, ratio, names, self._linear.b1)

    def fisher(self, seed: int, realization: int) -> np.ndarray:
        """(2, operators, operators): one draw's data term of A, and its whole A.

        A is the variance of Y in a Gaussian field, where Y is a Hermite polynomial of degree m + 1
        in δ/√P. So A = ⟨∇Y·∇Y′⟩/(m + 1), which needs no probe and is positive in every draw. In
        A's weak directions, where its two terms nearly cancel, it has far less noise than they do.
        """
        model, gram, reciprocal = self.model, self.model.lattice.gram, self._linear.reciprocal
        if self.order == 1:
            filters = reciprocal * np.array([model.filters[name] for name in self.names])
            return np.multiply.outer([1, 2], gram(filters, filters))
        terms, linear = model.terms[self.order], model.linear_field(seed, realization)
        kernels, responses = self._loop_sums()
        values = terms.values(linear) * (reciprocal * model.whitening)
        pulled = terms.each_vjp(linear, reciprocal * model.whitening**2 * linear)
        slopes = values + model.amplitude * (pulled - 2 * kernels * linear)
        # An unsubtracted operator gives Y a part of degree 2, which the first term counts half.
        whole = gram(slopes, slopes) / (self.order + 1) + gram(responses, responses)
        return np.array([gram(values, values), whole])

    def _loop_sums(self) -> tuple[np.ndarray, np.ndarray]:
        if self._loops is None:
            terms, linear = self.model.terms[self.order], self._linear
            if set(self.model.below(2, self.lower)) <= {"delta"}:
                kernels = terms.trace_kernels / linear.b1
            else:
                kernels = terms.weighted_trace_kernels(linear.reciprocal)
            self._loops = kernels, linear.reciprocal * terms.responses(self.model.amplitude**2)
        return self._loops


def solve_map(fisher: np.ndarray, y: np.ndarray) -> np.ndarray:
    """b = A⁻¹Y (Eqs. 3.19, 3.23), over any leading axes."""
    return np.linalg.solve(fisher, y[..., None])[..., 0]


def linear_map(
    model: ForwardModel, galaxies: np.ndarray, names: Sequence[str] = ("delta",), *, b1: float = 1
) -> dict[str, float]:
    """The MAP of a linear model's coefficients. ``b1`` counts only if ``delta`` is not fitted.

    For b1 alone this is Eq. 3.8. Eq. 3.10 is its leading order in b_∇²δ k².
    """
    values = _linear_map(model, np.abs(galaxies * model.whitening) ** 2, names, b1)
    return dict(zip(names, values.tolist(), strict=True))


def _linear_map(
    model: ForwardModel, ratio: np.ndarray, names: Sequence[str], b1: float
) -> np.ndarray:
    """Fisher scoring on −Σ (ratio/2D² + ln D), where ``ratio`` is |δ_g|²/P."""
    if strangers := [name for name in names if name not in model.filters]:
        raise InputError(f"'{strangers[0]}' is not a first-order operator of the model")
    lattice, filters = model.lattice, np.array([model.filters[name] for name in names], float)
    if "delta" in names:
        b1 = (lattice.sum_over_modes(ratio) / lattice.mode_count) ** 0.5
    start, change = np.array([b1 * (name == "delta") for name in names]), np.zeros(len(names))
    for _ in range(MOST_STEPS):
        response = b1 + change @ filters
        excess = ratio / response**2 - 1
        slopes = filters / response
        score = lattice.gram(slopes, excess)
        step = solve_map(2 * lattice.gram(slopes, slopes), score)
        change += step
        if step @ score < 1e-16 * lattice.mode_count and not lattice.sum_over_modes(response <= 0):
            return start + change
    raise InputError(f"no values of {', '.join(names)} fit this field's spectrum; lower `cutoff`")
