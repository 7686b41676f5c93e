"""The DALI paper's benchmark: a forecast like any other, and the paper's own tables beside it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from fieldshift.campaign.job import Job, Record
from fieldshift.studies.dali.jobs import Planner
from fieldshift.studies.dali.records import by_task, label
from fieldshift.studies.dali.study import DaliStudy
from fieldshift.studies.papers.dali_settings import DaliPaperSettings

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["DaliPaperStudy"]


class DaliPaperStudy(DaliPaperSettings, DaliStudy):
    """A ``dali`` study with the key ``paper``."""

    def jobs(self) -> list[Job]:
        self.check()
        self.measure()
        planner = Planner(self)
        return [*planner.jobs, *(self._reproduction(name, planner) for name in self.systematics)]

    def table_names(self) -> list[str]:
        return [*super().table_names(), *(f"table{number}" for number in range(2, 8)), "scans"]

    def tables(self, records: Mapping[str, Record]) -> dict[str, pd.DataFrame]:
        from fieldshift.studies.papers import dali_tables  # pandas is slow to import

        made = super().tables(records)
        return made | dali_tables.aggregate(self, by_task(records), made["shifts"])

    def _reproduction(self, name: str, planner: Planner) -> Job:
        grid, amplitudes = self.paper.grid, self.amplitudes_of(name)
        own = {"grid": grid, "amplitudes": amplitudes, "systematic": self.systematic(name)}
        return Job(
            label=label("further methods", name),
            task="fieldshift.studies.papers.dali_tasks:reproduce",
            inputs=self.problem | planner.settings(None) | own,
            rule="dali_paper",
            needs=(planner.first,),
            seconds=len(amplitudes) * (0.15 + 1e-7 * grid**2),
            detail=f"{2 * grid - 1}² grids",
        )
