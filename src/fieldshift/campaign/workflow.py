"""What the Snakefile asks of a campaign: the files, inputs, resources and command of each job."""

import atexit
import itertools
import math
import os
import pickle
import re
import shlex
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from snakemake.exceptions import WorkflowError
from snakemake.io import ancient

from fieldshift.campaign.fingerprint import fingerprint
from fieldshift.campaign.lock import locked
from fieldshift.campaign.machine import SRUN, Machine, job_variables, local_launcher
from fieldshift.campaign.results import OWN
from fieldshift.campaign.run import SCRATCH, Request, Run, Step, Watcher
from fieldshift.errors import InputError
from fieldshift.files import slug

__all__ = ["Campaign", "handed_over", "names_executor"]

STAGES = ("tables", "figures", "report")
NOTHING = "(?!)"
"""A pattern that matches no text."""

Wildcards = Any


_handed: list[tuple[Request, Watcher]] = []
_runs: dict[str, tuple[Request, Run]] = {}
_uses = itertools.count()


@contextmanager
def handed_over(request: Request, watcher: Watcher) -> Iterator[None]:
    """Have the Snakefile run a request that is checked already, in place of its ``config``."""
    _handed.append((request, watcher))
    try:
        yield
    finally:
        _handed.pop()


def names_executor(arguments: Sequence[str]) -> bool:
    """Whether Snakemake's options may send the jobs to another computer."""
    options = re.findall(r"(?:^| )(--profile|--executor|-e)[ =](\S+)", " ".join(arguments))
    named = [value for _, value in options if value not in ("local", "dryrun", "touch", "none")]
    return bool(named or os.environ.get("SNAKEMAKE_PROFILE"))


