"""What a run says: its notes, its progress, and its answers."""

import io
import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table

from fieldshift.campaign.results import PAGE, read_manifest
from fieldshift.campaign.run import Run, Step, Watcher

__all__ = ["Bars", "Messages", "say", "show_answers", "show_table"]

MOST_LINES = 50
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
    """Each study's first answer, and as much more as fits on a screen."""
    manifests = [read_manifest(results / study) for study in studies]
    parts = [list(_parts(manifest)) for manifest in manifests]
    shown = [min(1, len(each)) for each in parts]
    room = MOST_LINES - 2 - sum(2 + sum(height for height, _ in each[:1]) for each in parts)
    for place in range(1, max(map(len, parts))):
        for n, each in enumerate(parts):
            if shown[n] == place < len(each) and each[place][0] <= room:
                shown[n], room = place + 1, room - each[place][0]
    for study, manifest, each, count in zip(studies, manifests, parts, shown, strict=True):
        left = max(0, len(manifest["answers"]) - count)
        title = study if manifest["title"] == study else f"{study}: {manifest['title']}"
        say()
        say(title + f" ({left} more in the report)" * bool(left), "bold")
        for _, show in each[:count]:
            show()
    say()
    say(f"The report is {results / PAGE}", "bold")


def _parts(manifest: Mapping[str, Any]) -> Iterator[tuple[int, Callable[[], None]]]:
    """The lines that each answer and each headline table takes, and how to show it."""
    for answer in manifest["answers"]:
        yield _height(say, f"• {answer}")
    for table in manifest["tables"]:
        if table["headline"]:
            yield _height(_show_headline, table)


def _height(show: Callable[[Any], None], subject: Any) -> tuple[int, Callable[[], None]]:
    with redirect_stdout(io.StringIO()) as shown:
        show(subject)
    width = console.width if console.is_terminal else math.inf
    lines = shown.getvalue().splitlines()
    return sum(math.ceil(len(line) / width) or 1 for line in lines), partial(show, subject)


def _show_headline(table: Mapping[str, Any]) -> None:
    say(table["title"], "bold")
    say(table["caption"], "dim")
    show_table(table["columns"], table["numeric"], table["rows"])


def _steps_left(run: Run, study: str) -> list[Step]:
    return [s for s in run.steps.values() if s.study == study and s.outputs and not s.is_done]
