"""How a ``dali`` study is divided into tasks, what each may cost, and how they share jobs."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import comb
from typing import Any

import numpy as np

from fieldshift.campaign.job import Job
from fieldshift.campaign.machine import Machine
from fieldshift.dali.analysis import FLOPS
from fieldshift.dali.derivatives.stencil import call_limit
from fieldshift.studies.dali import cobaya_model
from fieldshift.studies.dali.blocks import SCALES
from fieldshift.studies.dali.hosting.function import Part
from fieldshift.studies.dali.problem import DaliProblem
from fieldshift.studies.dali.records import label
from fieldshift.studies.dali.tasks import QUICK

__all__ = ["Planner"]

MOST_CORES = 8
"""That a job asks for by default."""
WORTH_A_JOB = 10
"""Seconds of work. Shorter tasks share a job, since each job starts Python and the model anew."""
OVERHEAD = 0.3
"""fieldshift's own share of the time of a typical call."""
SAMPLE_CALLS = 20_000
"""Typical of one posterior's mean or samples."""
WIDTH_CALLS = 256
"""Typical of its width."""


@dataclass(frozen=True)
class Task:
    """A call of the function ``name`` of ``tasks``."""

    name: str
    label: str
    inputs: dict[str, Any]
    needed: int
    """Model calls."""
    optional: int = 0
    """Those that only a quick model makes."""
    own: float = 0
    """Seconds, besides those of the calls."""
    systematic: str | None = None

    def calls(self, cost: float) -> int:
        return self.needed + self.optional * (cost < QUICK)

    def seconds(self, cost: float) -> float:
        return self.own + self.calls(cost) * cost


