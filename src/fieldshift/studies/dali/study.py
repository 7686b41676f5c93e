"""The jobs and tables of a ``dali`` study."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from fieldshift.campaign.job import Job, Record
from fieldshift.dali.derivatives.stencil import call_limit
from fieldshift.studies.dali.jobs import Planner
from fieldshift.studies.dali.problem import DaliProblem
from fieldshift.studies.dali.records import by_task

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["DaliStudy"]


class DaliStudy(DaliProblem):
    """Shifts of a user's model under their systematics."""

    def jobs(self) -> list[Job]:
        self.check()
        self.measure()
        return Planner(self).jobs

    def notes(self) -> list[str]:
        size = self.space.size
        calls = f"at most {call_limit(size):,} model calls, unless their check fails"
        calls = "the model's own" if self.derivatives else calls
        points = f", {self.points} data points" if all(x.size for x in self.datasets) else ""
        notes = [f"{size} free parameters{points}. Derivatives: {calls}."]
        if self.observed:
            notes.append("It fits the observed data; `data: fiducial` would make it a forecast.")
        if self.requirement and self.requirement.sigma != "fisher":
            notes.append(
                "The requirement needs the posterior's width: from 64 calls where the expansion "
                "is good, and tens of thousands where it is not. `sigma: fisher` leaves it out."
            )
        known = self.space.argument_names
        for names, *_ in self.space_inputs["priors"]:
            used = ", ".join(name for name in names if name in known)
            others = ", ".join(name for name in names if name not in known)
            notes.append(f"Prior on {used}{f', marginalized over {others}' if others else ''}.")
        return notes

    def table_names(self) -> list[str]:
        asked = {
            "joint": self.joined,
            "nonadditive": any(block.parts for block in self.systematics.values()),
            "requirements": self.requirement,
            "safe_cut": self.seeks_cut,
            "cut_scan": self.seeks_cut,
        }
        always = ["summary", "shifts", "estimates", "fits", "parameters", "derivatives", "calls"]
        return always + [name for name, wanted in asked.items() if wanted]

    def tables(self, records: Mapping[str, Record]) -> dict[str, pd.DataFrame]:
        from fieldshift.studies.dali import tables  # pandas is slow to import

        return tables.aggregate(self, by_task(records))

    def export(self, records: Mapping[str, Record], folder: Path) -> None:
        from fieldshift.studies.dali.samples import write_samples

        write_samples(self, by_task(records), folder / "samples")
