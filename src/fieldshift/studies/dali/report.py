"""The part of the report for a ``dali`` study."""

from collections.abc import Mapping

import pandas as pd

from fieldshift.campaign.job import Record
from fieldshift.report.content import Section
from fieldshift.studies.dali import answers, figures, shown
from fieldshift.studies.dali.settings import DaliSettings
from fieldshift.studies.papers import dali_figures as paper_figures
from fieldshift.studies.papers import dali_report as paper_tables

__all__ = ["section"]


def section(
    study: DaliSettings, tables: Mapping[str, pd.DataFrame], records: Mapping[str, Record]
) -> Section:
    if study.paper:
        return Section(
            answers=paper_tables.answers(study, tables),
            tables=[*paper_tables.tables(study, tables), *shown.tables(study, tables)],
            plots=paper_figures.plots(tables, records),
        )
    return Section(
        answers=answers.sentences(study, tables),
        tables=shown.tables(study, tables),
        plots=figures.plots(study, tables, records),
    )
