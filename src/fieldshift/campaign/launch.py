"""``fieldshift run``: Snakemake in this process, with its own options, on a prepared run."""

import logging
import os
import signal
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path

from snakemake import cli as snakemake
from snakemake.exceptions import CliException, WorkflowError
from snakemake.logging import logger
from snakemake_interface_executor_plugins.registry import ExecutorPluginRegistry

from fieldshift.campaign.bundled import DEFAULT_CONFIG, SLURM_PROFILE, SNAKEFILE
from fieldshift.campaign.machine import Machine
from fieldshift.campaign.run import Run, prepare_run
from fieldshift.campaign.textfiles import read_text
from fieldshift.campaign.workflow import config_from_options
from fieldshift.errors import InputError

__all__ = ["Launch"]

INSPECTIONS = (
    *("dryrun", "touch", "dag", "rulegraph", "filegraph", "d3dag", "summary", "detailed_summary"),
    *("lint", "list_rules", "list_target_rules", "unlock"),
)
"""Snakemake's options that run no job."""
# The run tells of a failed job once, in its own words.
ROUTINE = (
    "Error in rule",
    "RuleException",
    "CalledProcessError",
    "Exiting because",
    "Shutting down",
    "At least one job",
    "Complete log",
    "Terminating processes",
)


class Launch:
    """A command line of Snakemake's options, with the config as its one plain argument."""

    def __init__(
        self, options: Sequence[str], *, full: bool, slurm: bool, launcher: str | None
    ) -> None:
        preset = ["--profile", str(SLURM_PROFILE)] if slurm else ["--scheduler", "greedy"]
        try:
            self._parser, args = snakemake.parse_args([*preset, "-s", str(SNAKEFILE), *options])
            values = snakemake.parse_config(args.config)
        except (CliException, ValueError, WorkflowError) as error:
            raise InputError(str(error)) from None
        self._args = args
        files = [Path(file) for file in (*args.targets, *(args.configfile or ()))]
        if args.directory:
            files = [file.absolute() for file in files]
            Path(args.directory).mkdir(parents=True, exist_ok=True)
            os.chdir(args.directory)
        self.config = config_from_options(files, values, full=full)
        own = Path("config.yaml")
        self.overlooks_config = (
            not files and own.is_file() and read_text(own) != read_text(DEFAULT_CONFIG)
        )
        """Whether the papers' tables run in a folder that has a config of its own."""
        args.configfile, args.config, args.directory = [], None, None

        self.is_dry = any(getattr(args, option, None) for option in INSPECTIONS)
        self.prints_for_programs = self.is_dry and not args.dryrun
        executor = ExecutorPluginRegistry().get_plugin(args.executor or "local")
        if executor.common_settings.non_local_exec:
            self._machine = Machine.cluster()
        else:
            self._machine = Machine.here(args.cores or args.jobs)
            args.cores = self._machine.cores
            args.resources.setdefault("mem_mb", int(self._machine.memory_mb))
        if launcher:
            self._machine = replace(self._machine, launcher=launcher)

    def prepare(self) -> AbstractContextManager[Run]:
        return prepare_run(self.config, self._machine, afresh=self._args.forceall, dry=self.is_dry)

    def execute(self, run: Run) -> bool:
        """Whether Snakemake did all that it was asked."""
        self._args.targets = run.targets
        with _hushed(not (self.is_dry or self._args.verbose)), _interruptible(run):
            return snakemake.args_to_api(self._args, self._parser)


@contextmanager
def _hushed(hush: bool) -> Iterator[None]:
    def is_news(record: logging.LogRecord) -> bool:
        routine = any(words in record.getMessage() for words in ROUTINE)
        waiting = "Will exit after" in record.getMessage()
        return not hush or waiting or (record.levelno >= logging.WARNING and not routine)

    logger.addFilter(is_news)
    try:
        yield
    finally:
        logger.removeFilter(is_news)


@contextmanager
def _interruptible(run: Run) -> Iterator[None]:
    """Snakemake would swallow an interrupt, after waiting for any local jobs that missed it."""
    interrupted = False

    def stop(*_: object) -> None:
        nonlocal interrupted
        interrupted = True
        run.stop_local_jobs()
        raise KeyboardInterrupt

    before = signal.signal(signal.SIGINT, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
    if interrupted:
        raise KeyboardInterrupt
