"""The part of the report for a ``dali`` study."""

from collections.abc import Mapping

import pandas as pd

from fieldshift.campaign.job import Record
from fieldshift.campaign.kinds.dali.study import DaliStudy
from fieldshift.report.content import Section
from fieldshift.report.dali import answers, figures, paper_figures, paper_tables, shown

__all__ = ["section"]


def section(
    study: DaliStudy, tables: Mapping[str, pd.DataFrame], records: Mapping[str, Record]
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
