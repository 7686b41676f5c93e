"""The jobs of a ``mocks`` study, and the tables made from them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from fieldshift.campaign.job import Job, Record
from fieldshift.operators import delta, derivative, field
from fieldshift.studies.mocks.settings import Analysis, MocksSettings, label

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["MocksStudy"]

TASKS = "fieldshift.studies.mocks.tasks"
# Fields that a job holds at once, besides three for each operator and one for each probe.
HELD_FIELDS = 24


class MocksStudy(MocksSettings):
    def jobs(self) -> list[Job]:
        self.check()
        return [job for cutoff in self.cutoffs for job in self.jobs_at(cutoff)]

    def table_names(self) -> list[str]:
        asked = {
            "sweep": self.sweep,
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

    def jobs_at(self, cutoff: float) -> list[Job]:
        kept, modelled = self.kept, self.modelled

        def job(task: str, draws: int | None, calls: float, **more: Any) -> Job:
            return self.job(task, f"{TASKS}:{task}", cutoff, draws, calls, **more)

        analyses = self.alpha_analyses if self.alpha_pairs else [self.analysis]
        jobs = [self.relation_job(analysis, cutoff) for analysis in analyses]
        if self.sweep:
            factors = [growth / self.growth for growth in self.growths]
            calls = len(factors) * (16 if self.order == 3 else 2)
            jobs.append(job("sweep", self.realizations, calls, order=self.order, factors=factors))
        if self.curvatures:
            jobs.append(job("curvature", self.curvatures, 35 * len(kept), kept=kept))
        if self.alpha_pairs:
            # σ's error is the scatter of finite differences, which single precision rounds away.
            double, pairs = self.model_copy(update={"precision": "double"}), self.alpha_pairs
            more: dict[str, Any] = {"modelled": modelled, "pairs": pairs}
            task = f"{TASKS}:alpha_shift"
            jobs.append(double.job("alpha_shift", task, cutoff, None, 700 * pairs, **more))
        if self.fits:
            settings = {"physical": self.fit == "physical", "parameters": len(self.fitted)}
            settings |= {"probes": self.probes}
            calls = 20 * self.probes * (2 + len(self.fitted))
            jobs.append(job("fits", self.fits, calls, kept=kept, modelled=modelled, **settings))
        return jobs

    def relation_job(self, analysis: Analysis, cutoff: float) -> Job:
        name, order, kept, missing = analysis
        calls = {1: 1, 2: 2, 3: 16}[order] * (1.5 if missing else 1)
        more = {"order": order, "missing": missing} | ({"kept": kept} if order == 1 else {})
        return self.job(name, f"{TASKS}:relation", cutoff, self.realizations, calls, **more)

    def job(
        self, name: str, task: str, cutoff: float, draws: int | None, calls: float, **more: Any
    ) -> Job:
        """``calls`` is a draw's cost in products with the Jacobian; ``more`` joins the inputs."""
        precision = self.precision_at(cutoff, more.get("factors", [1]))
        own = self.model_copy(update={"precision": precision})
        nonlinear = [each for each in self.operators.values() if each.order > 1] or [delta**2]
        cost = own.cost([derivative(each, field("right")) for each in nonlinear], cutoff)
        held = HELD_FIELDS + 3 * len(self.operators) + more.get("probes", 0)
        held += 10 * more.get("pairs", 0) + 8 * len(more.get("factors", ()))
        field_mb = (cutoff * self.side) ** 3 / 15 / 2**20 * (2 if precision == "double" else 1)
        return Job(
            label=label(name, cutoff),
            task=task,
            inputs=own.inputs(cutoff, self.operators) | {"truth": self.coefficients} | more,
            rule="mocks",
            draws=draws,
            ranks=self.ranks,
            memory_mb=cost.memory_mb + held * field_mb,
            seconds=calls * (cost.seconds + 1e-3),
            detail=f"{cost.grid} grid",
        )
