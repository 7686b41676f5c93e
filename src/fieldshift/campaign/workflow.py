"""What the Snakefile asks of a campaign."""

import atexit
import math
import shlex
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from fieldshift.campaign.bundled import SNAKEFILE
from fieldshift.campaign.config import Config, load_config
from fieldshift.campaign.machine import Machine
from fieldshift.campaign.orders import Order
from fieldshift.campaign.run import RUNS, Run, find_run, prepare_run
from fieldshift.campaign.yamlfile import read_yaml
from fieldshift.errors import InputError

__all__ = [
    "OwnRun",
    "config_from_options",
    "launcher",
    "order_of",
    "pattern",
    "prerequisites",
    "worker",
]

# Snakemake offers the libraries all of a job's threads, which here are ranks or processes.
ONE_THREAD = [f"{name}_NUM_THREADS=1" for name in ("OMP", "OPENBLAS", "MKL", "NUMBA")]


def pattern(rule: str, suffix: str) -> str:
    """The pattern of ``Run.file``."""
    return f"{RUNS}/{{run}}/{rule}/{{order}}.{suffix}"


def order_of(wildcards: Any) -> Order:
    return find_run(wildcards.run).orders[wildcards.order]


def prerequisites(wildcards: Any) -> list[str]:
    run = find_run(wildcards.run)
    return [str(run.file(name, "done")) for name in order_of(wildcards).after]


def launcher(wildcards: Any) -> str:
    return find_run(wildcards.run).machine.launcher


def worker(wildcards: Any) -> str:
    """The command for one rank of a job, but for its counts of ranks and cores."""
    order = find_run(wildcards.run).file(wildcards.order, "order")
    python = [sys.executable, "-P", "-m", "fieldshift.campaign.worker"]
    return shlex.join(["env", *ONE_THREAD, *python, str(order)])


def config_from_options(
    files: Sequence[Path], values: Mapping[str, Any], *, full: bool = False
) -> Config:
    """The config that ``--configfile`` and ``--config`` describe, never merged with the default."""
    values = dict(values)
    full = str(values.pop("full", full)).lower() in ("true", "1", "yes")
    overrides = [*(read_yaml(Path(file)) or {} for file in files[1:]), values]
    return load_config(files[0] if files else None, full=full, overrides=overrides)


class OwnRun:
    """The run of a plain ``snakemake`` command. ``fieldshift run`` prepares its own instead."""

    def __init__(self, workflow: Any, *, on_start: Callable[[Run], None]) -> None:
        self._workflow = workflow
        self._on_start = on_start
        self._stack = ExitStack()
        self.run: Run | None = None
        atexit.register(self._stack.close)

    def targets(self, _: Any) -> list[str]:
        """Called as the graph is built: only then has Snakemake chosen its executor."""
        try:
            # A rule with no input would count as work to do.
            return self._prepared.targets or [str(SNAKEFILE)]
        except InputError as error:
            sys.exit(f"Error: {error}")

    @cached_property
    def _prepared(self) -> Run:
        workflow, options = self._workflow, self._workflow.config_settings
        dry = workflow.executor_plugin is None or workflow.dryrun or workflow.touch
        machine = Machine.here(workflow.resource_settings.cores)
        if dry:  # Snakemake doesn't say where a dry run would run
            machine = replace(machine, memory_mb=math.inf)
        elif not workflow.local_exec:
            machine = Machine.cluster()
        else:
            workflow.global_resources.setdefault("mem_mb", int(machine.memory_mb))
        config = config_from_options(list(options.configfiles), options.config)
        afresh = workflow.dag_settings.forceall
        self.run = self._stack.enter_context(prepare_run(config, machine, afresh=afresh, dry=dry))
        if workflow.executor_plugin is not None:  # --dag and the like print for programs to read
            self._on_start(self.run)
        return self.run
