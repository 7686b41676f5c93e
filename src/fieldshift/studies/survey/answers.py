"""A ``survey`` study's answers, in sentences."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from fieldshift.likelihood.analysis import ALL
from fieldshift.studies.captions import measured
from fieldshift.studies.survey.figures import SYMBOLS, missing_label
from fieldshift.studies.survey.settings import SurveySettings
from fieldshift.studies.survey.verdicts import LARGE_SIGMA, NO_VERDICT, is_sound

__all__ = ["answers", "doubts"]


def answers(
    study: SurveySettings,
    parameter: str,
    errors: pd.DataFrame,
    shifts: pd.DataFrame,
    safe: pd.DataFrame,
) -> Iterator[str]:
    """From one parameter's rows: all missing terms together, then each, the worst first.

    Those with no verdict at any cutoff come after the others.
    """
    symbol = SYMBOLS.get(parameter, parameter)
    truth = {"alpha": 1, "f_alpha": study.rate}.get(parameter)

    def size(sigma: float) -> str:
        return f"{100 * sigma / truth:.3g}%" if truth else f"{sigma:.3g}"

    worst = shifts.shift_over_sigma.abs().groupby(shifts.missing).max()
    names = list(worst.drop(ALL, errors="ignore").sort_values(ascending=False).index)
    undecided = set(safe.missing[safe.note.str.startswith(NO_VERDICT)])
    for name in sorted([ALL, *names] if names[1:] else names, key=undecided.__contains__):
        subject = f"Leaving out {missing_label(study, name)}"
        rows, verdict = shifts[shifts.missing == name], safe[safe.missing == name].iloc[0]
        if pd.notna(verdict.cutoff):
            sigma = np.exp(np.interp(np.log(verdict.cutoff), *np.log([rows.cutoff, rows.sigma])))
            yield (
                f"{subject} is safe up to k_max = {verdict.cutoff:.3f} ± {verdict.error:.3f} "
                f"h/Mpc. There {symbol} has an error of {size(sigma)}, and shifts by "
                f"{study.threshold:g}σ."
            )
            continue
        row = _deciding_row(rows, study.threshold)
        shift = measured(row.shift_over_sigma, row.error / row.sigma, "+")
        yield (
            f"{subject}: {verdict.note}. At {row.cutoff:g} h/Mpc, {symbol} has an error of "
            f"{size(row.sigma)} and a first-order shift of ({shift})σ."
        )
    for row in errors[is_sound(errors)].tail(1).itertuples():
        tree = f", and the tree-level power spectrum and bispectrum to {size(row.sigma_tree)}"
        yield (
            f"With nothing missing, the field gives {symbol} to {size(row.sigma)} at k_max = "
            f"{row.cutoff:g} h/Mpc{tree if pd.notna(row.sigma_tree) else ''}."
        )


def doubts(errors: pd.DataFrame, shifts: pd.DataFrame) -> Iterator[str]:
    """Why some numbers are in the tables, but in no verdict."""
    doubtful = errors[~is_sound(errors)]
    others = shifts[~is_sound(shifts) & ~shifts.cutoff.isin(doubtful.cutoff)]
    for note, rows in pd.concat([doubtful, others]).groupby("note", sort=False):
        cutoffs = ", ".join(f"{cutoff:g}" for cutoff in rows.cutoff.unique())
        names = ", ".join(rows.missing.dropna().unique())
        yield (
            f"At k_max = {cutoffs} h/Mpc, {note}{f' (for {names})' if names else ''}. The tables "
            "keep those numbers, but no verdict rests on them."
        )


def _deciding_row(rows: pd.DataFrame, threshold: float) -> pd.Series:
    """The first that measures α and is not shown to be safe, or else the last."""
    is_safe = is_sound(rows) & (rows.shift_over_sigma.abs() < threshold)
    others = rows[~is_safe & (rows.note != LARGE_SIGMA)]
    return rows.iloc[-1] if others.empty else others.iloc[0]
