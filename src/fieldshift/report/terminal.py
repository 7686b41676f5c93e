"""What a run says: its notes, its progress, and its answers."""

import threading
import time
from collections.abc import Sequence
from pathlib import Path

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table

from fieldshift.campaign.results import PAGE, read_manifest
from fieldshift.campaign.run import Run, Step, Watcher

__all__ = ["Bars", "Messages", "say", "show_answers", "show_table"]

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


class Messages(Watcher):
    """What a plain ``snakemake`` command says, between Snakemake's own lines."""

    def started(self, run: Run) -> None:
        show_notes(run)

    def succeeded(self, run: Run) -> None:
        if run.scratch.fraction_done(run.results / PAGE):
            show_answers(run.results, list(run.notes))

    def failed(self, run: Run) -> None:
        if cause := run.failure():
            say(f"Error: {cause}")


class Bars(Watcher):
    """``fieldshift run``: a bar for each study in a terminal; elsewhere, a line now and then."""

    def __init__(self) -> None:
        self._finished = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def started(self, run: Run) -> None:
        show_notes(run)
        self._thread.start()

    def close(self) -> None:
        self._finished.set()
        if self._thread.is_alive():
            self._thread.join()

    def _watch(self) -> None:
        run = self.run
        assert run
        columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
        quiet = not console.is_terminal
        steps = {study: todo for study in run.notes if (todo := _steps_left(run, study))}
        started, is_last = time.monotonic(), False
        told = dict.fromkeys(steps, (0.0, started))
        with Progress(*columns, TimeElapsedColumn(), console=console, disable=quiet) as bars:
            tasks = {study: bars.add_task(study, total=1) for study in steps}
            while not is_last:
                is_last = self._finished.wait(5 if run.machine.is_cluster else 0.5)
                for study, todo in steps.items():
                    parts = [
                        (s.needs.seconds, run.scratch.fraction_done(s.outputs[0])) for s in todo
                    ]
                    done = sum(t * part for t, part in parts) / sum(t for t, _ in parts)
                    bars.update(tasks[study], completed=done)
                    now, (before, when) = time.monotonic(), told[study]
                    if quiet and done > before and (done == 1 or now > when + LOG_SECONDS):
                        state = "done" if done == 1 else f"{done:.0%}"
                        say(f"{now - started:5.0f} s  {study}: {state}")
                        told[study] = done, now


def show_notes(run: Run) -> None:
    for study, notes in run.notes.items():
        steps = _steps_left(run, study)
        jobs = [step for step in steps if step.rule not in ("tables", "figures")]
        ranks = max((step.needs.ranks for step in jobs), default=1)
        state = f"{len(jobs)} job{'s' * (len(jobs) != 1)} to run"
        state += f", on up to {ranks} MPI ranks" if ranks > 1 else ""
        say(f"{study}: {state if jobs else 'tables to make' if steps else 'up to date'}", "bold")
        for note in notes:
            say(f"  {note}")


def show_answers(results: Path, studies: Sequence[str]) -> None:
    for study in studies:
        manifest = read_manifest(results / study)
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
    say(f"The report is {results / PAGE}", "bold")


def _steps_left(run: Run, study: str) -> list[Step]:
    return [s for s in run.steps.values() if s.study == study and s.outputs and not s.is_done]
