"""One run of a config: each file that a rule can make, with its inputs and its resources."""

import atexit
import re
import secrets
import shutil
import sys
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from fieldshift.campaign.batches import Batch, Schedule
from fieldshift.campaign.config import Config, kind_of
from fieldshift.campaign.job import Job
from fieldshift.campaign.machine import NO_MPI, Machine, Needs, job_variables
from fieldshift.campaign.plan import MAKERS, StudyPlan, plan_page, plan_studies
from fieldshift.campaign.results import OWN, Product
from fieldshift.campaign.scratch import BatchWork, Scratch, StageWork
from fieldshift.campaign.standby import start_standby
from fieldshift.errors import InputError, about

__all__ = ["SCRATCH", "Request", "Run", "Step", "Watcher"]

SCRATCH = Path(".snakemake/fieldshift")
FULL_DISK_BYTES = 5_000_000


@dataclass
class Request:
    """A config, checked against its results, and how to run it."""

    config: Config
    plans: list[StudyPlan]
    shown: list[StudyPlan]
    """The studies of the report: those to run, and any others that are finished."""
    launcher: str | None = None
    page: Product = field(init=False)
    _has_standby: bool = field(default=False, init=False)

    def __post_init__(self) -> None:
        self.page = plan_page(self.config.results, self.shown)
        self.page.require_room()

    @classmethod
    def of(cls, config: Config) -> "Request":
        plans = plan_studies(config)
        return cls(config, plans, plans)

    @property
    def is_finished(self) -> bool:
        manifests = [plan.figures.folder / plan.figures.names[0] for plan in self.shown]
        return all(plan.is_finished for plan in self.plans) and self.page.is_current(manifests)

    @cached_property
    def scratch(self) -> Scratch:
        """A new one, which lasts as long as this process."""
        folder = SCRATCH / f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}"
        folder.mkdir(parents=True)
        atexit.register(shutil.rmtree, folder.absolute(), ignore_errors=True)
        return Scratch(folder)

    def stand_by(self) -> None:
        """Start the process that makes the tables, figures and page, unless it has been."""
        if not self._has_standby:
            due = [self.config.blocks[plan.name] for plan in self.plans if not plan.is_finished]
            functions = [*MAKERS.values(), *(kind_of(block).section for block in due)]
            modules = [name.partition(":")[0] for name in functions]
            start_standby(self.scratch.standby, modules, job_variables(local=True))
            self._has_standby = True


@dataclass(frozen=True)
class Step:
    """One job of Snakemake's."""

    rule: str
    study: str
    outputs: Sequence[Path]
    inputs: Sequence[Path]
    log: Path
    """Its benchmark is beside it, as ``.tsv``."""
    needs: Needs
    work: Path
    is_done: bool
    products: Sequence[Product] = ()
    """What it outdates, if it is not done."""


