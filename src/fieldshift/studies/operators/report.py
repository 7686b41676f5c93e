"""The report's section on an ``operators`` study."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from fieldshift.campaign.job import Record
from fieldshift.inference.safe_cutoff import worst_shifts
from fieldshift.report.content import Section, Table
from fieldshift.studies.captions import measured, setup, with_symbols
from fieldshift.studies.operators.figures import convergence_plot, shift_map, significance_plot
from fieldshift.studies.operators.settings import OperatorsSettings, label
from fieldshift.studies.operators.tables import matrix

__all__ = ["section"]

Tables = Mapping[str, pd.DataFrame]

HEADINGS = {
    "cutoff": "Λ [h/Mpc]",
    "sigma": "σ",
    "sigma_error": "error of σ",
    "shift_over_sigma": "shift/σ",
    "significance": "|shift|/σ",
    "significance_error": "error",
    "epsilon": "ε",
}
LEADING_ORDER = "Shifts and σ are of leading order in ε = ⟨δ²⟩, with all lower orders fixed."
ERRORS = 4
"""The largest of many differences is called real beyond this many errors."""


def section(study: OperatorsSettings, tables: Tables, records: Mapping[str, Record]) -> Section:
    method, result = study.quoted_method, Section()
    shifts = tables["shifts"][tables["shifts"].method == method]
    if study.jacobian:
        _add_significance(result, study, shifts, tables["safe_cutoff"])
    else:
        largest = with_symbols(study, shifts).loc[shifts["shift"].abs().idxmax()]
        result.answers.append(
            f"The largest shift is {measured(largest['shift'], largest.error)}, in the coefficient "
            f"of {largest.operator}, for a unit of {largest.missing}. Without the Jacobian term A "
            "is no Fisher matrix, so there is no σ."
        )
    result.answers.append(
        f"These are shifts of coefficients, by {method}, at leading order in ε = ⟨δ²⟩ and with all "
        "lower orders fixed. For a survey's σ8, its error and its shift, use `kind: survey`."
    )
    columns = (
        "method cutoff missing operator shift error sigma sigma_error shift_over_sigma epsilon"
    )
    result.tables.append(
        _table(
            study,
            "shifts",
            "Shifts of coefficients, for a unit of each missing operator",
            "Inferred minus true. Errors are numerical, and σ is the statistical error of the "
            f"incomplete fit. {LEADING_ORDER}",
            tables["shifts"][columns.split()].dropna(axis="columns", how="all"),
        )
    )
    result.plots.append(shift_map(study, shifts[shifts.cutoff == study.cutoffs[-1]]))
    if "comparison" in tables:
        _add_comparison(result, study, tables["comparison"])
    if "lattice" in study.chosen_methods and study.realizations > 3:
        fisher = matrix(study, records[label("lattice", study.cutoffs[-1])])
        result.plots.append(convergence_plot(study, fisher))
    return result


def _table(
    study: OperatorsSettings,
    name: str,
    title: str,
    caption: str,
    frame: pd.DataFrame,
    *,
    headline: bool = False,
) -> Table:
    frame = with_symbols(study, frame).rename(columns=HEADINGS)
    return Table(name, title, f"{caption} {setup(study, study.noise)}", frame, headline, digits=3)


def _add_significance(
    result: Section, study: OperatorsSettings, shifts: pd.DataFrame, crossings: pd.DataFrame
) -> None:
    worst, is_sweep = worst_shifts(shifts, study.sizes), len(study.cutoffs) > 1
    crossings = crossings[crossings.method == study.quoted_method]
    crossings = crossings.drop(columns=["method", "threshold"])
    result.answers.extend(_verdicts(study, worst, crossings))
    columns = ["missing", "coefficient", "cutoff", "operator", "significance", "significance_error"]
    title = "The largest shift from each missing operator"
    caption = f"At its coefficient, over all kept operators. {LEADING_ORDER}"
    frame = worst[[*columns, "epsilon"]]
    result.tables.append(
        _table(study, "largest_shifts", title, caption, frame, headline=not is_sweep)
    )
    if is_sweep:
        title = f"Where a kept coefficient first shifts by {study.threshold:g}σ"
        result.tables.append(
            _table(study, "safe_cutoff", title, LEADING_ORDER, crossings, headline=True)
        )
        result.plots.append(significance_plot(study, worst, crossings))


def _verdicts(
    study: OperatorsSettings, worst: pd.DataFrame, crossings: pd.DataFrame
) -> Iterator[str]:
    curves = with_symbols(study, worst).groupby("missing", sort=False)
    for (name, curve), crossing in zip(
        curves, with_symbols(study, crossings).itertuples(), strict=True
    ):
        subject = f"Leaving out {name}, with coefficient {curve.coefficient.iloc[0]:g},"
        # With no crossing, show the highest cutoff if all are below it, or else the first above.
        row = next(curve[~(curve.significance < study.threshold)].itertuples(), curve.iloc[-1])
        if np.isfinite(crossing.cutoff):
            yield (
                f"{subject} first shifts a kept coefficient by {study.threshold:g}σ at Λ = "
                f"{crossing.cutoff:.3g} h/Mpc (ε = {crossing.epsilon:.2g}): that of "
                f"{crossing.operator}."
            )
        elif np.isnan(row.significance):
            yield f"{subject} has no shift in σ: {crossing.note}."
        else:
            yield (
                f"{subject} shifts the coefficient of {row.operator} most: by "
                f"({measured(row.significance, row.significance_error)})σ at Λ = {row.cutoff:g} "
                f"h/Mpc (ε = {row.epsilon:.2g}), which is "
                f"{'below' if row.significance < study.threshold else 'above'} the threshold of "
                f"{study.threshold:g}σ."
            )


def _add_comparison(result: Section, study: OperatorsSettings, comparison: pd.DataFrame) -> None:
    gaps = comparison.difference.abs()
    largest = comparison.loc[gaps.idxmax()]
    answer = f"The lattice's A differs from quadrature's by up to {abs(largest.difference):.1%}"
    if np.isnan(largest.error):
        answer += ". One realization gives no error."
    elif (gaps <= ERRORS * comparison.error).all():
        answer += f" ± {largest.error:.1%}, and in no entry by more than {ERRORS} errors."
    else:
        answer += (
            f" ± {largest.error:.1%}, and in some entries by more than {ERRORS} errors. Quadrature "
            "is for infinite volume; to see how much of the gap is the box's, run a larger `box`."
        )
    result.answers.append(answer)
    by_row = gaps.groupby([comparison.cutoff, comparison.row], sort=False)
    caption = (
        "The entry of each row of A that differs most. The difference is in units of the geometric "
        "mean of the two operators' data terms."
    )
    frame = comparison.loc[by_row.idxmax()]
    result.tables.append(
        _table(study, "comparison", "The lattice against quadrature", caption, frame)
    )
