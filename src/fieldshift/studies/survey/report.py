"""The report's section on a ``survey`` study."""

from collections.abc import Iterator, Mapping

import pandas as pd

from fieldshift.campaign.job import Record
from fieldshift.likelihood.analysis import ALL
from fieldshift.report.content import Section, Table
from fieldshift.studies.survey.figures import SYMBOLS, survey_plot
from fieldshift.studies.survey.settings import SurveySettings

__all__ = ["section"]

NAMES = {
    "cutoff": "k_max [h/Mpc]",
    "sigma": "σ",
    "sigma_tree": "σ (tree-level P and B)",
    "shift_over_sigma": "shift/σ",
    "epsilon": "ε",
}
# Each table's title and caption.
TABLES = {
    "errors": (
        "Errors of all parameters",
        "Each σ has the other parameters marginalized, with their priors. alpha is σ8 over its "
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
        result.tables.append(_summary(parameter, errors, shifts))
        result.plots.append(survey_plot(study, errors, shifts, safe))
    result.answers.extend(_doubts(tables["errors"], tables["shifts"]))
    for name, (title, caption) in TABLES.items():
        if not tables[name].empty:
            result.tables.append(Table(name, title, caption, tables[name].rename(columns=NAMES)))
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
        row, truth = sound.iloc[-1], {"alpha": 1, "f_alpha": study.growth_rate}.get(parameter)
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
        if row.missing != ALL:
            subject = f"{row.missing}, with coefficient {study.analysis.missing[row.missing]:g},"
        elif len(study.missing) > 1:
            subject = "them all"
        else:
            continue
        if pd.notna(row.cutoff):
            yield (
                f"Leaving out {subject} shifts {symbol} by under {study.threshold:g}σ up to "
                f"k_max = {row.cutoff:.3f} ± {row.error:.3f} h/Mpc."
            )
            continue
        own = shifts[(shifts.missing == row.missing) & _is_sound(shifts)]
        verdict = f"Leaving out {subject} for {symbol}: {row.note}."
        if not own.empty:
            last = own.iloc[-1]
            verdict += f" At {last.cutoff:g} h/Mpc the shift is {last.shift_over_sigma:+.2f}σ."
        yield verdict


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


def _summary(parameter: str, errors: pd.DataFrame, shifts: pd.DataFrame) -> Table:
    frame = errors.set_index("cutoff")[["sigma", "error", "sigma_tree"]].rename(columns=NAMES)
    for name, rows in shifts.groupby("missing", sort=False):
        frame[f"{name}: shift/σ"] = rows.shift_over_sigma.to_numpy()
    frame["in verdicts"] = ["yes" if each else "no" for each in _is_sound(errors)]
    if not shifts.empty:
        partly = ~_is_sound(shifts).groupby(shifts.cutoff).all() & (frame["in verdicts"] == "yes")
        frame.loc[partly, "in verdicts"] = "partly"
    symbol = SYMBOLS.get(parameter, parameter)
    caption = f"σ and the shifts are of {symbol}"
    caption += ", over the true σ8." if parameter in SYMBOLS else "."
    frame = frame.rename_axis(NAMES["cutoff"])
    return Table(
        f"summary_{parameter}",
        f"The error on {symbol}, and its shifts",
        caption,
        frame,
        True,
        digits=3,
    )


def _is_sound(rows: pd.DataFrame) -> pd.Series:
    return rows.note.fillna("") == ""