class Planner:
    """Makes the ``jobs`` of a study."""

    def __init__(self, study: DaliProblem) -> None:
        self.study, resources = study, study.resources
        self.covariances = {
            f"covariance {place}": each.covariance
            for place, each in enumerate(study.datasets)
            if isinstance(each.covariance, np.ndarray)
        }
        moving = sum(x.size**2 for x in study.datasets if isinstance(x.covariance, Part))
        self.size, self.points = study.space.size, study.points + moving // 2
        self.entries = moving + sum(matrix.size for matrix in self.covariances.values())
        self.vectorized = not moving and all(each.model.vectorized for each in study.datasets)
        typical, whitening = 1e-6 if self.vectorized else 1e-4, self.entries / FLOPS
        self.cost = (resources.seconds_per_call or typical) + whitening
        """Seconds a call. It divides the work, which must be the same in every run."""
        self.timed = (
            resources.seconds_per_call or OVERHEAD * typical + study.timed_call
        ) + whitening
        """The same, for the estimates of time."""
        self.cores = 1 if self.vectorized else min(Machine.here().cores, MOST_CORES)
        self.mean = "mean" in study.estimators

        first = [self._derivatives(), *map(self._unbiased, study.masks)]
        shifts = [self._shifts(cut, name) for cut in study.masks for name in study.systematics]
        if sum(task.seconds(self.cost) for task in first + shifts) < WORTH_A_JOB:
            first, shifts = first + shifts, []
        shared = self._shared_stencil()
        self.first = self._job(first, "dali_derivatives", shared)
        """The job that takes the derivatives, and in a small study does all but the chains."""
        self.jobs = [self.first, *self._packed(shifts, "dali_shifts")]
        if study.mcmc:
            cases = [(name, a) for name in study.systematics for a in study.chained(name)]
            self.jobs += self._packed([self._chain(*case) for case in [(), *cases]], "dali_chains")

    def settings(self, cut: str | None) -> dict[str, Any]:
        """The inputs that make a forecast under a scale cut, or under none."""
        keys = ("check_calls", "series_order", "response_order", "seed")
        settings = {key: getattr(self.study, key) for key in keys}
        settings["keep"] = None if cut is None else self.study.masks[cut]
        observed = [{"data": x.data, "simulations": x.simulations} for x in self.study.datasets]
        wanted = self.study.requirement
        goal = wanted and [wanted.groups, wanted.fraction, wanted.sigma]
        return {"cut": cut, "settings": settings, "observed": observed, "goal": goal}

    def _derivatives(self) -> Task:
        calls = 20 * self.size if self.study.derivatives else call_limit(self.size)
        inputs = {"covariances": self.covariances}
        return Task("derivatives", "derivatives", inputs, calls)

    def _shared_stencil(self) -> tuple[Job, ...]:
        """Jobs that put the derivatives' calls in the cache, if several are to share them."""
        shares = self.study.resources.jobs
        if shares == 1 or self.study.derivatives:
            return ()

        def job(name: str, share: int | None, calls: int, needs: tuple[Job, ...]) -> Job:
            inputs = {"covariances": self.covariances, "share": share, "shares": shares}
            task = Task("stencil", name, inputs, calls)
            return self._job([task], "dali_derivatives", needs)

        steps, calls = job("steps", None, 20 * self.size, ()), call_limit(self.size) // shares
        return tuple(job(label("stencil", k), k, calls, (steps,)) for k in range(shares))

    def _unbiased(self, cut: str) -> Task:
        sampled = any(self.study.sampled(name) for name in self.study.systematics)
        sampled |= self.study.observed and self.study.samples != []
        inputs = self.settings(cut) | {"mean": self.mean, "samples": sampled}
        calls, optional, own = self._checks(
            refits=self.study.observed, means=self.mean, samples=sampled
        )
        wanted = self.study.requirement
        calls += WIDTH_CALLS * bool(wanted and wanted.sigma != "fisher")
        return Task("unbiased", label("unbiased", cut), inputs, calls, optional, own)

    def _shifts(self, cut: str, name: str) -> Task:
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
        inputs = self.settings(cut) | {
            "amplitudes": amplitudes,
            "estimators": sorted(set(study.estimators)),
            "mean": self.mean,
            "samples": study.sampled(name),
            "max_amplitude": study.requirement and study.requirement.max_amplitude,
            "cut_at": (cut_at := [a for a in study.amplitudes_of(name) if a and study.seeks_cut]),
        }
        if study.seeks_cut:
            kind, scales = study.scales_in()
            inputs |= {"scales": scales, "sign": SCALES[kind][1]}
        cost = self._checks(
            refits=len(amplitudes) + 6 * bool(study.requirement) + 6 * len(cut_at),
            means=self.mean * len(amplitudes),
            samples=len(study.sampled(name)),
        )
        return Task("shifts", label("shifts", cut, name), inputs, *cost, name)

    def _chain(self, *case: Any) -> Task:
        """``case`` is a systematic and its amplitude, or empty."""
        assert self.study.mcmc
        name, amplitude = case or (None, 0.0)
        walkers, steps = self.study.mcmc.walkers, self.study.mcmc.steps
        inputs = self.settings(None) | {"walkers": walkers, "steps": steps, "amplitude": amplitude}
        return Task("chain", label("chain", *case), inputs, walkers * steps, 0, 3e-4 * steps, name)

    def _checks(self, *, refits: int, means: int, samples: int) -> tuple[int, int, float]:
        """A ``Task``'s typical cost, within the budget of each check."""
        budget = self.study.check_calls
        thorough = self.mean or self.vectorized or budget is not None
        refit, integral = (1000 if thorough else 6) * self.size, SAMPLE_CALLS
        if budget is not None:
            refit, integral = min(refit, budget), min(integral, budget)
        expanded = 2 * comb(self.size + 3, 3) * self.points / FLOPS
        own = (refits + means + samples) * (0.02 * self.size + SAMPLE_CALLS * expanded)
        return refits * refit + means * integral, max(samples - means, 0) * integral, own

    def _packed(self, tasks: Sequence[Task], rule: str) -> list[Job]:
        groups: list[list[Task]] = []
        for task in tasks:
            if not groups or sum(each.seconds(self.cost) for each in groups[-1]) > WORTH_A_JOB:
                groups.append([])
            groups[-1].append(task)
        return [self._job(group, rule, (self.first,), beside=len(groups)) for group in groups]

    def _job(
        self, tasks: Sequence[Task], rule: str, needs: tuple[Job, ...], *, beside: int = 1
    ) -> Job:
        """Jobs that run ``beside`` one another share the cores."""
        study, others = self.study, f" and {len(tasks) - 1} more" * (len(tasks) > 1)
        names = list(dict.fromkeys(t.systematic for t in tasks if t.systematic is not None))
        listed = [
            (t.name, t.label, t.inputs, None if t.systematic is None else names.index(t.systematic))
            for t in tasks
        ]
        systematics = {"sum": [(1.0, study.systematic(name)) for name in names]}
        cores = study.resources.cores or max(1, self.cores // beside)
        numbers = 8 * comb(self.size + 3, 3) * self.points + 8 * self.entries
        return Job(
            label=tasks[0].label + others,
            task="fieldshift.studies.dali.isolation:run",
            inputs=study.problem | {"tasks": listed, "systematic": systematics},
            code=(cobaya_model.__name__,) if study.cobaya else (),
            rule=rule,
            needs=needs,
            cores=cores,
            memory_mb=300 + 8e-6 * numbers + cores * study.resources.memory_mb,
            seconds=0.3 + sum(task.seconds(self.timed) for task in tasks),
            is_timed=not self.vectorized or bool(study.resources.seconds_per_call),
            detail=f"about {sum(task.calls(self.timed) for task in tasks):,} model calls",
        )
