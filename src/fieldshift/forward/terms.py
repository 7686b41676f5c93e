"""The operators of one order on a lattice, with their first and second derivatives in δ."""

from collections.abc import Mapping
from functools import cache, cached_property

import numpy as np

from fieldshift.inference.loops import loop_sums
from fieldshift.inference.subtraction import Counterterms
from fieldshift.lattice import Lattice, Program
from fieldshift.operators import Expression, derivative, field, transpose
from fieldshift.operators.calculus import with_product_rule
from fieldshift.operators.expression import weighted_sum

__all__ = ["Terms"]


class Terms:
    """Nonlinear operators of one order. Methods return one row for each, or a weighted sum.

    Coefficients are run-time numbers, so a fit that changes them compiles each program once.
    """

    def __init__(
        self,
        lattice: Lattice,
        operators: Mapping[str, Expression],
        counterterms: Mapping[int, np.ndarray],
    ) -> None:
        self.lattice, self.names = lattice, tuple(operators)
        self._expressions = tuple(operators.values())
        self._counterterms = Counterterms(counterterms)
        self.order = self._expressions[0].order

    def weights(self, coefficients: Mapping[str, float]) -> np.ndarray:
        values = [coefficients.get(name, 0) for name in self.names]
        return np.array(values, np.finfo(self.lattice.dtype).dtype)

    def values(self, delta: np.ndarray) -> np.ndarray:
        """Each O[δ]."""
        return self._counterterms.subtract(self._values(delta=delta), delta)

    def jvp(self, delta: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Each J_O·right, with J_O = ∂O/∂δ."""
        return self._counterterms.subtract(self._jvp(delta=delta, right=right), right)

    def each_vjp(self, delta: np.ndarray, left: np.ndarray) -> np.ndarray:
        """Each J_Oᵀ·left."""
        return self._counterterms.subtract(self._each_vjp(delta=delta, left=left), left)

    def vjp(self, weights: np.ndarray, delta: np.ndarray, left: np.ndarray) -> np.ndarray:
        """Σ b_O J_Oᵀ·left."""
        (summed,) = self._vjp(weights, delta=delta, left=left)
        for place, response in self._counterterms.items():
            summed -= weights[place] * response * left
        return summed

    def hessian_product(
        self, weights: np.ndarray, delta: np.ndarray, left: np.ndarray, right: np.ndarray
    ) -> np.ndarray:
        """The gradient in δ of Σ b_O left·J_O·right."""
        return self._hessian_product(weights, delta=delta, left=left, right=right)[0]

    def trace(self, delta: np.ndarray) -> np.ndarray:
        """Each tr J_O, exactly. A quadratic operator has none, because δ has no mean."""
        if self.order == 2:
            return np.zeros(len(self.names))
        traces = self.lattice.gram(self.trace_kernels * delta, delta)
        for place, response in self._counterterms.items():
            traces[place] -= self.lattice.sum_over_modes(response)
        return traces

    @cached_property
    def trace_kernels(self) -> np.ndarray:
        """Each g(p) of tr J_O = Σ g(p) |δ_p|² + constant."""
        weights = self.lattice.radial(np.ones_like)
        if self.order == 2:
            return np.zeros((len(self.names), len(weights)), weights.dtype)
        return loop_sums(self.lattice, self._expressions, weights, over="k")

    def responses(self, variance: np.ndarray) -> np.ndarray:
        """Each f(k) of ⟨O δ*⟩ = f ⟨|δ|²⟩ on this lattice, after any subtraction."""
        if self.order == 2:
            return np.zeros((len(self.names), len(variance)), variance.dtype)
        responses = loop_sums(self.lattice, self._expressions, variance, over="p")
        return self._counterterms.subtract(responses, 1)

    @cached_property
    def _values(self) -> Program:
        return self.lattice.compile(self._expressions)

    @cached_property
    def _jvp(self) -> Program:
        return self.lattice.compile(_derivatives(self._expressions))

    @cached_property
    def _each_vjp(self) -> Program:
        return self.lattice.compile(_transposes(self._expressions))

    @cached_property
    def _vjp(self) -> Program:
        return self.lattice.compile([_summed_transpose(self._expressions)])

    @cached_property
    def _hessian_product(self) -> Program:
        return self.lattice.compile([_summed_transpose(_derivatives(self._expressions))])


def _derivatives(expressions: tuple[Expression, ...]) -> tuple[Expression, ...]:
    return tuple(derivative(each, field("right")) for each in expressions)


@cache
def _transposes(expressions: tuple[Expression, ...]) -> list[Expression]:
    return [transpose(each, field("left")) for each in expressions]


@cache
def _summed_transpose(expressions: tuple[Expression, ...]) -> Expression:
    return transpose(weighted_sum(map(with_product_rule, expressions)), field("left"))
