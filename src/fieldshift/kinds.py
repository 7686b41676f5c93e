"""The one list of the kinds of study. It holds only names, so a config imports just its own."""

from typing import NamedTuple

__all__ = ["KINDS", "REPRODUCTIONS", "Kind"]


class Kind(NamedTuple):
    study: str
    """``module:class``, a subclass of ``fieldshift.campaign.study.Study``."""
    section: str
    """``module:function``, which gives its part of the report."""
    question: str = ""
    """What its studies ask."""


def _own(module: str, study: str, report: str, question: str) -> Kind:
    package = "fieldshift.studies"
    return Kind(f"{package}.{module}:{study}", f"{package}.{report}:section", question)


KINDS = {
    "survey": _own(
        "survey.study",
        "SurveyStudy",
        "survey.report",
        "What error on σ8 does the survey get, and how far does each missing term shift it?",
    ),
    "operators": _own(
        "operators.study",
        "OperatorsStudy",
        "operators.report",
        "How far does leaving an operator out shift the others' coefficients, at leading order?",
    ),
    "mocks": _own(
        "mocks.study",
        "MocksStudy",
        "mocks.report",
        "Does an analysis of noise-free mock fields get the shifts that leading order predicts?",
    ),
    "fit": _own(
        "fit.study", "FitStudy", "fit.report", "What are σ8 and the bias coefficients of my field?"
    ),
    "dali": _own(
        "dali.study",
        "DaliStudy",
        "dali.report",
        "How far does each systematic shift the model's parameters?",
    ),
}

REPRODUCTIONS = {
    ("operators", "beside_published"): _own(
        "papers.table1",
        "Table1Study",
        "papers.table1_report",
        "How do the shifts from missing cubic operators compare with Table 1 of Schmidt (2025)?",
    ),
    ("mocks", "claims"): _own(
        "papers.claims",
        "ClaimsStudy",
        "papers.claims_report",
        "Do the claims of Schmidt (2025) hold in mock fields?",
    ),
    ("dali", "paper"): _own(
        "papers.dali",
        "DaliPaperStudy",
        "papers.dali_report",
        "Do the tables and figures of the DALI paper's benchmark come out as printed?",
    ),
}
"""What takes a kind's place where a study has the key that asks for a paper's own results."""
