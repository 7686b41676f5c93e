"""The report of a ``mocks`` study that tests the field-level paper's claims."""

from collections.abc import Mapping

import pandas as pd

from fieldshift.campaign.job import Record
from fieldshift.report.content import Section, Table
from fieldshift.studies.captions import setup
from fieldshift.studies.mocks import report
from fieldshift.studies.mocks.relations import ERRORS, NEXT_ORDER
from fieldshift.studies.mocks.settings import MocksSettings

__all__ = ["section"]


def section(
    study: MocksSettings, tables: Mapping[str, pd.DataFrame], records: Mapping[str, Record]
) -> Section:
    result = report.section(study, tables, records)
    if "claims" in tables:
        claims = tables["claims"]
        failed = "; ".join(claims.claim[~claims.holds].unique())
        count = f"{claims.holds.sum()} of {len(claims)} measurements bear out the paper's claims."
        result.answers.insert(0, f"{count} Not borne out: {failed}." if failed else count)
        caption = (
            f"Equations are those of Schmidt (2025). Values agree if they are within {ERRORS} "
            f"errors plus {NEXT_ORDER:.0%} of the effect. {setup(study)}"
        )
        frame = report.shown(study, claims)
        result.tables.append(Table("claims", "The paper's claims, measured", caption, frame))
    return result
