"""One run of a campaign: its orders, and the scratch folder through which jobs hear of them.

Snakemake is given only the work that is left, as marker files in a folder that is new each run.
So it never deletes a result, and what a kill leaves of its own locks and markers is never in the
way. A job reads its order from that folder, so editing the config doesn't change a running one.
"""

import pickle
import re
import secrets
import shutil
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from fieldshift.campaign import results
from fieldshift.campaign.config import Config
from fieldshift.campaign.fingerprint import fingerprint, source_fingerprint
from fieldshift.campaign.lock import locked
from fieldshift.campaign.machine import Machine
from fieldshift.campaign.orders import Order, pack
from fieldshift.campaign.plan import StudyPlan, check_machine, plan_studies
from fieldshift.errors import InputError
from fieldshift.files import slug, write_whole

__all__ = ["RUNS", "Run", "find_run", "prepare_run"]

RUNS = Path(".snakemake/fieldshift")
LAST_ORDER = "report"
FULL_DISK_BYTES = 5_000_000

_prepared: dict[str, "Run"] = {}
_leash = ExitStack()
"""Holds the lock on the run's folder. Local jobs end when it is let go."""


@dataclass(frozen=True)
class Run:
    name: str
    results: Path
    studies: Sequence[str]
    machine: Machine
    orders: Mapping[str, Order]
    """By name. Their work is left out: each job reads its own from the folder."""
    notes: Mapping[str, Sequence[str]]
    """By study."""

    @property
    def folder(self) -> Path:
        return RUNS / self.name

    @property
    def targets(self) -> list[str]:
        """What to ask of Snakemake; nothing, if all is up to date."""
        return [str(self.file(LAST_ORDER, "done"))] if self.orders else []

    @property
    def succeeded(self) -> bool:
        return all(Path(target).exists() for target in self.targets)

    def file(self, order: str, suffix: str) -> Path:
        """An order's ``order``, ``progress``, ``log``, ``error`` or ``done`` file."""
        return self.folder / self.orders[order].rule / f"{order}.{suffix}"

    def fraction_done(self, order: str) -> float:
        if self.file(order, "done").exists():
            return 1.0
        with suppress(OSError, ValueError):
            return min(float(self.file(order, "progress").read_text()), 0.99)
        return 0.0

    def stop_local_jobs(self) -> None:
        _leash.close()

    def failure(self) -> str:
        """Why the run failed, as far as its jobs could say."""
        causes = dict.fromkeys(path.read_text() for path in sorted(self.folder.glob("*/*.error")))
        for folder in (self.results, self.folder):
            if folder.exists() and shutil.disk_usage(folder).free < FULL_DISK_BYTES:
                return f"No space left on the disk that holds {folder.absolute()}."
        for name, order in self.orders.items():
            log = self.file(name, "log")
            if not causes and log.exists() and not self.file(name, "done").exists():
                last = "\n".join(log.read_text(errors="replace").strip().splitlines()[-15:])
                causes[
                    f"study {order.study}: a job was killed, or could not start. If it ran out of "
                    f"memory or time, give it more. Its log is {log}\n{last}".strip()
                ] = None
        return "\n".join(list(causes)[:3]) or "Snakemake stopped; its log is in .snakemake/log."


def find_run(name: str) -> Run:
    """A run that this process prepared or, in a cluster's job, that the submitting one did."""
    if name not in _prepared:
        _prepared[name] = pickle.loads((RUNS / name / "run.pickle").read_bytes())
    return _prepared[name]


@contextmanager
def prepare_run(
    config: Config, machine: Machine, *, afresh: bool = False, dry: bool = False
) -> Iterator[Run]:
    """Lock the results, check all input, clear what is outdated and write the orders.

    ``afresh`` computes everything again. A ``dry`` run touches no file.
    """
    if machine.is_cluster and re.search(r"[\s'\"$&;()]", sys.executable):
        raise InputError(
            f"Snakemake cannot submit jobs for the Python at {sys.executable}. "
            "Install fieldshift, or put the clone, in a path with no blanks, quotes or brackets."
        )
    with ExitStack() as stack:
        # Bad input should leave no folder behind, but an existing one is locked before it is read.
        existed = config.results.exists()
        if existed and not dry:
            stack.enter_context(locked(config.results))
        plans = plan_studies(config, afresh=afresh)
        notes = {
            plan.name: [
                *plan.notes,
                *(f"{path} is damaged." for path in plan.inventory.rejected if not afresh),
                *check_machine(plan, machine, needs_mpi=not config.is_default),
            ]
            for plan in plans
        }
        orders = _orders(config, plans, machine)
        run = Run(
            name=time.strftime("%Y%m%d-%H%M%S-") + secrets.token_hex(3),
            results=config.results,
            studies=list(config.studies),
            machine=machine,
            orders={order.name: replace(order, batches=(), call=None) for order in orders},
            notes=notes,
        )
        _prepared[run.name] = run
        if orders and not dry:
            if not existed:
                stack.enter_context(locked(config.results))
            _clear_outdated(config, plans)
            write_whole(run.folder / "run.pickle", pickle.dumps(run))
            for order in orders:
                write_whole(run.file(order.name, "order"), pickle.dumps(order))
            if not machine.is_cluster:
                stack.enter_context(_leash).enter_context(locked(run.folder))
        yield run
        if run.succeeded:
            shutil.rmtree(run.folder, ignore_errors=True)


def _orders(config: Config, plans: Sequence[StudyPlan], machine: Machine) -> list[Order]:
    orders = []
    for number, plan in enumerate(plans, 1):
        if plan.is_current:
            continue
        batches = pack(plan.name, plan.inventory.pending, machine, prefix=str(number))
        arguments = {
            "block": config.blocks[plan.name],
            "config_folder": config.folder,
            "sources": plan.inventory.sources,
            "folder": plan.folder,
            "stamp": plan.stamp,
            "notes": plan.notes,
        }
        aggregate = Order(
            rule="aggregate",
            name=f"{number}-{slug(plan.name)}",
            study=plan.name,
            after=tuple(order.name for order in batches),
            seconds=4,
            call=("fieldshift.report.build:build_study", arguments),
        )
        orders += [*batches, aggregate]

    code = source_fingerprint(["fieldshift.report.page"])
    stamp = fingerprint([(plan.name, plan.stamp) for plan in plans], code)
    if not orders and results.page_is_current(config.results, stamp):
        return []
    arguments = {"folder": config.results, "studies": list(config.studies), "stamp": stamp}
    page = Order(
        rule="page",
        name=LAST_ORDER,
        study="",
        after=tuple(order.name for order in orders if order.rule == "aggregate"),
        call=("fieldshift.report.page:write_page", arguments),
    )
    return [*orders, page]


def _clear_outdated(config: Config, plans: Sequence[StudyPlan]) -> None:
    """If the run then fails, no table of other inputs is left to be taken for its result."""
    (config.results / results.PAGE).unlink(missing_ok=True)
    for plan in plans:
        if not plan.is_current:
            results.clear(plan.folder)
        for path in plan.inventory.rejected:
            path.unlink(missing_ok=True)
