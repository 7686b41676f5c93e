"""The jobs and tables of a ``dali`` study."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from fieldshift.campaign.job import Job, Record
from fieldshift.dali.derivatives.stencil import call_limit
from fieldshift.studies.dali.jobs import plan_jobs
from fieldshift.studies.dali.problem import DaliProblem

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["DaliStudy"]


class DaliStudy(DaliProblem):
    def jobs(self) -> list[Job]:
        self.check()
        return plan_jobs(self)

    def notes(self) -> list[str]:
        size = self.space.size
        calls = (
            "the model's own" if self.derivatives else f"at most {call_limit(size):,} model calls"
        )
        notes = [f"{size} free parameters, {len(self.matrix)} data points. Derivatives: {calls}."]
        for names, _ in self.space_inputs["priors"]:
            used = ", ".join(name for name in names if name in self.parameters)
            others = ", ".join(name for name in names if name not in self.parameters)
            notes.append(f"Prior on {used}{f', marginalized over {others}' if others else ''}.")
        return notes

    def tables(self, records: Mapping[str, Record]) -> dict[str, pd.DataFrame]:
        from fieldshift.studies.dali import tables  # pandas is slow to import
        from fieldshift.studies.papers import dali_tables

        made = tables.aggregate(self, records)
        return made | (dali_tables.aggregate(self, records, made["shifts"]) if self.paper else {})

    def export(self, records: Mapping[str, Record], folder: Path) -> None:
        from fieldshift.studies.dali.samples import write_samples

        write_samples(self, records, folder / "samples")
