"""The report's section on an ``operators`` study."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from fieldshift.campaign.job import Record
from fieldshift.inference.safe_cutoff import worst_shifts
from fieldshift.report.content import Section, Table
from fieldshift.studies.operators.figures import convergence_plot, shift_map, significance_plot
from fieldshift.studies.operators.study import OperatorsStudy

__all__ = ["PUBLISHED", "section"]

PUBLISHED = pd.DataFrame(
    [
        [-1.361, 0.132, -1.050, -0.743, -1.068],
        [0.019, 0.002, -0.015, 0.067, 0.093],
        [-0.764, -0.004, 0.165, 0.217, 0.281],
        [1.700, 0.120, 0.907, 0.143, 0.541],
    ],
    index=pd.Index(["delta3", "k3", "o_td", "delta_g2"], name="missing"),
    columns=pd.Index(
        ["s2_grad_delta", "ss_hess_delta", "sgs_grad_delta", "s_grad_delta2", "s_grad_g2"],
        name="operator",
    ),
)
"""Table 1 of Schmidt (2025), arXiv:2504.15351, at Λ = 0.2 h/Mpc. Only ever shown beside results."""

# Beyond this ⟨δ²⟩, mocks no longer give back their coefficients at leading order (docs/mocks.md).
LARGE_EPSILON = 0.06

NAMES = {
    "cutoff": "Λ [h/Mpc]",
    "sigma": "σ (leading order)",
    "shift_over_sigma": "shift/σ",
    "significance": "|shift|/σ",
    "significance_error": "its error",
    "epsilon": "ε",
}

Tables = Mapping[str, pd.DataFrame]


def section(study: OperatorsStudy, tables: Tables, records: Mapping[str, Record]) -> Section:
    # Quadrature has neither realization noise nor a box's discrete modes, so it is the one quoted.
    method = study.chosen_methods[-1]
    shifts = tables["shifts"][tables["shifts"].method == method]
    result = Section()
    if study.beside_published:
        _add_published(result, tables["shifts"], is_complete=study.jacobian)
    if study.jacobian:
        worst = worst_shifts(shifts, study.sizes)
        _add_significance(result, study, worst, tables["safe_cutoff"], method)
    else:
        largest = shifts.loc[shifts["shift"].abs().idxmax()]
        result.answers.append(
            f"The largest shift is {largest['shift']:.3g} in {largest.operator}, for a unit of "
            f"{largest.missing}. Without the Jacobian term A is no Fisher matrix, so there is no σ."
        )
    result.tables.append(
        Table(
            "shifts",
            "Shifts for a unit of each missing operator",
            "Inferred minus true coefficient. The error is numerical. σ is the statistical error "
            "of the incomplete fit at leading order in ε = ⟨δ²⟩, with lower orders fixed.",
            tables["shifts"].dropna(axis="columns", how="all").rename(columns=NAMES),
        )
    )
    result.plots.append(shift_map(shifts[shifts.cutoff == study.cutoffs[-1]], method))
    if "comparison" in tables:
        _add_comparison(result, tables["comparison"])
    if "lattice" in study.chosen_methods and study.realizations > 3:
        fisher = study.matrices(records)["lattice", study.cutoffs[-1]]
        result.plots.append(convergence_plot(fisher, study.kept, study.missing))
    return result


def _add_published(result: Section, shifts: pd.DataFrame, *, is_complete: bool) -> None:
    paper = PUBLISHED.stack().rename("paper").reset_index()
    rows = shifts[np.isclose(shifts.cutoff, 0.2)].merge(paper)
    if rows.empty:
        return
    frame = rows.drop_duplicates(["missing", "operator"])[["missing", "operator", "paper"]]
    gaps: list[str] = []
    for method, own in rows.groupby("method"):
        frame[str(method)] = own["shift"].to_numpy()
        difference = frame[str(method)] - frame.paper
        if not gaps:
            frame = frame.assign(error=own.error.to_numpy(), difference=difference)
        gaps.append(
            f"{difference.abs().max():.2g} by {method} (errors up to {own.error.max():.1g})"
        )
    title = "Table 1 with the complete A" if is_complete else "Table 1"
    caption = (
        "Shifts at Λ = 0.2 h/Mpc for a unit of each missing operator. The error and the difference "
        f"from the paper are those of the {rows.method.min()}. The paper has the data term alone."
    )
    result.tables.append(Table("table1", f"{title}, beside the paper's", caption, frame, True))
    lead = "With both terms of A, the shifts" if is_complete else "The shifts"
    result.answers.append(f"{lead} differ from the paper's Table 1 by up to {' and '.join(gaps)}.")


def _add_significance(
    result: Section, study: OperatorsStudy, worst: pd.DataFrame, safe: pd.DataFrame, method: str
) -> None:
    safe = safe[safe.method == method].drop(columns=["method", "threshold"])
    is_sweep = len(study.cutoffs) > 1
    highest = worst[worst.cutoff == study.cutoffs[-1]]
    for row, crossing in zip(highest.itertuples(), safe.itertuples(), strict=True):
        subject = f"Leaving out {row.missing}, with coefficient {row.coefficient:g},"
        if np.isfinite(crossing.cutoff):
            verdict = (
                f"is safe up to Λ = {crossing.cutoff:.3g} h/Mpc (ε = {crossing.epsilon:.2g}), "
                f"where {crossing.operator} shifts by {study.threshold:g}σ"
            )
        elif np.isnan(row.significance):
            verdict = f"cannot be judged: {crossing.note}"
        else:
            is_safe = (worst[worst.missing == row.missing].significance < study.threshold).all()
            own = row if is_safe else next(worst[worst.missing == row.missing].itertuples())
            verdict = (
                f"is {'safe' if is_safe else 'not safe'} at Λ = {own.cutoff:g} h/Mpc "
                f"(ε = {own.epsilon:.2g}): the largest shift is {own.significance:.3g}σ, in "
                f"{own.operator}, against a threshold of {study.threshold:g}σ"
            )
        result.answers.append(f"{subject} {verdict}.")
    trust = f"Every σ is of leading order in ε, and by {method}."
    if worst.epsilon.max() > LARGE_EPSILON:
        trust += f" Above ε ≈ {LARGE_EPSILON}, higher orders matter: read shifts and σ as a guide."
    if not study.noise:
        trust += " There is no shot noise, so a real tracer has larger σ."
    result.answers.append(trust)

    columns = ["missing", "coefficient", "cutoff", "operator", "significance", "significance_error"]
    result.tables.append(
        Table(
            "largest_shifts",
            "The largest shift from each missing operator",
            "At its coefficient, over all kept operators. σ is of leading order in ε = ⟨δ²⟩.",
            worst[[*columns, "epsilon"]].rename(columns=NAMES),
            headline=not (is_sweep or study.beside_published),
            digits=3,
        )
    )
    if is_sweep:
        caption = f"Where a kept operator first shifts by {study.threshold:g}σ (leading order)."
        frame = safe.rename(columns=NAMES)
        result.tables.append(Table("safe_cutoff", "Safe cutoffs", caption, frame, True, digits=3))
        result.plots.append(significance_plot(worst, safe, study.threshold))


def _add_comparison(result: Section, comparison: pd.DataFrame) -> None:
    largest = comparison.loc[comparison.difference.abs().idxmax()]
    error = "from one realization" if np.isnan(largest.error) else f"± {largest.error:.1%}"
    result.answers.append(
        f"The lattice's A differs from quadrature's by up to {abs(largest.difference):.1%} "
        f"({error}). What exceeds the error comes from the box's discrete modes."
    )
    by_row = comparison.difference.abs().groupby([comparison.cutoff, comparison.row], sort=False)
    result.tables.append(
        Table(
            "comparison",
            "The lattice against quadrature",
            "The entry of each row of A that differs most, in units of the geometric mean of the "
            "two operators' data terms.",
            comparison.loc[by_row.idxmax()].rename(columns=NAMES),
        )
    )
