"""An ``operators`` study with ``beside_published``, for Table 1 of Schmidt (2025)."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from fieldshift.campaign.job import Job, Record
from fieldshift.inference import omission_shifts
from fieldshift.operators import THIRD_ORDER
from fieldshift.studies.operators.settings import label
from fieldshift.studies.operators.study import OperatorsStudy

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["CUTOFF", "Table1Study"]

CUTOFF = 0.2
"""The paper's Λ, in h/Mpc."""


class Table1Study(OperatorsStudy):
    """If its conventions are not the standard ones, it also changes them one at a time."""

    beside_published: bool = False

    @property
    def redefined(self) -> dict[str, str]:
        """Its own definitions of Table 1's operators."""
        return {name: text for name, text in self.define.items() if name in THIRD_ORDER}

    @cached_property
    def steps(self) -> dict[str, OperatorsStudy]:
        """The study after each change on the way to the complete A, by the change's name."""
        if not (self.beside_published and CUTOFF in self.cutoffs):
            return {}
        standard = {name: text for name, text in self.define.items() if name not in THIRD_ORDER}
        changes: dict[str, dict[str, Any]] = {
            "standard operators": {"define": standard},
            "all subtracted": {"subtract": ["all"]},
            "Jacobian term": {"jacobian": True},
        }
        settings = {key: getattr(self, key) for key in OperatorsStudy.model_fields}
        steps = {}
        for name, change in changes.items():
            if settings != settings | change:
                settings |= change
                steps[name] = OperatorsStudy.model_construct(**settings | {"methods": None})
        return {} if any(step.obstacles["quadrature"] for step in steps.values()) else steps

    def jobs(self) -> list[Job]:
        steps = [replace(s.quadrature_job(CUTOFF), label=name) for name, s in self.steps.items()]
        return super().jobs() + steps

    def table_names(self) -> list[str]:
        return super().table_names() + ["steps"] * bool(self.steps)

    def tables(self, records: Mapping[str, Record]) -> dict[str, pd.DataFrame]:
        from fieldshift.studies.operators.tables import matrix, stacked  # it imports pandas

        tables = super().tables(records)
        if self.steps:
            matrices = {"as configured": matrix(self, records[label(self.quoted_method, CUTOFF)])}
            matrices |= {name: matrix(step, records[name]) for name, step in self.steps.items()}
            shifts = {
                name: omission_shifts(fisher, kept=self.kept, missing=self.missing)
                for name, fisher in matrices.items()
            }
            columns = ["step", "missing", "operator", "shift", "error"]
            tables["steps"] = stacked(shifts, ["step"])[columns]
        return tables
