"""The report's section on a ``survey`` study."""

from collections.abc import Mapping

import pandas as pd

from fieldshift.campaign.job import Record
from fieldshift.report.content import Section, Table
from fieldshift.studies.captions import setup, with_symbols
from fieldshift.studies.survey.answers import answers, doubts
from fieldshift.studies.survey.figures import SYMBOLS, missing_label, survey_plot
from fieldshift.studies.survey.settings import SurveySettings
from fieldshift.studies.survey.verdicts import is_sound

__all__ = ["section"]

NAMES = {
    "cutoff": "k_max [h/Mpc]",
    "sigma": "σ",
    "sigma_tree": "σ (tree level)",
    "shift_over_sigma": "shift/σ",
    "epsilon": "ε",
}
# Each table's title and caption.
TABLES = {
    "errors": (
        "Errors of all parameters",
        "Each σ has the other parameters marginalized, with their priors. α is σ8 over its "
        "true value. The error is numerical.",
    ),
    "shifts": (
        "Shifts of all parameters",
        "Inferred minus true, to first order in the missing operator's coefficient.",
    ),
    "safe_cutoff": ("Safe cutoffs", "Where a parameter first shifts by the threshold, in σ."),
    "chains": (
        "What the chains chose",
        "The box in Mpc/h, the Langevin step, the steps dropped and averaged, and the mocks that "
        "measured all rows of the response R and the one that decides σ8. ε is ⟨δ²⟩.",
    ),
}


def section(
    study: SurveySettings, tables: Mapping[str, pd.DataFrame], records: Mapping[str, Record]
) -> Section:
    reported = list(study.analysis.reported)
    main = [name for name in SYMBOLS if name in reported] or reported[:1]
    result = Section()
    for parameter in main:
        errors, shifts, safe = (
            tables[name][tables[name].parameter == parameter]
            for name in ("errors", "shifts", "safe_cutoff")
        )
        result.answers.extend(answers(study, parameter, errors, shifts, safe))
        result.tables.append(_summary(study, parameter, errors, shifts))
        result.plots.append(survey_plot(study, errors, shifts, safe))
    result.answers.extend(doubts(tables["errors"], tables["shifts"]))
    for name, (title, caption) in TABLES.items():
        if not tables[name].empty:
            result.tables.append(
                Table(name, title, caption, with_symbols(study, tables[name]).rename(columns=NAMES))
            )
    return result


def _summary(
    study: SurveySettings, parameter: str, errors: pd.DataFrame, shifts: pd.DataFrame
) -> Table:
    frame = errors[["cutoff", "sigma", "error", "sigma_tree"]].rename(columns=NAMES)
    for name, rows in shifts.groupby("missing", sort=False):
        cells = zip(rows.shift_over_sigma, is_sound(rows), strict=True)
        frame[missing_label(study, str(name))] = [
            f"{value:+.2f}" if sound else f"({value:+.2f})" for value, sound in cells
        ]
    symbol = SYMBOLS.get(parameter, parameter)
    caption = (
        f"σ is that of {symbol}{' over the true σ8' if parameter in SYMBOLS else ''}. Under "
        "each missing term is its shift, in σ; no verdict rests on one in brackets. "
        + setup(study, study.noise)
    )
    title = f"The error on {symbol}, and its shifts"
    return Table(f"summary_{parameter}", title, caption, frame, headline=True, digits=3)
