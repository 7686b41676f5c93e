"""Run studies in this process, on one rank, for notebooks and tests. Makes no report."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fieldshift.campaign import results, store
from fieldshift.campaign.batches import Inventory
from fieldshift.campaign.config import load_config, load_study
from fieldshift.campaign.job import Record
from fieldshift.campaign.lock import locked
from fieldshift.campaign.machine import Machine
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
    """Run one study, given as its block of a config, with paths relative to the current folder.

    Its batches and tables are kept in ``folder``, if there is one, and reused from there.
    """
    if folder is None:
        with tempfile.TemporaryDirectory() as scratch:
            return run_study(study, scratch)
    folder = Path(folder).absolute()
    study = study if isinstance(study, Study) else load_study(study, cache=folder / "cache")
    machine = Machine.here()
    inventory = Inventory(study.jobs(), folder)
    for batch in inventory.pending:
        machine.check_memory(batch.job)
    results.clear(folder)
    for batch in inventory.pending:
        batch.compute(cores=min(batch.job.cores, machine.cores))
    records = {label: store.join(source) for label, source in inventory.sources.items()}
    tables, _ = results.aggregate(study, records, folder)
    return Outcome(study, tables, records, [batch.path for batch in inventory.pending])


def run_config(path: Path | str | None = None, *, full: bool = False) -> dict[str, Outcome]:
    """Run every study of a config, sharing its results folder with ``fieldshift run``."""
    config = load_config(path, full=full)
    outcomes = {}
    with locked(config.results):
        (config.results / results.PAGE).unlink(missing_ok=True)
        for name, study in config.studies.items():
            with about(f"study {name}"):
                outcomes[name] = run_study(study, config.results / name)
    return outcomes
