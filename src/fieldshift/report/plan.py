"""``fieldshift plan``: what each study will cost, before anything is run."""

from collections.abc import Iterable, Sequence

from fieldshift.campaign.batches import Batch, Schedule
from fieldshift.campaign.machine import Machine, format_memory, slowness
from fieldshift.campaign.plan import StudyPlan
from fieldshift.report.terminal import say, show_table

__all__ = ["predicted_seconds", "show_plan"]

COLUMNS = ("job", "size", "draws", "ranks", "memory", "each rank", "batches left", "time left")
MOST_ROWS = 20
# The seconds that it takes to start a batch, and to make the tables and figures of a study.
START, REPORT = 0.6, 1.8


def predicted_seconds(plan: StudyPlan, schedule: Schedule) -> float:
    """What is left of a study, on one core of this computer."""
    report = 0 if plan.is_finished else REPORT * slowness()
    return report + _core_seconds(schedule.pending)


def show_plan(plans: Sequence[StudyPlan], machine: Machine) -> None:
    total = 0.0
    for plan in plans:
        say(plan.name, "bold underline")
        for note in plan.notes:
            say(note)
        schedule = plan.inventory.schedule(machine)
        rows = [_row(plan, schedule, label) for label in list(plan.inventory.jobs)[:MOST_ROWS]]
        show_table(COLUMNS, [False] * 2 + [True] * 6, rows)
        if (more := len(plan.inventory.jobs) - MOST_ROWS) > 0:
            say(f"… and {more} more", "dim")
        say(_summary(plan, machine))
        say()
        total += predicted_seconds(plan, schedule)
    say(
        f"In all, about {_duration(total)} of one core, or "
        f"{_duration(total / machine.cores)} on the {machine.cores} here.",
        "bold",
    )
    say("These are predictions, which take ranks to scale perfectly.", "dim")
    if any(job.rule == "chains" for plan in plans for job in plan.inventory.jobs.values()):
        say(
            "A survey takes several times as long if its shifts turn out to need more mocks.", "dim"
        )


def _row(plan: StudyPlan, schedule: Schedule, label: str) -> list[str]:
    job = plan.inventory.jobs[label]
    left = [batch for batch in schedule.pending if batch.job.label == label]
    return [
        label,
        job.detail,
        str(job.draws or ""),
        str(job.ranks),
        format_memory(job.memory_mb),
        format_memory(job.memory_mb / job.ranks),
        f"{len(left)} of {len(schedule.sources[label])}",
        _duration(_core_seconds(left) / (job.ranks * job.cores)) if left else "",
    ]


def _summary(plan: StudyPlan, machine: Machine) -> str:
    cluster = Machine.cluster()
    if not (pending := plan.inventory.schedule(cluster).pending):
        return (
            "Up to date." if plan.is_finished else "Only its tables and figures are left to make."
        )
    needs = [cluster.needs(batch.job, batch.seconds) for batch in pending]
    largest = max(needs, key=lambda each: (each.threads, each.seconds))
    text = (
        f"On a cluster: {len(needs)} job{'s' * (len(needs) > 1)}. The largest asks for "
        f"{largest.threads} × {format_memory(largest.core_memory())} and "
        f"{_duration(60 * largest.minutes())}."
    )
    if max(batch.job.memory_mb for batch in pending) > machine.memory_mb:
        text += f" It does not fit in this machine's {format_memory(machine.memory_mb)}."
    return text


def _core_seconds(batches: Iterable[Batch]) -> float:
    return sum(START + each.seconds * (1 if each.job.is_timed else slowness()) for each in batches)


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{max(seconds, 1):.0f} s" if seconds else "0 s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"
