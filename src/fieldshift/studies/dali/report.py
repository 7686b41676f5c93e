"""The part of the report for a ``dali`` study."""

from collections.abc import Mapping

import pandas as pd

from fieldshift.campaign.job import Record
from fieldshift.report.content import Section
from fieldshift.studies.dali import answers, figures, shown
from fieldshift.studies.dali.inputs import DaliInputs
from fieldshift.studies.dali.records import by_task

__all__ = ["section"]


def section(
    study: DaliInputs, tables: Mapping[str, pd.DataFrame], records: Mapping[str, Record]
) -> Section:
    """The answers in sentences, then the tables and the figures."""
    return Section(
        answers=answers.sentences(study, tables),
        tables=shown.tables(study, tables),
        plots=figures.plots(study, tables, by_task(records)),
    )
