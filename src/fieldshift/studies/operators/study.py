"""The jobs of an ``operators`` study, and the tables made from them."""

from __future__ import annotations

from collections.abc import Mapping
from math import factorial
from typing import TYPE_CHECKING

from fieldshift.campaign.job import Job, Record
from fieldshift.inference.ensemble import REPLICATES
from fieldshift.inference.limits import common_order
from fieldshift.inference.realization import lattice_expressions
from fieldshift.studies.operators.settings import OperatorsSettings, label

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["OperatorsStudy"]

TASKS = "fieldshift.studies.operators.tasks"
# Quadrature, for each point, operator and ordering of the legs.
SECONDS_PER_KERNEL = 8e-9


class OperatorsStudy(OperatorsSettings):
    def jobs(self) -> list[Job]:
        for cutoff in self.cutoffs:
            self.precision_at(cutoff)  # refuses sizes that no precision holds
        make = {"lattice": self.lattice_job, "quadrature": self.quadrature_job}
        return [make[method](cutoff) for method in self.chosen_methods for cutoff in self.cutoffs]

    def table_names(self) -> list[str]:
        both = len(self.chosen_methods) > 1
        return ["fisher", "shifts", *["safe_cutoff"] * self.jacobian, *["comparison"] * both]

    def tables(self, records: Mapping[str, Record]) -> dict[str, pd.DataFrame]:
        from fieldshift.studies.operators.tables import study_tables  # pandas is slow to import

        return study_tables(self, records)

    def notes(self) -> list[str]:
        left_out = [f"No {m} results: {reason}." for m, reason in self.obstacles.items() if reason]
        return super().notes() + left_out

    def lattice_job(self, cutoff: float) -> Job:
        own = self.model_copy(update={"precision": self.precision_at(cutoff)})
        cost = own.cost(lattice_expressions(self.operators, jacobian=self.jacobian), cutoff)
        return Job(
            label=label("lattice", cutoff),
            task=f"{TASKS}:lattice",
            inputs=own.inputs(cutoff, self.operators) | {"jacobian": self.jacobian},
            draws=self.realizations,
            ranks=self.ranks,
            memory_mb=cost.memory_mb,
            seconds=cost.seconds,
            detail=f"{cost.grid} grid",
        )

    def quadrature_job(self, cutoff: float) -> Job:
        inputs = self.inputs(cutoff, self.operators)
        del inputs["precision"]
        inputs |= {
            "jacobian": self.jacobian,
            "noise": self.noise / self.b1**2,
            "points": self.points,
        }
        kernels = len(self.operators) * factorial(common_order(self.operators) + 1)
        return Job(
            label=label("quadrature", cutoff),
            task=f"{TASKS}:quadrature",
            inputs=inputs,
            rule="quadrature",
            seconds=SECONDS_PER_KERNEL * kernels * REPLICATES * self.points,
            detail=f"{REPLICATES} × {self.points} points",
        )
