"""A ``mocks`` study with ``claims``, which tests those of Schmidt (2025), sections 2 to 4."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from fieldshift.campaign.job import Job, Record
from fieldshift.errors import InputError
from fieldshift.studies.mocks.settings import Analysis
from fieldshift.studies.mocks.study import MocksStudy

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["ClaimsStudy"]

# The claims beyond A b = Y hold in any box, so theirs is small: Λ L, and its draws.
SIZE, DRAWS = 45, 8
TASK = "fieldshift.studies.papers.claims_tasks:further_claims"


class ClaimsStudy(MocksStudy):
    claims: bool = False

    @property
    def claim_analyses(self) -> list[Analysis]:
        """One of each order. Above the first, each leaves out an operator of that order."""
        found = []
        for order in (1, 2, 3):
            names = self.of_order(order)
            if order == self.order and (order == 1 or set(names) - set(self.kept)):
                found.append(self.analysis)
            else:
                kept = names if order == 1 else names[:-1]
                found.append(Analysis(f"claims of order {order}", order, kept, names[len(kept) :]))
        return found

    def check(self) -> None:
        super().check()
        for order in (1, 2, 3) if self.claims else ():
            if len(self.of_order(order)) < 2:
                raise InputError(
                    "`claims` needs a truth with laplacian_delta, and two or more operators each "
                    "of second and of third order"
                )
            if order != self.order:
                self.require_independent({n: self.operators[n] for n in self.of_order(order)})

    def jobs_at(self, cutoff: float) -> list[Job]:
        jobs = super().jobs_at(cutoff)
        if self.claims:
            others = [each for each in self.claim_analyses if each != self.analysis]
            jobs += [self.relation_job(each, cutoff) for each in others]
            small = {"box": min(SIZE / cutoff, self.side), "ranks": 1, "subtract": ["none"]}
            own = self.model_copy(update=small | {"precision": "double"})
            jobs.append(own.job("further_claims", TASK, cutoff, DRAWS, 250))
        return jobs

    def table_names(self) -> list[str]:
        return super().table_names() + ["claims"] * self.claims

    def tables(self, records: Mapping[str, Record]) -> dict[str, pd.DataFrame]:
        from fieldshift.studies.papers.claims_tables import claims_table  # it imports pandas

        tables = super().tables(records)
        if self.claims:
            tables["claims"] = claims_table(self, records, self.claim_analyses)
        return tables
