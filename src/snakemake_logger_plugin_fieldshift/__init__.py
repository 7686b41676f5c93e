"""Snakemake's logger for ``fieldshift run``, which tells of a run's progress and failure itself.

Snakemake finds it by this package's name. Its own log file, in .snakemake/log, stays complete.
"""

import logging
import sys
from typing import ClassVar

from snakemake_interface_logger_plugins.base import LogHandlerBase
from snakemake_interface_logger_plugins.common import LogEvent

__all__ = ["LogHandler"]


class LogHandler(LogHandlerBase):
    """Where jobs are to be run it shows only warnings. Errors are kept for the run to tell."""

    latest: ClassVar["LogHandler | None"] = None
    writes_to_stream = True
    writes_to_file = has_filter = has_formatter = needs_rulegraph = False

    def __post_init__(self) -> None:
        LogHandler.latest = self
        self.is_hushed = False
        self._held: list[logging.LogRecord] = []
        self.errors: list[str] = []
        self.failed_jobs: list[tuple[list[str], str]] = []
        """The logs of each, and what its executor said."""

    def emit(self, record: logging.LogRecord) -> None:
        event, settings = getattr(record, "event", None), self.common_settings
        if event == LogEvent.WORKFLOW_STARTED and not settings.dryrun:
            self.is_hushed = True
        if event == LogEvent.JOB_ERROR:
            self.failed_jobs.append((vars(record)["log"], vars(record)["rule_msg"] or ""))
        if record.levelno >= logging.ERROR:
            self.errors.append(record.getMessage())
        is_news = record.levelno == logging.WARNING and not self.errors
        is_plan = record.levelno < logging.WARNING and settings.dryrun
        if settings.verbose or is_news or is_plan or event == LogEvent.SHELLCMD:
            self._show(record)
        elif record.levelno < logging.WARNING and not self.is_hushed:
            self._held.append(record)

    def close(self) -> None:
        while self._held and not self.is_hushed:
            self._show(self._held.pop(0))
        super().close()

    def _show(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stdout if self.common_settings.stdout else sys.stderr)
