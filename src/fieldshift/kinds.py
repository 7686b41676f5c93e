"""The one list of the kinds of study. It holds only names, so a config imports just its own."""

from typing import NamedTuple

__all__ = ["KINDS", "REPRODUCTIONS", "Kind"]


class Kind(NamedTuple):
    study: str
    """``module:class``, a subclass of ``fieldshift.campaign.study.Study``."""
    section: str
    """``module:function``, which gives its part of the report."""


def _own(module: str, study: str, report: str) -> Kind:
    return Kind(f"fieldshift.studies.{module}:{study}", f"fieldshift.studies.{report}:section")


KINDS = {
    "operators": _own("operators.study", "OperatorsStudy", "operators.report"),
    "mocks": _own("mocks.study", "MocksStudy", "mocks.report"),
    "survey": _own("survey.study", "SurveyStudy", "survey.report"),
    "dali": _own("dali.study", "DaliStudy", "dali.report"),
}

REPRODUCTIONS = {
    ("operators", "beside_published"): _own("papers.table1", "Table1Study", "papers.table1_report"),
    ("mocks", "claims"): _own("papers.claims", "ClaimsStudy", "papers.claims_report"),
    ("dali", "paper"): _own("papers.dali", "DaliPaperStudy", "papers.dali_report"),
}
"""What takes a kind's place where a study has the key that asks for a paper's own results."""
