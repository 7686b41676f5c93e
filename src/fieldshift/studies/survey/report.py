"""The report's section on a ``survey`` study."""

from collections.abc import Iterator, Mapping

import pandas as pd

from fieldshift.campaign.job import Record
from fieldshift.likelihood.analysis import ALL
from fieldshift.report.content import Section, Table
from fieldshift.studies.captions import measured, setup, with_symbols
from fieldshift.studies.survey.figures import SYMBOLS, missing_label, survey_plot
from fieldshift.studies.survey.settings import SurveySettings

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
        result.answers.extend(_answers(study, parameter, errors, shifts, safe))
        result.tables.append(_summary(study, parameter, errors, shifts))
        result.plots.append(survey_plot(study, errors, shifts, safe))
    result.answers.extend(_doubts(tables["errors"], tables["shifts"]))
    for name, (title, caption) in TABLES.items():
        if not tables[name].empty:
            result.tables.append(
                Table(name, title, caption, with_symbols(study, tables[name]).rename(columns=NAMES))
            )
    return result


def _answers(
    study: SurveySettings,
    parameter: str,
    errors: pd.DataFrame,
    shifts: pd.DataFrame,
    safe: pd.DataFrame,
) -> Iterator[str]:
    symbol, sound = SYMBOLS.get(parameter, parameter), errors[_is_sound(errors)]
    if not sound.empty:
        row, truth = sound.iloc[-1], {"alpha": 1, "f_alpha": study.rate}.get(parameter)
        size, tree = (
            f"{100 * sigma / truth:.3g}%" if truth else f"{sigma:.3g}"
            for sigma in (row.sigma, row.sigma_tree)
        )
        beside = f", against {tree} from the tree-level power spectrum and bispectrum"
        yield (
            f"At k_max = {row.cutoff:g} h/Mpc the field gives {symbol} to {size}"
            f"{beside if pd.notna(row.sigma_tree) else ''}."
        )
    for row in safe.itertuples():
        if row.missing == ALL and len(study.missing) == 1:
            continue
        subject = f"Leaving out {missing_label(study, str(row.missing))}"
        own = shifts[(shifts.missing == row.missing) & _is_sound(shifts)]
        if pd.notna(row.cutoff):
            yield (
                f"{subject} is safe up to k_max = {row.cutoff:.3f} ± {row.error:.3f} h/Mpc, "
                f"where {symbol} shifts by {study.threshold:g}σ."
            )
        elif own.empty:
            yield f"{subject}: {row.note}."
        else:
            last = own.iloc[-1]
            size = measured(last.shift_over_sigma, last.error / last.sigma, "+")
            yield f"{subject}: {row.note}. At {last.cutoff:g} h/Mpc, {symbol} shifts by ({size})σ."


def _doubts(errors: pd.DataFrame, shifts: pd.DataFrame) -> Iterator[str]:
    """Why some numbers are in the tables, but in no verdict."""
    doubtful = errors[~_is_sound(errors)]
    others = shifts[~_is_sound(shifts) & ~shifts.cutoff.isin(doubtful.cutoff)]
    for note, rows in pd.concat([doubtful, others]).groupby("note", sort=False):
        cutoffs = ", ".join(f"{cutoff:g}" for cutoff in rows.cutoff.unique())
        names = ", ".join(rows.missing.dropna().unique())
        yield (
            f"At k_max = {cutoffs} h/Mpc, {note}{f' (for {names})' if names else ''}. The tables "
            "keep those numbers, but no verdict rests on them."
        )


def _summary(
    study: SurveySettings, parameter: str, errors: pd.DataFrame, shifts: pd.DataFrame
) -> Table:
    frame = errors[["cutoff", "sigma", "error", "sigma_tree"]].rename(columns=NAMES)
    for name, rows in shifts.groupby("missing", sort=False):
        cells = zip(rows.shift_over_sigma, _is_sound(rows), strict=True)
        frame[missing_label(study, str(name))] = [
            f"{value:+.2f}" if is_sound else f"({value:+.2f})" for value, is_sound in cells
        ]
    symbol = SYMBOLS.get(parameter, parameter)
    caption = (
        f"σ is that of {symbol}{' over the true σ8' if parameter in SYMBOLS else ''}. Under "
        "each missing term is its shift, in σ; no verdict rests on one in brackets. "
        + setup(study, study.noise)
    )
    title = f"The error on {symbol}, and its shifts"
    return Table(f"summary_{parameter}", title, caption, frame, headline=True, digits=3)


def _is_sound(rows: pd.DataFrame) -> pd.Series:
    return rows.note.fillna("") == ""
