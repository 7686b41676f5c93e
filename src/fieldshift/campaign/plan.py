"""What each study of a config needs, and how much of that is there already."""

from dataclasses import dataclass
from pathlib import Path

from fieldshift.campaign import results
from fieldshift.campaign.batches import Inventory
from fieldshift.campaign.config import Config
from fieldshift.campaign.fingerprint import fingerprint, source_fingerprint
from fieldshift.campaign.machine import NO_MPI, Machine
from fieldshift.campaign.store import FORMAT
from fieldshift.errors import InputError, about

__all__ = ["StudyPlan", "check_machine", "plan_studies"]


@dataclass(frozen=True)
class StudyPlan:
    name: str
    folder: Path
    inventory: Inventory
    stamp: str
    """A hash of everything that decides the study's tables and figures."""
    is_current: bool
    notes: list[str]


def plan_studies(config: Config, *, afresh: bool = False) -> list[StudyPlan]:
    """Check all input and look at what is stored. Changes nothing. ``afresh`` ignores the store."""
    plans = []
    for name, study in config.studies.items():
        folder = config.results / name
        with about(f"study {name}"):
            inventory = Inventory(study.jobs(), folder, afresh=afresh)
            notes = list(study.notes())
        stamp = fingerprint(
            FORMAT,
            study.model_dump(exclude={"ranks"}),
            [(label, inventory.keys[label], job.draws) for label, job in inventory.jobs.items()],
            source_fingerprint(["fieldshift"]),
        )
        current = not inventory.pending and results.is_current(folder, stamp)
        plans.append(StudyPlan(name, folder, inventory, stamp, current, notes))
    return plans


def check_machine(plan: StudyPlan, machine: Machine, *, needs_mpi: bool) -> list[str]:
    """Refuse work that can't run, and return notes on work that will run on fewer ranks."""
    notes = set()
    with about(f"study {plan.name}"):
        for job in {batch.job.label: batch.job for batch in plan.inventory.pending}.values():
            machine.check_memory(job)
            ranks = machine.ranks(job)
            if ranks == job.ranks:
                continue
            if needs_mpi and not machine.has_mpi:
                raise InputError(f"`ranks: {job.ranks}` needs MPI, and {NO_MPI}")
            cause = f"the run has {ranks} core{'s' * (ranks > 1)}"
            notes.add(
                f"Using {ranks} of the {job.ranks} ranks asked for, because "
                f"{cause if machine.has_mpi else 'MPI is not installed'}. The results are the same."
            )
    return sorted(notes)
