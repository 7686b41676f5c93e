"""``fieldshift run``: check a config, and hand it to Snakemake with Snakemake's own options."""

import argparse
import logging
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from fieldshift.campaign.bundled import DEFAULT_CONFIG, DEFAULT_PROFILE, SLURM_PROFILE, SNAKEFILE
from fieldshift.campaign.imports import deferred
from fieldshift.campaign.machine import Machine
from fieldshift.campaign.options import config_from_options, option_parser
from fieldshift.campaign.plan import StudyPlan, plan_studies
from fieldshift.campaign.results import PAGE, read_manifest
from fieldshift.campaign.run import Request, Watcher
from fieldshift.campaign.yamlfile import read_yaml
from fieldshift.errors import InputError

__all__ = ["Launch"]

TARGETS = (".csv", ".html", ".h5")


class Launch:
    """A command line: the config, if there is one, and then Snakemake's options.

    Args:
        arguments: That command line.
        full: Whether to apply the config's ``full`` blocks.
        studies: The only ones to run. Default: all.
        slurm: Whether to submit the jobs to SLURM.
        launcher: The command that starts MPI ranks, in place of the usual one.
    """

    def __init__(
        self,
        arguments: Sequence[str],
        *,
        full: bool,
        studies: Sequence[str],
        slurm: bool,
        launcher: str | None,
    ) -> None:
        try:
            known, rest = option_parser().parse_known_args(arguments)
        except argparse.ArgumentError as error:
            raise InputError(str(error)) from None
        named = [
            word
            for before, word in zip(["", *rest], rest, strict=False)
            if not (word.startswith("-") or before.endswith(("profile", "config")))
            and (word.endswith((".yaml", ".yml")) or not (before or word.endswith(TARGETS)))
        ]
        self._files = [*map(Path, named), *known.configfile]
        self.options = [word for word in rest if word not in named]
        """Those that only Snakemake understands."""
        if known.directory:
            self._files = [file.absolute() for file in self._files]
            known.directory.mkdir(parents=True, exist_ok=True)
            os.chdir(known.directory)
        self._known, self._full, self._slurm = known, full, slurm
        config = config_from_options(self._files, known.config, full=full, only=studies)
        plans = plan_studies(config)
        by_name = {plan.name: plan for plan in plans}
        shown = [
            by_name.get(name) or self._finished(name, config.results) for name in config.blocks
        ]
        self.request = Request(config, plans, list(filter(None, shown)), launcher)

    @property
    def overlooks_config(self) -> bool:
        """Whether the papers' tables run in a folder that has a config of its own."""
        own = Path("config.yaml")
        return not self._files and own.is_file() and own.read_bytes() != DEFAULT_CONFIG.read_bytes()

    def call_snakemake(self, watcher: Watcher) -> bool:
        """Run Snakemake in this process. Returns whether it made the report, or found it made."""
        if not self.options:  # so jobs will run, and the standby's imports can overlap these
            self.request.stand_by()
        with deferred("pandas"):  # Snakemake's SLURM plugin imports it for one optional report
            from snakemake.cli import main

        from fieldshift.campaign.workflow import handed_over, names_executor
        from snakemake_logger_plugin_fieldshift import LogHandler

        # As options, the default profile is found wherever the workflow is installed.
        defaults = read_yaml(DEFAULT_PROFILE / "config.yaml")
        words = [
            f"--{key}" if value is True else f"--{key}={value}" for key, value in defaults.items()
        ]
        words += ["--workflow-profile=none", "--logger=fieldshift", f"--snakefile={SNAKEFILE}"]
        if self._slurm:
            words += ["--profile", str(SLURM_PROFILE)]
        has_jobs = any(word.startswith(("-j", "--jobs")) for word in self.options)
        if self._known.cores or not (has_jobs or names_executor([*words, *self.options])):
            words.append(f"--cores={self._known.cores or Machine.here().cores}")
        sys.argv = ["snakemake", *words, *self.options]
        logging.raiseExceptions = False  # a full disk is told of once, and not for each line
        status = None
        with handed_over(self.request, watcher), _interruptible(watcher):
            try:
                main()
            except SystemExit as ended:
                status = ended.code
        run, log = watcher.run, LogHandler.latest
        if isinstance(status, str):
            raise InputError(status.removeprefix("Error: "))
        if status:
            cause = (run and log and run.failure(log.failed_jobs)) or (
                log and "\n".join(log.errors)
            )
            raise InputError(cause or "Snakemake stopped.")
        if run:
            return bool(run.scratch.fraction_done(run.results / PAGE))
        if log and log.is_hushed:
            print("Nothing to be done.")
        return bool(log and log.is_hushed) and self.request.is_finished

    def _finished(self, name: str, results: Path) -> StudyPlan | None:
        """A study that was not asked for stays in the report for as long as it is up to date."""
        if read_manifest(results / name):
            with suppress(InputError):
                alone = config_from_options(
                    self._files, self._known.config, full=self._full, only=[name]
                )
                return next((plan for plan in plan_studies(alone) if plan.is_finished), None)
        return None


@contextmanager
def _interruptible(watcher: Watcher) -> Iterator[None]:
    """Snakemake would swallow an interrupt, after waiting for any local jobs that missed it."""
    interrupted = False

    def stop(*_: object) -> None:
        nonlocal interrupted
        interrupted = True
        if watcher.run:
            watcher.run.scratch.stop()
        raise KeyboardInterrupt

    before = signal.signal(signal.SIGINT, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
    if interrupted:
        raise KeyboardInterrupt
