"""What each study of a config needs, and how much of that is there already."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fieldshift.campaign.batches import Inventory, Schedule
from fieldshift.campaign.code import trace_code
from fieldshift.campaign.config import Config, kind_of
from fieldshift.campaign.fingerprint import fingerprint
from fieldshift.campaign.machine import Machine
from fieldshift.campaign.results import MANIFEST, PAGE, Product
from fieldshift.campaign.store import FORMAT
from fieldshift.campaign.study import Study
from fieldshift.errors import about

__all__ = ["MAKERS", "StudyPlan", "plan_page", "plan_studies", "plan_study"]

MAKERS = {
    "tables": "fieldshift.report.build:make_tables",
    "figures": "fieldshift.report.build:make_figures",
    "report": "fieldshift.report.page:make_page",
}


@dataclass(frozen=True)
class StudyPlan:
    name: str
    study: Study
    inventory: Inventory
    notes: list[str]
    tables: Product
    figures: Product

    def is_current(self, product: Product, schedule: Schedule | None = None) -> bool:
        """Whether its tables, or its figures, were made from these settings and these batches."""
        schedule = schedule or self.inventory.schedule(Machine.cluster())
        checksums = [self.inventory.checksums.get(batch.path, "") for batch in schedule.batches]
        return not schedule.pending and product.is_current(checksums)

    @property
    def is_finished(self) -> bool:
        return self.is_current(self.tables) and self.is_current(self.figures)


def plan_study(study: Study, folder: Path, block: Mapping[str, Any] | None = None) -> StudyPlan:
    """Check all of a study's input, and look at what its folder holds. Changes nothing.

    Args:
        study: The validated settings.
        folder: Where its results go.
        block: The study as its config has it, if it is to be shown in a report.
    """
    own = f"{type(study).__module__}:{type(study).__name__}"
    roots = (
        [] if type(study).__module__ == "__main__" else [own],
        [] if block is None else [kind_of(block).section, MAKERS["figures"]],
    )
    with ThreadPoolExecutor(1) as meanwhile:  # the jobs may wait for a user's model
        traced, jobs = meanwhile.map(trace_code, roots), study.jobs()
    tables_code, figures_code = traced
    inventory, notes = Inventory(jobs, folder), list(study.notes())
    stamp = fingerprint(
        FORMAT,
        study.model_dump(exclude={"ranks", "title"}),
        [(label, inventory.keys[label], job.draws) for label, job in inventory.jobs.items()],
        tables_code.digest,
    )
    tables = Product("tables", folder, [f"{name}.csv" for name in study.table_names()], stamp)
    style = fingerprint(figures_code.digest, notes, study.title, kind_of(block)) if block else ""
    figures = Product("figures", folder, [MANIFEST], stamp, style)
    tables.require_room()
    if block is not None:
        figures.require_room()
    return StudyPlan(folder.name, study, inventory, notes, tables, figures)


def plan_studies(config: Config) -> list[StudyPlan]:
    plans = []
    for name, study in config.studies.items():
        with about(f"study {name}"):
            plans.append(plan_study(study, config.results / name, config.blocks[name]))
    return plans


def plan_page(results: Path, plans: Sequence[StudyPlan]) -> Product:
    """The report that shows these studies."""
    stamp = fingerprint([(plan.name, plan.tables.stamp) for plan in plans])
    code = trace_code([MAKERS["report"].partition(":")[0]])
    style = fingerprint(code.digest, [plan.figures.style for plan in plans])
    return Product("report", results, [PAGE], stamp, style)
