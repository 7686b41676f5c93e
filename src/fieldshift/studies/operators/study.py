"""The config of an ``operators`` study, its jobs, and the tables made from them."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from math import factorial
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat

from fieldshift.campaign.job import Job, Record
from fieldshift.campaign.study import AsList
from fieldshift.errors import InputError, unknown
from fieldshift.inference import FisherMatrix
from fieldshift.inference.ensemble import POINTS, REPLICATES, lattice_expressions
from fieldshift.inference.subtraction import common_order, why_unsupported
from fieldshift.operators import Expression
from fieldshift.studies.field import FieldStudy

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["OperatorsStudy"]

Method = Literal["lattice", "quadrature"]
METHODS: tuple[Method, ...] = ("lattice", "quadrature")
TASKS = "fieldshift.studies.operators.tasks"
# Quadrature, for each point, operator and ordering of the legs.
SECONDS_PER_KERNEL = 1e-8


class OperatorsStudy(FieldStudy):
    kind: Literal["operators"]
    kept: Annotated[list[str], AsList, Field(min_length=1, max_length=100)]
    missing: Annotated[list[str], AsList, Field(min_length=1, max_length=100)]
    coefficients: dict[str, float] = Field(default_factory=dict)
    threshold: PositiveFloat = 0.5
    methods: Annotated[list[Method], AsList, Field(min_length=1)] | None = None
    jacobian: bool = True
    noise: NonNegativeFloat = 0
    points: Annotated[int, Field(ge=64, le=10**7)] = POINTS
    beside_published: bool = False

    @cached_property
    def operators(self) -> dict[str, Expression]:
        """Kept and missing, by name, so that moving one between the lists recomputes nothing."""
        kept, missing = self.build(self.kept, key="kept"), self.build(self.missing, key="missing")
        if both := [name for name in kept if name in missing]:
            raise InputError(f"'{both[0]}' is both kept and missing")
        for name in self.coefficients.keys() - missing.keys():
            raise InputError(f"coefficients: {unknown('missing operator', name, missing)}")
        common_order(kept | missing)
        self.require_independent(kept)
        return dict(sorted((kept | missing).items()))

    @property
    def sizes(self) -> dict[str, float]:
        """The coefficient of every missing operator."""
        return dict.fromkeys(self.missing, 1.0) | self.coefficients

    @cached_property
    def obstacles(self) -> dict[Method, str | None]:
        return {
            method: why_unsupported(method, self.operators, self.subtraction, self.noise)
            for method in METHODS
            if self.methods is None or method in self.methods
        }

    @property
    def chosen_methods(self) -> list[Method]:
        supported = [method for method, reason in self.obstacles.items() if not reason]
        if not supported or (self.methods and len(supported) < len(self.obstacles)):
            reasons = "; ".join(filter(None, self.obstacles.values()))
            raise InputError(f"methods: this study is not supported, because {reasons}")
        return supported

    def jobs(self) -> list[Job]:
        make = {"lattice": self._lattice_job, "quadrature": self._quadrature_job}
        return [make[method](cutoff) for method in self.chosen_methods for cutoff in self.cutoffs]

    @cached_property
    def _expressions(self) -> list[Expression]:
        return lattice_expressions(self.operators, jacobian=self.jacobian)

    def _lattice_job(self, cutoff: float) -> Job:
        inputs = self.inputs(cutoff, self.operators) | {"jacobian": self.jacobian}
        cost = self.cost(self._expressions, cutoff)
        return Job(
            label=_label("lattice", cutoff),
            task=f"{TASKS}:lattice",
            inputs=inputs,
            draws=self.realizations,
            ranks=self.ranks,
            memory_mb=cost.memory_mb,
            seconds=cost.seconds,
            detail=f"{cost.grid} grid",
        )

    def _quadrature_job(self, cutoff: float) -> Job:
        inputs = self.inputs(cutoff, self.operators)
        del inputs["precision"]
        inputs |= {
            "jacobian": self.jacobian,
            "noise": self.noise / self.b1**2,
            "points": self.points,
        }
        kernels = len(self.operators) * factorial(common_order(self.operators) + 1)
        return Job(
            label=_label("quadrature", cutoff),
            task=f"{TASKS}:quadrature",
            inputs=inputs,
            rule="quadrature",
            seconds=SECONDS_PER_KERNEL * kernels * REPLICATES * self.points,
            detail=f"{REPLICATES} × {self.points} points",
        )

    def matrices(self, records: Mapping[str, Record]) -> dict[tuple[str, float], FisherMatrix]:
        """A by (method, cutoff), with the operators in the order of the config."""
        names = (*self.kept, *self.missing)
        places = [list(self.operators).index(name) for name in names]

        def matrix(record: Record) -> FisherMatrix:
            data, jacobian = (
                record[term][:, places][:, :, places] / self.b1**2 if term in record else None
                for term in ("data_term", "jacobian_term")
            )
            assert data is not None
            return FisherMatrix(names, data, jacobian, float(record["epsilon"][0]))

        return {
            (method, cutoff): matrix(records[_label(method, cutoff)])
            for method in self.chosen_methods
            for cutoff in self.cutoffs
        }

    def table_names(self) -> list[str]:
        both = len(self.chosen_methods) > 1
        return ["fisher", "shifts", *["safe_cutoff"] * self.jacobian, *["comparison"] * both]

    def tables(self, records: Mapping[str, Record]) -> dict[str, pd.DataFrame]:
        from fieldshift.studies.operators.tables import aggregate  # pandas is slow to import

        return aggregate(self.matrices(records), self.kept, self.sizes, self.threshold)

    def notes(self) -> list[str]:
        left_out = [f"No {m} results: {reason}." for m, reason in self.obstacles.items() if reason]
        return super().notes() + left_out


def _label(method: str, cutoff: float) -> str:
    return f"{method}-{cutoff!r}"