class Run:
    """The steps of a request on a machine. Making one changes nothing in the results."""

    def __init__(self, request: Request, machine: Machine, *, afresh: bool = False) -> None:
        self.results, self.machine = request.config.results, machine
        self.launcher = request.launcher
        self.scratch = request.scratch
        self.steps: dict[tuple[str, str], Step] = {}
        """By the study, and the batch's name or the stage."""
        self.notes: dict[str, list[str]] = {}
        self._pending: dict[str, list[Job]] = {}
        schedules = [plan.inventory.schedule(machine) for plan in request.plans]
        for plan, schedule in zip(request.plans, schedules, strict=True):
            with about(f"study {plan.name}"):
                self._check(plan, schedule, needs_mpi=not request.config.is_default)
        for plan, schedule in zip(request.plans, schedules, strict=True):
            self._add_batches(plan, schedule, afresh)
            self._add_stages(plan, schedule, request)
        self._add_report(request)

    def check_memory(self) -> None:
        for study, jobs in self._pending.items():
            with about(f"study {study}"):
                for job in jobs:
                    self.machine.check_memory(job)

    def failure(self, failed: Sequence[tuple[Sequence[str], str]] = ()) -> str:
        """Why the run failed.

        Args:
            failed: For each job that failed, its logs and what its executor said.
        """
        for folder in (self.results, self.scratch.folder):
            if folder.exists() and shutil.disk_usage(folder).free < FULL_DISK_BYTES:
                return f"No space left on the disk that holds {folder.absolute()}."
        causes, by_log = self.scratch.errors(), {s.log: s for s in self.steps.values()}
        for logs, reason in failed:
            step = by_log.get(Path(logs[0]).absolute()) if logs else None
            if step and not self.scratch.file(step.outputs[0], "error").exists():
                said = step.log.read_text(errors="replace") if step.log.exists() else ""
                cause = reason.partition("sbatch call")[0].strip() or "A job was killed."
                where = [f"Its log is {step.log}", *said.splitlines()[-15:]] if said.strip() else []
                subject = f"study {step.study}: " if step.study else ""
                causes.append("\n".join([subject + cause, *where]))
        return "\n".join(list(dict.fromkeys(causes))[:3])

    def _check(self, plan: StudyPlan, schedule: Schedule, *, needs_mpi: bool) -> None:
        """Refuse work that can't run, and note work that will run on fewer ranks."""
        machine = self.machine
        jobs = self._pending[plan.name] = list(
            {b.job.label: b.job for b in schedule.pending}.values()
        )
        notes = [f"{b.path} is damaged." for b in schedule.pending if b.path.exists()]
        for job in jobs:
            if (ranks := machine.ranks(job)) == job.ranks:
                continue
            if needs_mpi and not machine.has_mpi:
                raise InputError(f"`ranks: {job.ranks}` needs MPI, and {NO_MPI}")
            cause = f"the run has {ranks} core{'s' * (ranks > 1)}"
            notes.append(
                f"Using {ranks} of the {job.ranks} ranks asked for, because "
                f"{cause if machine.has_mpi else 'MPI is not installed'}. The results are the same."
            )
        self.notes[plan.name] = [*plan.notes, *dict.fromkeys(notes)]

    def check_submission(self) -> None:
        """Refuse what Snakemake would garble in the command of a cluster's job."""
        if re.search(r"[\s'\"$&;()]", sys.executable):
            raise InputError(
                f"Snakemake cannot submit jobs for the Python at {sys.executable}. "
                "Install fieldshift, or put the clone, in a path with no blanks or quotes."
            )
        for study, jobs in self._pending.items():
            if jobs and re.search(r"[,'\"$`\\%]", study):
                raise InputError(
                    f"study {study}: Snakemake cannot submit jobs for this name. Rename the study, "
                    "with none of , ' \" $ ` \\ %"
                )

    def _add_batches(self, plan: StudyPlan, schedule: Schedule, afresh: bool) -> None:
        by_job: dict[str, list[Batch]] = defaultdict(list)
        for batch in schedule.batches:
            by_job[batch.job.label].append(batch)
        for label, batches in by_job.items():
            draws = {batch.path.name: batch.draws for batch in batches}
            todo = BatchWork(plan.name, batches[0], draws, afresh)
            work = self.scratch.write((plan.name, label), "job", todo)
            inputs = [path for source in batches[0].needs.values() for path, _ in source]
            for batch in batches:
                self.steps[plan.name, batch.path.stem] = Step(
                    rule=batch.job.rule_name,
                    study=plan.name,
                    outputs=[batch.path],
                    inputs=inputs,
                    log=self._log(plan.name, batch.path.stem),
                    needs=self.machine.needs(batch.job, batch.seconds),
                    work=work,
                    is_done=batch.path in plan.inventory.checksums,
                )

    def _add_stages(self, plan: StudyPlan, schedule: Schedule, request: Request) -> None:
        arguments = {
            "block": request.config.blocks[plan.name],
            "config_folder": request.config.folder,
            "sources": schedule.sources,
            "tables": plan.tables,
        }
        batches = [batch.path for batch in schedule.batches]
        products = [plan.tables, plan.figures, request.page]
        is_done = plan.is_current(plan.tables, schedule)
        self._add_stage(plan.name, plan.tables, arguments, batches, is_done, products)
        # Tables whose names are not known in advance are made along with the figures.
        is_done = plan.is_current(plan.figures, schedule) and (is_done or bool(plan.tables.names))
        arguments = arguments | {"figures": plan.figures, "notes": plan.notes}
        self._add_stage(plan.name, plan.figures, arguments, batches, is_done, products)

    def _add_report(self, request: Request) -> None:
        stages = [
            self.steps[p.name, stage] for p in request.plans for stage in ("tables", "figures")
        ]
        inputs = [path for step in stages for path in step.outputs]
        arguments = {"page": request.page, "studies": [plan.name for plan in request.shown]}
        self._add_stage("", request.page, arguments, inputs, request.is_finished, [request.page])

    def _add_stage(
        self,
        study: str,
        product: Product,
        arguments: dict,
        inputs: list[Path],
        is_done: bool,
        outdated: list[Product],
    ) -> None:
        todo = StageWork(study, MAKERS[product.stage], arguments)
        self.steps[study, product.stage] = Step(
            rule=product.stage,
            study=study,
            outputs=[product.folder / name for name in product.names],
            inputs=inputs,
            log=self._log(study, product.stage),
            needs=Needs(seconds=2),
            work=self.scratch.write((study, product.stage), "stage", todo),
            is_done=is_done,
            products=outdated,
        )

    def _log(self, study: str, name: str) -> Path:
        return self.results / OWN / "logs" / study / f"{name}.log"


class Watcher:
    """Whoever tells the user how a run is going."""

    run: Run | None = None
    """Once its jobs are about to start."""

    def started(self, run: Run) -> None:
        pass

    def succeeded(self, run: Run) -> None:
        pass

    def failed(self, run: Run) -> None:
        pass
