"""The config block of a ``mocks`` study, and the jobs that it asks for."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat

from fieldshift.campaign.job import Job, Record
from fieldshift.campaign.study import AsList
from fieldshift.errors import InputError
from fieldshift.inference.subtraction import common_order, subtracted
from fieldshift.operators import Expression, delta, derivative, field
from fieldshift.posterior import Parameters, physical_parameters
from fieldshift.posterior.forward import require_supported
from fieldshift.posterior.parameters import TIED
from fieldshift.quadrature import Kernels
from fieldshift.studies.field import FieldStudy

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["MocksStudy"]

# The claims beyond A b = Y hold in any box, so theirs is small: Λ L, and its draws.
CLAIMS_SIZE, CLAIMS_DRAWS = 45, 8
# Fields that a job holds at once, besides three for each operator and one for each probe.
HELD_FIELDS = 24


class MocksStudy(FieldStudy):
    kind: Literal["mocks"]
    truth: Annotated[dict[str, float], Field(min_length=1)]
    kept: Annotated[list[str], AsList, Field(min_length=1)]
    sweep: Annotated[list[PositiveFloat], AsList] = Field(default_factory=list)
    claims: bool = False
    curvatures: NonNegativeInt = 0
    alpha_pairs: NonNegativeInt = 0
    fits: NonNegativeInt = 0
    fit: Literal["kept", "physical"] = "kept"
    probes: Annotated[int, Field(ge=2)] = 4

    @cached_property
    def operators(self) -> dict[str, Expression]:
        """δ, those of the truth, then any others that are kept."""
        if "delta" in self.truth:
            raise InputError("truth: give the coefficient of delta as `b1`, beside `truth`")
        true = self.build(list(self.truth), key="truth")
        operators = {"delta": delta} | true | self.build(self.kept, key="kept")
        require_supported(operators)
        return operators

    @cached_property
    def order(self) -> int:
        """That of the kept operators."""
        try:
            return common_order({name: self.operators[name] for name in self.kept})
        except InputError as error:
            raise InputError(f"kept: {error}") from None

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

    @cached_property
    def physical(self) -> Parameters:
        """α and the biases of the analysis, starting at the truth."""
        chosen = dict(
            zip(self.operators, subtracted(self.operators, self.subtraction), strict=True)
        )
        if any(chosen.get(name) and self.operators[name].order == 3 for name in TIED):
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

    @staticmethod
    def label(what: str, cutoff: float) -> str:
        return f"{what} at {cutoff!r}"

    def jobs(self) -> list[Job]:
        self._check()
        return [job for cutoff in self.cutoffs for job in self._jobs_at(cutoff)]

    def table_names(self) -> list[str]:
        asked = {
            "sweep": self.sweep,
            "claims": self.claims,
            "curvature": self.curvatures,
            "directions": self.curvatures,
            "alpha": self.alpha_pairs,
            "fits": self.fits,
            "fit_summary": self.fits,
        }
        return ["y", "recovered", *(name for name, setting in asked.items() if setting)]

    def tables(self, records: Mapping[str, Record]) -> dict[str, pd.DataFrame]:
        from fieldshift.studies.mocks.tables import study_tables  # pandas is slow to import

        return study_tables(self, records)

    def notes(self) -> list[str]:
        epsilon = self.spectrum.variance(self.cutoffs[-1])
        return [*super().notes(), f"The expansion parameter ε = ⟨δ²⟩ reaches {epsilon:.3g}."]

    def _check(self) -> None:
        order, operators = self.order, self.operators
        self.require_independent({name: operators[name] for name in self.kept})
        subtracted(operators, self.subtraction)
        self._require_linear_response()
        if self.sweep and (order == 1 or self.redshift):
            raise InputError("`sweep` needs kept operators of order 2 or 3, and no `redshift`")
        if self.claims and not all(len(self.of_order(m)) > 1 for m in (1, 2, 3)):
            raise InputError(
                "`claims` needs a truth with laplacian_delta, and two or more operators each of "
                "second and of third order"
            )
        for other in (1, 2, 3) if self.claims else ():
            if other != order:
                self.require_independent({name: operators[name] for name in self.of_order(other)})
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

    def _jobs_at(self, cutoff: float) -> list[Job]:
        orders = {self.order}
        orders |= {1, 2, 3} if self.claims else set()
        orders |= {self.operators[n].order for n in self.modelled} if self.alpha_pairs else set()
        kept, modelled, draws = self.kept, self.modelled, self.realizations

        def job(task: str, draws: int | None, calls: float, **more: Any) -> Job:
            return self._job(task, cutoff, draws, calls, more)

        jobs = []
        for order in sorted(orders):
            first = {"kept": kept if self.order == 1 else self.of_order(1)} if order == 1 else {}
            jobs.append(job("relation", draws, 25 if order == 3 else 3, order=order, **first))
        if self.sweep:
            factors = [growth / self.growth for growth in self.growths]
            calls = len(factors) * (30 if self.order == 3 else 2)
            jobs.append(job("sweep", draws, calls, order=self.order, factors=factors))
        if self.curvatures:
            jobs.append(job("curvature", self.curvatures, 50 * len(kept), kept=kept))
        if self.alpha_pairs:
            pairs = self.alpha_pairs
            jobs.append(job("alpha_shift", None, 700 * pairs, modelled=modelled, pairs=pairs))
        if self.fits:
            settings = {"physical": self.fit == "physical", "parameters": len(self.fitted)}
            settings |= {"probes": self.probes}
            calls = 30 * self.probes * (2 + len(self.fitted))
            jobs.append(job("fits", self.fits, calls, kept=kept, modelled=modelled, **settings))
        if self.claims:
            small = {"box": min(CLAIMS_SIZE / cutoff, self.side), "ranks": 1, "subtract": ["none"]}
            own = self.model_copy(update=small | {"precision": "double"})
            jobs.append(own._job("further_claims", cutoff, CLAIMS_DRAWS, 250, {}))
        return jobs

    def _job(
        self, task: str, cutoff: float, draws: int | None, calls: float, more: dict[str, Any]
    ) -> Job:
        """``calls`` is a draw's cost in products with the Jacobian."""
        order = more.get("order", 3)
        nonlinear = [each for each in self.operators.values() if each.order > 1] or [delta**2]
        cost = self.cost([derivative(each, field("right")) for each in nonlinear], cutoff)
        memory = cost.memory_mb
        if order == 3 and self.of_order(3):  # the exact traces work on twice the cutoff
            memory += self.cost(
                [each for each in nonlinear if each.order == 3], 2 * cutoff
            ).memory_mb
        held = HELD_FIELDS + 3 * len(self.operators) + more.get("probes", 0)
        held += 10 * more.get("pairs", 0) + 8 * len(more.get("factors", ()))
        field_mb = (cutoff * self.side) ** 3 / 15 / 2**20 * (2 if self.precision == "double" else 1)
        inputs = self.inputs(cutoff, self.operators) | {"truth": self.coefficients} | more
        return Job(
            label=self.label(f"order {order}" if task == "relation" else task, cutoff),
            task=f"fieldshift.studies.mocks.tasks:{task}",
            inputs=inputs,
            rule="mocks",
            draws=draws,
            ranks=self.ranks,
            memory_mb=memory + held * field_mb,
            seconds=calls * (cost.seconds + 1e-3),
            detail=f"grid {cost.grid}",
        )
