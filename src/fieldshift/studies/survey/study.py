"""The jobs of a ``survey`` study, and the tables made from them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from fieldshift.campaign.job import Job, Record
from fieldshift.forward import MODELS
from fieldshift.likelihood.forecast import PILOT
from fieldshift.likelihood.goal import FEWEST
from fieldshift.likelihood.tuning import ACCURACY
from fieldshift.studies.survey.settings import SurveySettings

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["SurveyStudy"]

TASKS = "fieldshift.studies.survey.tasks"
# Typical of one mock's two chains at one θ, for the estimates of time.
GRADIENTS = 100
# The jobs that share a cutoff's mocks at the default accuracy, and at most.
SHARES, MOST_SHARES = 2, 64
# Below this accuracy the particles' own error, of up to 1%, would show.
FINE = 0.02


class SurveyStudy(SurveySettings):
    def jobs(self) -> list[Job]:
        jobs = [job for cutoff in self.cutoffs for job in self._chain_jobs(cutoff)]
        inputs = self._inputs(self.cutoffs[0]) | {"cutoff": self.cutoffs}
        del inputs["seed"], inputs["precision"]
        return [*jobs, Job("tree", f"{TASKS}:tree", inputs, rule="quadrature", seconds=1)]

    def table_names(self) -> list[str]:
        return ["errors", "shifts", "safe_cutoff", "chains"]

    def tables(self, records: Mapping[str, Record]) -> dict[str, pd.DataFrame]:
        from fieldshift.studies.survey.tables import aggregate  # pandas is slow to import

        forecasts = {cutoff: records[f"forecast-{cutoff!r}"] for cutoff in self.cutoffs}
        return aggregate(self, forecasts, records["tree"]["sigma"])

    def _inputs(self, cutoff: float) -> dict[str, Any]:
        # Lists of pairs keep their order in a job's inputs.
        return self.inputs(cutoff, self.kept) | {
            "model": self.model,
            "truth": list(self.truth.items()),
            "priors": self.analysis.priors,
        }

    def _chain_jobs(self, cutoff: float) -> list[Job]:
        """A pilot, which shows how many mocks are needed; shares of those; and the last few."""
        (kept, missing, *_), box = self.operators, self.simulated_side(cutoff)
        linear_cutoff = self.cutoff_ratio * cutoff
        options: dict[str, Any] = {
            "redshift_space": self.rate is not None,
            "epsilon": self.spectrum.variance(linear_cutoff),
            "refinement": 1 if self.accuracy >= FINE else 2,
        }
        cost = MODELS[self.model].estimate_cost(
            kept,
            box=box,
            cutoff=linear_cutoff,
            data_cutoff=cutoff,
            missing=missing,
            ranks=self.ranks,
            **options,
        )
        setup = self._inputs(cutoff) | {
            "simulation_box": box,
            "linear_cutoff": linear_cutoff,
            "options": options,
            "missing": list(self.analysis.missing),
            "accuracy": self.accuracy,
            "precision": self.precision_at(cutoff),
        }
        goal = {"coefficients": self.analysis.missing, "threshold": self.threshold}

        def job(label: str, task: str, more: dict, chains: float, *needs: Job) -> Job:
            return Job(
                label=f"{label}-{cutoff!r}",
                task=f"{TASKS}:{task}",
                inputs=setup | more,
                needs=needs,
                ranks=self.ranks,
                memory_mb=cost.memory_mb,
                seconds=GRADIENTS * chains * cost.seconds,
                detail=f"{box:.0f} Mpc/h box, {cost.grid} grid",
                rule="chains",
            )

        pilot = job("pilot", "pilot", {}, PILOT @ [1 + len(self.analysis.fitted), 2])
        finer = ACCURACY / self.accuracy
        count = min(round(SHARES * finer**2), MOST_SHARES)
        chains = 2 * FEWEST[1] * finer / max(count, 1)
        shares = [
            job(f"mocks{n}", "share", goal | {"share": n, "shares": count}, chains, pilot)
            for n in range(count)
        ]
        labels = {"stages": [each.label for each in (pilot, *shares)]}
        return [pilot, *shares, job("forecast", "forecast", goal | labels, 8, pilot, *shares)]
