"""How a ``dali`` study is divided into jobs, and what each may cost."""

from __future__ import annotations

from math import comb
from typing import TYPE_CHECKING, Any

from fieldshift.campaign.job import Job
from fieldshift.campaign.machine import Machine
from fieldshift.dali.derivatives.stencil import call_limit
from fieldshift.dali.forecast import CHECK_SECONDS, FLOPS
from fieldshift.studies.dali.records import label

if TYPE_CHECKING:
    from fieldshift.studies.dali.problem import DaliProblem

__all__ = ["plan_jobs"]

HERE = "fieldshift.studies.dali"
RULES = {
    "stencil": "dali_derivatives",
    "derivatives": "dali_derivatives",
    "unbiased": "dali_shifts",
    "shifts": "dali_shifts",
    "chain": "dali_chains",
}
MOST_CORES = 8
"""That a job asks for by default."""


def plan_jobs(study: DaliProblem) -> list[Job]:
    planner = _Planner(study)
    jobs = [derivatives := planner.derivatives()]
    for cut in study.masks:
        jobs.append(unbiased := planner.unbiased(cut, derivatives))
        jobs += [planner.shifts(cut, name, (derivatives, unbiased)) for name in study.systematics]
    if study.mcmc:
        cases = [(name, a) for name in study.systematics for a in study.chained(name)]
        jobs += [planner.chain(case, derivatives) for case in [(), *cases]]
    if study.paper:
        jobs += [planner.paper(name, derivatives) for name in study.systematics]
    return jobs


class _Planner:
    def __init__(self, study: DaliProblem) -> None:
        self.study, resources = study, study.resources
        self.size, self.points = study.space.size, len(study.matrix)
        self.cost = resources.seconds_per_call or (1e-6 if study.vectorized else 1e-4)
        self.cost += study.matrix.size / FLOPS
        automatic = 1 if study.vectorized else min(Machine.here().cores, MOST_CORES)
        self.cores = resources.cores or automatic
        # Checks that run side by side need no pools of their own.
        checks = len(study.masks) * len(study.systematics)
        self.check_cores = resources.cores or max(1, automatic // checks)
        self.mean = "mean" in study.estimators

    def derivatives(self) -> Job:
        study, calls, shares = self.study, call_limit(self.size), self.study.resources.jobs
        inputs = study.problem | {"covariance": study.matrix}
        # Derived parameters reach the steps only through constraints.
        inputs["derived"] = study.derived if study.constraints else {}
        needs: tuple[Job, ...] = ()
        if study.derivatives:
            calls = 1
        elif shares > 1:
            steps = self._calls("steps", "stencil", inputs | {"share": None}, 15 * self.size, ())
            needs = tuple(
                self._calls(
                    label("stencil", share),
                    "stencil",
                    inputs | {"share": share, "shares": shares},
                    -(-calls // shares),
                    (steps,),
                )
                for share in range(shares)
            )
        return self._calls("derivatives", "derivatives", inputs, 0 if needs else calls, needs)

    def unbiased(self, cut: str, derivatives: Job) -> Job:
        sampled = any(self.study.sampled(name) for name in self.study.systematics)
        inputs = self._inputs(cut) | {"mean": self.mean, "samples": sampled}
        seconds = self._seconds(0, self.mean or sampled)
        return self._job(
            label("unbiased", cut), "unbiased", inputs, (derivatives,), seconds, self.cores
        )

    def shifts(self, cut: str, name: str, needs: tuple[Job, ...]) -> Job:
        study = self.study
        # The non-additive part of a sum needs each of its parts at the matching amplitude.
        in_sums = [
            weight * amplitude
            for whole, block in study.systematics.items()
            for weight, part in block.parts
            for amplitude in study.amplitudes_of(whole)
            if part == name
        ]
        amplitudes = sorted({*study.amplitudes_of(name), *in_sums})
        inputs = self._inputs(cut) | {
            "systematic": study.systematic(name),
            "amplitudes": amplitudes,
            "estimators": sorted(set(study.estimators)),
            "mean": self.mean,
            "samples": study.sampled(name),
            "requirement": study.requirement and study.requirement.model_dump(),
        }
        refits = len(amplitudes) + (6 if study.requirement else 0)
        seconds = self._seconds(refits, len(amplitudes if self.mean else study.sampled(name)))
        return self._job(
            label("shifts", cut, name), "shifts", inputs, needs, seconds, self.check_cores
        )

    def chain(self, case: tuple, derivatives: Job) -> Job:
        """``case`` is a systematic and its amplitude, or empty."""
        assert self.study.mcmc
        walkers, steps = self.study.mcmc.walkers, self.study.mcmc.steps
        inputs = self._inputs(None) | {"walkers": walkers, "steps": steps, "amplitude": 0.0}
        if case:
            inputs |= {"systematic": self.study.systematic(case[0]), "amplitude": case[1]}
        seconds = steps * (4e-4 + walkers * self.cost)
        name, detail = label("chain", *case), f"{walkers} walkers × {steps:,} steps"
        return self._job(name, "chain", inputs, (derivatives,), seconds, self.check_cores, detail)

    def paper(self, name: str, derivatives: Job) -> Job:
        assert self.study.paper
        grid, amplitudes = self.study.paper.grid, self.study.amplitudes_of(name)
        inputs = self._inputs(None) | {"grid": grid, "amplitudes": amplitudes}
        return Job(
            label=label("paper", name),
            task="fieldshift.studies.papers.dali_tasks:reproduce",
            inputs=inputs | {"systematic": self.study.systematic(name)},
            rule="dali_paper",
            needs=(derivatives,),
            seconds=len(amplitudes) * (0.15 + 1e-7 * grid**2),
            detail=f"{2 * grid - 1}² grids",
        )

    def _inputs(self, cut: str | None) -> dict[str, Any]:
        study = self.study
        keys = ("simulations", "check_calls", "series_order", "response_order", "seed")
        settings = {key: getattr(study, key) for key in keys}
        settings["keep"] = None if cut is None else study.masks[cut]
        return study.problem | {"cut": cut, "settings": settings}

    def _calls(
        self, name: str, task: str, inputs: dict[str, Any], calls: int, needs: tuple[Job, ...]
    ) -> Job:
        detail = f"up to {calls:,} model calls" if calls else ""
        return self._job(name, task, inputs, needs, 0.1 + calls * self.cost, self.cores, detail)

    def _seconds(self, refits: int, integrals: int) -> float:
        """Typical counts of calls, within the budget of each check."""
        refit, integral = 1000 * self.size * self.cost, 50_000 * self.cost
        longest = max(CHECK_SECONDS, 200 * self.size * self.cost)
        if self.study.check_calls is not None:
            longest = self.study.check_calls * self.cost
        overhead = 0.05 * self.size * (refits + integrals)
        return 0.1 + overhead + refits * min(refit, longest) + integrals * min(integral, longest)

    def _job(
        self,
        name: str,
        task: str,
        inputs: dict[str, Any],
        needs: tuple[Job, ...],
        seconds: float,
        cores: int,
        detail: str = "",
    ) -> Job:
        numbers = 8 * comb(self.size + 3, 3) * self.points + 8 * self.study.matrix.size
        return Job(
            label=name,
            task=f"{HERE}.tasks:{task}",
            inputs=inputs,
            rule=RULES[task],
            needs=needs,
            cores=cores,
            memory_mb=300 + 8e-6 * numbers + cores * self.study.resources.memory_mb,
            seconds=seconds,
            detail=detail,
        )
