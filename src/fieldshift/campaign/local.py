"""Run studies in this process, on one rank, for notebooks and tests. Makes no report."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fieldshift.campaign import store
from fieldshift.campaign.config import load_config, load_study
from fieldshift.campaign.job import Record
from fieldshift.campaign.lock import locked
from fieldshift.campaign.machine import Machine
from fieldshift.campaign.plan import StudyPlan, plan_page, plan_study
from fieldshift.campaign.results import read_manifest, table_files
from fieldshift.campaign.study import Study
from fieldshift.errors import about

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["Outcome", "run_config", "run_study"]


@dataclass(frozen=True)
class Outcome:
    study: Study
    tables: dict[str, pd.DataFrame]
    """As in the study's CSV files, by name."""
    records: dict[str, Record]
    """What each job returned, by label."""
    computed: list[Path]
    """The batches that were not stored already."""


def run_study(study: Study | Mapping[str, Any], folder: Path | str | None = None) -> Outcome:
    """Run one study.

    Args:
        study: Its block of a config, with paths relative to the current folder.
        folder: Where its batches and tables are kept, and reused from. Default: nowhere.
    """
    if folder is None:
        with tempfile.TemporaryDirectory() as scratch:
            return run_study(study, Path(scratch, "study"))
    folder = Path(folder).absolute()
    plan = _plan(study.keeping_cache(folder) if isinstance(study, Study) else study, folder)
    _set_aside([plan], folder.parent)
    return _run(plan)


def run_config(path: Path | str | None = None, *, full: bool = False) -> dict[str, Outcome]:
    """Run every study of a config, sharing its results folder with ``fieldshift run``.

    Args:
        path: The config file. Default: that of the papers' tables.
        full: Whether to apply its ``full`` blocks.

    Returns:
        The outcome of each study, by name.
    """
    config = load_config(path, full=full)
    plans, outcomes = [], {}
    for name, study in config.studies.items():
        with about(f"study {name}"):
            plans.append(_plan(study, config.results / name))
    with locked(config.results):
        _set_aside(plans, config.results)
        for plan in plans:
            with about(f"study {plan.name}"):
                outcomes[plan.name] = _run(plan)
    return outcomes


def _machine() -> Machine:
    return replace(Machine.here(), has_mpi=False)


def _plan(study: Study | Mapping[str, Any], folder: Path) -> StudyPlan:
    study = study if isinstance(study, Study) else load_study(study).keeping_cache(folder)
    plan = plan_study(study, folder)
    for batch in plan.inventory.schedule(_machine()).pending:
        _machine().check_memory(batch.job)
    return plan


def _set_aside(plans: Sequence[StudyPlan], results: Path) -> None:
    for plan in plans:
        was_shown = bool(read_manifest(plan.figures.folder))
        plan.tables.set_aside_if_outdated()
        plan.figures.set_aside_if_outdated()
        if was_shown and not read_manifest(plan.figures.folder):
            plan_page(results, plans).set_aside_if_outdated()


def _run(plan: StudyPlan) -> Outcome:
    machine = _machine()
    schedule = plan.inventory.schedule(machine)
    for batch in schedule.pending:
        batch.compute(cores=machine.threads(batch.job))
    records = {label: store.join(source) for label, source in schedule.sources.items()}
    tables = plan.study.tables(records)
    if not plan.is_current(plan.tables, schedule):
        files = table_files(plan.study, tables, records)
        plan.tables.publish(files, store.checksums(schedule.sources))
    return Outcome(plan.study, tables, records, [batch.path for batch in schedule.pending])
