"""Y, A and the MAP relation A b = Y between them (Schmidt 2025, sections 3.1 to 3.3)."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from fieldshift.errors import InputError
from fieldshift.inference.fisher import solve_map
from fieldshift.inference.realization import LatticeTerms
from fieldshift.posterior.forward import Coefficients, ForwardModel
from fieldshift.posterior.marginal import Posterior

__all__ = ["LeadingOrder", "linear_map"]

MOST_STEPS = 100


class LeadingOrder:
    """Y and A for all of a model's operators of one order, with lower orders at the truth.

    Args:
        model: The operators and the lattice.
        truth: The coefficients that make the mocks.
        order: That of the operators in question, whose names are then in ``names``.
    """

    def __init__(self, model: ForwardModel, truth: Coefficients, order: int) -> None:
        self.model, self.truth, self.order = model, dict(truth), order
        self.names = model.of_order(order)
        if not self.names:
            raise InputError(f"the model has no operator of order {order}")
        self.lower = model.below(order, truth)
        self._linear = model.at(model.below(2, self.lower))
        model.require_precision(model.below(order + 1, truth))

    def y(self, galaxies: np.ndarray, *, seed: int = 1, realization: int = 0) -> np.ndarray:
        """Y of one field (Eqs. 3.16, 3.24): ∂ ln 𝒫/∂b_O, with this order's coefficients at 0."""
        posterior = Posterior(self.model, galaxies, probes=1, seed=seed, realization=realization)
        return posterior.gradient(self.lower, self.names)

    def paired_y(self, seed: int, realization: int) -> np.ndarray:
        """An estimate of ⟨Y⟩ from one draw, less its part that has no mean but most of the scatter.

        The pair δ, −δ removes what is odd in δ. The rest of that part is Y of the same pair without
        this order's operators, which at second order is zero.
        """
        return self.paired_ys(seed, realization, [self.truth])[0]

    def paired_ys(self, seed: int, realization: int, truths: Sequence[Coefficients]) -> np.ndarray:
        """``paired_y`` in the mocks of each of several truths, which share their lower orders."""
        linear = self.model.linear_field(seed, realization)

        def mean_y(*fields: np.ndarray) -> np.ndarray:
            return np.mean([self.y(f, seed=seed, realization=realization) for f in fields], axis=0)

        ys = np.array([mean_y(*self.model.at(truth).pair(linear)) for truth in truths])
        if self.order == 2:
            return ys
        lower = self.model.at(self.lower)
        return ys - mean_y(lower.mock(linear), lower.mock(-linear))

    def paired_linear_map(self, seed: int, realization: int, names: Sequence[str]) -> np.ndarray:
        """The MAP of first-order coefficients from the pair δ, −δ, less b1's cosmic variance."""
        model, linear = self.model, self.model.linear_field(seed, realization)
        squares = np.abs([*model.at(self.truth).pair(linear), linear] * model.whitening) ** 2
        ratio = (squares[0] + squares[1]) / 2 - self._linear.b1**2 * (squares[2] - 1)
        return _linear_map(model, ratio, names, self._linear.b1)

    def fisher(self, seed: int, realization: int) -> np.ndarray:
        """(2, operators, operators): one draw's data term of A, and its whole A."""
        return self._terms.draw(seed, realization).cumsum(axis=0)

    @cached_property
    def _terms(self) -> LatticeTerms:
        model, reciprocal = self.model, self._linear.reciprocal
        group, chosen = model.group(self.order)
        return LatticeTerms(
            model.lattice, group, model.power, subtract=chosen, reciprocal=reciprocal
        )


def linear_map(
    model: ForwardModel, galaxies: np.ndarray, names: Sequence[str] = ("delta",), *, b1: float = 1
) -> dict[str, float]:
    """The MAP of a linear model: Eq. 3.8 for b1 alone, and Eq. 3.10 to leading order in b_∇²δ k².

    Args:
        model: Holds the first-order operators and the prior.
        galaxies: The modes of δ_g.
        names: The operators whose coefficients are fitted.
        b1: The linear bias, if ``delta`` is not among them.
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