class Campaign:
    """A run, as the rules see it. Its methods that take ``wildcards`` are for their directives.

    Args:
        workflow: Snakemake's.
        config: Snakemake's, or a caller's if this workflow is its module.
        snakefile: This workflow's own, beside which is the default config.
        watcher: Is told of the run, unless one was handed over with the request.
    """

    def __init__(
        self, workflow: Any, config: Mapping[str, Any], snakefile: str, watcher: Watcher
    ) -> None:
        self._stack = ExitStack()
        atexit.register(self._stack.close)
        self._watcher = _handed[-1][1] if _handed else watcher
        # Snakemake reads the Snakefile again in each job that it submits, and passes this on.
        variable = f"FIELDSHIFT_RUN_{next(_uses)}"
        self._is_submitted = "--target-jobs" in sys.argv and variable in os.environ
        if self._is_submitted:
            self.run: Run = pickle.loads(Path(os.environ[variable]).read_bytes())
        else:
            # A module is read again for each `use rule` of its caller.
            if (identity := repr((snakefile, config))) not in _runs:
                with _one_line():
                    _runs[identity] = self._prepare(workflow, config, Path(snakefile))
            self._request, self.run = _runs[identity]
            os.environ[variable] = str(self.run.scratch.file("run", "run").absolute())
        self.results = _shown(self.run.results)
        """The results folder, as the rules' patterns begin."""
        self.logs = f"{self.results}/{OWN}/logs"

    def _prepare(
        self, workflow: Any, config: Mapping[str, Any], snakefile: Path
    ) -> tuple[Request, Run]:
        machine = Machine.cluster()
        if not names_executor(sys.argv):
            with suppress(WorkflowError):  # only a local run must have a number of cores
                machine = Machine.here(workflow.cores)
        if _handed:
            request = _handed[-1][0]
        else:
            from fieldshift.campaign.options import config_from_snakemake

            request = Request.of(
                config_from_snakemake(
                    config,
                    workflow.configfiles,
                    sys.argv[1:],
                    default=snakefile.with_name("config.yaml"),
                    is_module=not snakefile.samefile(workflow.main_snakefile),
                )
            )
        for name in (_shown(request.config.results), *request.config.studies):
            if found := re.search(r"\{\s*[.\w]+\s*(,.*)?\}|<[a-z][a-z0-9_]*>", name):
                raise InputError(f"{name}: Snakemake reads {found[0]} as a variable. Rename it.")
        run = Run(request, machine, afresh=bool({"--forceall", "-F"} & set(sys.argv)))
        run.scratch.write("run", "run", run)
        _date_settings(run)
        return request, run

    # The run as a whole

    def start(self) -> None:
        with _one_line():
            if re.search(r" (-t|--touch|(-e|--executor)[ =]touch)( |$)", " ".join(sys.argv)):
                raise InputError("--touch can do nothing: results go by hashes, and not by times.")
            self.run.check_memory()
            if self.run.machine.is_cluster:
                self.run.check_submission()
            self._stack.enter_context(locked(self.run.results))
        self._request.stand_by()
        self._watcher.run = self.run
        self._watcher.started(self.run)

    def succeed(self) -> None:
        # The timers of Snakemake's scheduler would keep this process for another second.
        for thread in threading.enumerate():
            if isinstance(thread, threading.Timer):
                thread.cancel()
        self._watcher.succeeded(self.run)

    def fail(self) -> None:
        with suppress(InputError, OSError):  # no job may have started
            self.run.scratch.set_aside_outdated()
        self._watcher.failed(self.run)

    # Which files each rule makes

    def batches_of(self, rule: str) -> str:
        """A pattern for the names of a rule's batches."""
        keys = {name.split(".")[1] for (_, name), step in self._batches() if step.rule == rule}
        return rf"[^/.]+\.(?:{'|'.join(sorted(keys))})(?:\.\d+-\d+)?" if keys else NOTHING

    def studies(self, names: Sequence[str] | None = None) -> str:
        """A pattern for the names of some studies, or of all."""
        names = list(self.run.notes) if names is None else names
        return (
            "|".join(map(re.escape, names)).replace(r"\{", r"\x7b").replace(r"\}", r"\x7d")
            or NOTHING
        )

    def table_rules(self) -> Iterator[tuple[str, str, list[str]]]:
        """For each study that knows its tables' names: its rule's name, its pattern, the files."""
        taken: dict[str, int] = defaultdict(int)
        for study in self.run.notes:
            if outputs := self.run.steps[study, "tables"].outputs:
                taken[name := "tables_" + re.sub(r"\W", "_", slug(study))] += 1
                rule = name if taken[name] == 1 else f"{name}__{taken[name]}"
                yield rule, self.studies([study]), [path.name for path in outputs]

    def studies_without_table_names(self) -> str:
        return self.studies([s for s in self.run.notes if not self.run.steps[s, "tables"].outputs])

    # The directives of a job

    def inputs(self, stage: str = "") -> Callable[[Wildcards], list[Any]]:
        return lambda wildcards: self._inputs(self._step(wildcards, stage))

    def threads(self, wildcards: Wildcards) -> int:
        """A local job also holds the share of the cores that it needs of the memory."""
        needs, machine = self._step(wildcards).needs, self.run.machine
        return max(needs.threads, math.ceil(machine.cores * (needs.memory_mb / machine.memory_mb)))

    def priority(self, wildcards: Wildcards) -> int:
        """Wide jobs go first, before small ones scatter over the machine, and then long ones."""
        needs = self._step(wildcards).needs
        return 1000 * needs.threads + min(int(needs.seconds), 999)

    def memory(self, wildcards: Wildcards, attempt: int) -> int:
        needs = self._step(wildcards).needs
        return needs.threads * needs.core_memory(attempt)

    def runtime(self, wildcards: Wildcards, attempt: int) -> int:
        return self._step(wildcards).needs.minutes(attempt)

    def for_mpi(self, resource: str) -> Callable[[Wildcards, int], int | str | None]:
        """A resource that only jobs on several ranks have."""

        def value(wildcards: Wildcards, attempt: int) -> int | str | None:
            needs = self._step(wildcards).needs
            values: dict[str, int | str] = {
                "mpi": self.run.launcher or SRUN,
                "tasks": needs.ranks,
                "cpus_per_task": 1,
                "mem_mb_per_cpu": needs.core_memory(attempt),
            }
            return values[resource] if needs.ranks > 1 else None

        return value

    def worker(self, stage: str = "") -> Callable[..., str]:
        """The command of a job, but for its output."""

        def command(wildcards: Wildcards, threads: int, resources: Any) -> str:
            step = self._step(wildcards, stage)
            ranks, launcher = step.needs.ranks, resources.get("mpi")
            variables = job_variables(local=not self._is_submitted)
            words = ["env", *(shlex.quote(f"{key}={text}") for key, text in variables.items())]
            if not self._is_submitted:
                ranks = min(ranks, threads)
                launcher = self.run.launcher or (local_launcher() if launcher == SRUN else launcher)
            if ranks > 1:
                words.append(f"{launcher} -n {ranks}")
            cores = 1 if ranks > 1 else min(threads, step.needs.threads)
            module = (
                ["fieldshift.campaign.standby", self.run.scratch.standby]
                if stage
                else ["fieldshift.campaign.worker"]
            )
            python = [sys.executable, "-P", "-m", *module, str(step.work)]
            return " ".join([*words, shlex.join(python), str(ranks), str(cores)])

        return command

    def _batches(self) -> Iterator[tuple[tuple[str, str], Step]]:
        return ((key, step) for key, step in self.run.steps.items() if key[1] not in STAGES)

    def _step(self, wildcards: Wildcards, stage: str = "") -> Step:
        return self.run.steps[wildcards.get("study", ""), stage or wildcards.batch]

    def _inputs(self, step: Step) -> list[Any]:
        """What is current goes by hashes. Snakemake goes by times, so those are made to agree."""
        if not (step.is_done or self._is_submitted):
            self.run.scratch.expect(step.products)
        oldest = _oldest_output(step) if step.is_done else math.inf
        return [
            ancient(_shown(path))
            if path.exists() and path.stat().st_mtime >= oldest
            else _shown(path)
            for path in [*step.inputs, *filter(None, [_settings(step)])]
        ]


def _settings(step: Step) -> Path | None:
    """A file that stands for a step's settings, unless Snakemake can tell what is due without."""
    if step.rule not in STAGES and (step.is_done or not step.outputs[0].exists()):
        return None
    name = f"{slug(step.study or 'all')}.{step.rule}.{fingerprint(str(step.log))[:8]}"
    return SCRATCH.absolute() / "settings" / name


def _date_settings(run: Run) -> None:
    """Make each such file newer than the outputs that are outdated or damaged."""
    for step in run.steps.values():
        if (path := _settings(step)) and not (step.is_done and path.exists()):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(run.scratch.folder.name)
            oldest = _oldest_output(step)
            if not step.is_done and path.stat().st_mtime <= oldest < math.inf:
                os.utime(path, (oldest + 1e-3, oldest + 1e-3))


def _oldest_output(step: Step) -> float:
    made = [path for path in (*step.outputs, step.log.with_suffix(".tsv")) if path.exists()]
    return min((path.stat().st_mtime for path in made), default=math.inf)


def _shown(path: Path) -> str:
    """A path as users name it in a target: from the current folder, if it is inside that."""
    path = Path(os.path.normpath(path))
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


@contextmanager
def _one_line() -> Iterator[None]:
    try:
        yield
    except (InputError, OSError) as error:
        sys.exit(f"Error: {error}")
