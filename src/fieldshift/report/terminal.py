"""What a run says: its notes, its progress, and its answers."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table

from fieldshift.campaign.results import PAGE, read_manifest
from fieldshift.campaign.run import Run

__all__ = ["say", "show_answers", "show_notes", "show_progress", "show_table"]

MOST_ROWS = 40
LOG_SECONDS = 15
"""Between lines of progress, where the output is a file."""

# Users' names are shown as typed, never as markup.
console = Console(markup=False, emoji=False, highlight=False)


def say(text: str = "", style: str | None = None) -> None:
    console.print(text, style=style, soft_wrap=True)


def show_table(columns: Sequence[str], numeric: Sequence[bool], rows: Sequence[list[str]]) -> None:
    """Long notes wrap, but no number is ever cut short to fit the terminal."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    width = 0
    for i, (name, is_number) in enumerate(zip(columns, numeric, strict=True)):
        longest = max((len(row[i]) for row in rows), default=0)
        least = max(min(longest, 40), *map(len, name.split()), 1)
        table.add_column(name, justify="right" if is_number else "left", min_width=least)
        width += least + 2
    for row in rows:
        table.add_row(*row)
    room = console.width if console.is_terminal else 160
    wide = Console(markup=False, emoji=False, highlight=False, width=max(width, room))
    wide.print(table, crop=False)


def show_notes(run: Run) -> None:
    for study, notes in run.notes.items():
        orders = [order for order in run.orders.values() if order.study == study]
        jobs = [order for order in orders if order.rule != "aggregate"]
        ranks = max((order.ranks for order in jobs), default=1)
        state = f"{len(jobs)} job{'s' * (len(jobs) != 1)} to run"
        state += f", on up to {ranks} MPI ranks" if ranks > 1 else ""
        say(f"{study}: {state if jobs else 'tables to make' if orders else 'up to date'}", "bold")
        for note in notes:
            say(f"  {note}")
    if not run.orders:
        say("Nothing to be done.")


@contextmanager
def show_progress(run: Run) -> Iterator[None]:
    """A bar for each study in a terminal; elsewhere, a line now and then."""
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    bars = Progress(*columns, TimeElapsedColumn(), console=console, disable=not console.is_terminal)
    studies = dict.fromkeys(order.study for order in run.orders.values() if order.study)
    tasks = {study: bars.add_task(study, total=1) for study in studies}
    finished, started = threading.Event(), time.monotonic()
    told = dict.fromkeys(studies, (0.0, started))

    def update() -> None:
        for study, task in tasks.items():
            orders = [order for order in run.orders.values() if order.study == study]
            done = sum(order.seconds * run.fraction_done(order.name) for order in orders)
            done /= sum(order.seconds for order in orders)
            bars.update(task, completed=done)
            now, (before, when) = time.monotonic(), told[study]
            if bars.disable and done > before and (done == 1 or now > when + LOG_SECONDS):
                say(f"{now - started:5.0f} s  {study}: {'done' if done == 1 else f'{done:.0%}'}")
                told[study] = done, now

    def watch() -> None:
        while not finished.wait(5 if run.machine.is_cluster else 0.5):
            update()

    watcher = threading.Thread(target=watch, daemon=True)
    with bars:
        watcher.start()
        try:
            yield
        finally:
            finished.set()
            watcher.join()
            update()


def show_answers(run: Run) -> None:
    for study in run.studies:
        manifest = read_manifest(run.results / study)
        say()
        say(study, "bold underline")
        for answer in manifest["answers"]:
            say(f"• {answer}")
        for table in manifest["tables"]:
            if table["headline"]:
                say()
                say(table["title"], "bold")
                say(table["caption"], "dim")
                show_table(table["columns"], table["numeric"], table["rows"][:MOST_ROWS])
                if (more := len(table["rows"]) - MOST_ROWS) > 0:
                    say(f"… and {more} more rows in {study}/{table['files']['CSV']}", "dim")
    say()
    say(f"The report is {run.results / PAGE}", "bold")
