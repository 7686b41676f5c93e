"""The config block of a ``mocks`` study, its checks, and what follows from it."""

from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from fieldshift.campaign.study import AsList
from fieldshift.errors import InputError, about
from fieldshift.forward.eulerian import TIED
from fieldshift.inference.limits import Precision, common_order, least_precision, require_mockable
from fieldshift.inference.subtraction import needs_counterterms, subtracted
from fieldshift.operators import Expression, delta
from fieldshift.posterior import Parameters, physical_parameters
from fieldshift.quadrature import Kernels
from fieldshift.studies.field import Count, FieldStudy, Scan, Sensitivity

__all__ = ["Analysis", "MocksSettings", "label"]


class Analysis(NamedTuple):
    """The leading-order inference of some coefficients of one order. One job draws its Y and A."""

    name: str
    order: int
    kept: list[str]
    missing: list[str]


def label(name: str, cutoff: float) -> str:
    """That of a job, and so of its record."""
    return f"{name} at {cutoff!r}"


class MocksSettings(FieldStudy):
    kind: Literal["mocks"]
    truth: Annotated[dict[str, float], Field(min_length=1, max_length=100)]
    kept: Annotated[list[str], AsList, Field(min_length=1, max_length=100)]
    sweep: Scan = Field(default_factory=list)
    curvatures: Count = 0
    alpha_pairs: Count = 0
    fits: Count = 0
    fit: Literal["kept", "physical"] = "kept"
    probes: Annotated[int, Field(ge=2, le=1000)] = 4

    @cached_property
    def operators(self) -> dict[str, Expression]:
        """δ, those of the truth, then any others that are kept."""
        if "delta" in self.truth:
            raise InputError("truth: give the coefficient of delta as `b1`, beside `truth`")
        true = self.build(list(self.truth), key="truth")
        operators = {"delta": delta} | true | self.build(self.kept, key="kept")
        require_mockable(operators)
        return operators

    @cached_property
    def order(self) -> int:
        """That of the kept operators."""
        with about("kept"):
            return common_order({name: self.operators[name] for name in self.kept})

    @property
    def coefficients(self) -> dict[str, float]:
        """The true one of every operator."""
        return {name: self.truth.get(name, 0) for name in self.operators} | {"delta": self.b1}

    def of_order(self, order: int) -> list[str]:
        return [name for name, each in self.operators.items() if each.order == order]

    @property
    def modelled(self) -> list[str]:
        """The operators of the analysis: the kept ones and all of lower order."""
        return [
            name
            for name, each in self.operators.items()
            if name in ("delta", *self.kept) or each.order < self.order
        ]

    @property
    def missing(self) -> list[str]:
        """Those in the mocks that the analysis lacks."""
        return [name for name, value in self.truth.items() if value and name not in self.modelled]

    @property
    def analysis(self) -> Analysis:
        return Analysis(f"order {self.order}", self.order, self.kept, self.missing)

    @property
    def alpha_analyses(self) -> list[Analysis]:
        """Those whose A predicts the shift in α: one for each order of the model."""
        lower = sorted({self.operators[name].order for name in self.modelled} - {self.order})
        return [*(Analysis(f"order {m}", m, self.of_order(m), []) for m in lower), self.analysis]

    @cached_property
    def physical(self) -> Parameters:
        """α and the biases of the analysis, starting at the truth."""
        chosen = subtracted(self.operators, self.subtraction)
        if any(name in TIED and self.operators[name].order == 3 for name in chosen):
            raise InputError(
                "gravity's own third-order terms are not subtracted: α needs `subtract: none`, or "
                "a list without f3, delta2_3 and g2_3"
            )
        orders = {name: self.operators[name].order for name in self.modelled}
        return physical_parameters(orders, self.coefficients)

    @property
    def fitted(self) -> dict[str, float]:
        """The true value of each parameter of a full fit."""
        if self.fit == "physical":
            return self.physical.report(self.physical.origin)[0]
        return {name: self.coefficients[name] for name in self.kept}

    @property
    def growths(self) -> list[float]:
        return sorted(set(self.sweep))

    def sensitivity(self, cutoff: float) -> Sensitivity:
        integrates = needs_counterterms(self.operators, self.subtraction)
        return Sensitivity(self.operators, self.ensemble_error(cutoff), integrates)

    def precision_at(self, cutoff: float, factors: Sequence[float] = (1,)) -> Precision:
        """Double if it is asked for, or if single would not hold the field times some factor."""
        spectra = [self.spectrum.grown(factor) for factor in {min(factors), max(factors)}]
        needed = [
            least_precision(
                self.operators, p, cutoff, kept=self.kept, coefficients=self.coefficients
            )
            for p in spectra
        ]
        return "double" if "double" in needed else self.precision

    def check(self) -> None:
        """Raise unless the keys fit together."""
        order, operators = self.order, self.operators
        self.require_independent({name: operators[name] for name in self.kept})
        subtracted(operators, self.subtraction)
        self._require_linear_response()
        if self.sweep and (order == 1 or self.redshift):
            raise InputError("`sweep` needs kept operators of order 2 or 3, and no `redshift`")
        if self.alpha_pairs == 1:
            raise InputError("alpha_pairs: two or more are needed, for the error")
        if self.alpha_pairs and not self.missing:
            raise InputError("alpha_pairs: nothing shifts α, as `kept` leaves none of `truth` out")
        if self.alpha_pairs or (self.fits and self.fit == "physical"):
            _ = self.physical

    def _require_linear_response(self) -> None:
        names, k = self.of_order(1), np.linspace(0, self.cutoffs[-1], 200)[1:]
        kernels = Kernels(np.multiply.outer([[0, 0, 1], [0, 0, -1]], k))
        filters = kernels([self.operators[name] for name in names], (0,))
        if (vanished := [self.coefficients[name] for name in names] @ filters <= 0).any():
            raise InputError(
                f"truth: b1 − b_∇²δ k² vanishes below the cutoff, at k = {k[vanished][0]:.3g} "
                "h/Mpc, so the mocks lose those modes. Lower `cutoff` or b_∇²δ, in (Mpc/h)²"
            )
