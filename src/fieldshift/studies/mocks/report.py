"""The report of a ``mocks`` study: what the analysis infers, and how far A can be trusted."""

from collections.abc import Iterator, Mapping

import pandas as pd

from fieldshift.campaign.job import Record
from fieldshift.report.content import Section, Table
from fieldshift.studies.captions import measured, setup, symbol, with_symbols
from fieldshift.studies.mocks.figures import fits_plot, recovered_plot, sweep_plot
from fieldshift.studies.mocks.relations import ERRORS, NEXT_ORDER
from fieldshift.studies.mocks.settings import MocksSettings

__all__ = ["section", "shown"]

Tables = Mapping[str, pd.DataFrame]

DRIFT = 0.3
"""Leading order has ended where A⁻¹Y has drifted by this many σ."""
ENSEMBLE = 10
"""The fewest fits whose scatter is worth showing."""

# By the name of the study's table: its title, its caption and the columns shown.
SHOWN = {
    "alpha": (
        "The shift in σ8",
        "Inferred minus true, with α = σ8 over its fiducial value. Quote the shift, which is "
        "measured with the exact posterior in paired mocks. The prediction is DALI's, with the "
        "leading-order A as the inverse covariance.",
        "cutoff parameter truth shift error predicted predicted_error sigma sigma_error",
    ),
    "recovered": (
        "Recovered coefficients",
        "The value is A⁻¹Y over the mocks, and A predicts the expected one. The control is the "
        "value in the same mocks with nothing left out, and the shift is the value minus the "
        "control. The σ of one box is of leading order in ε = ⟨δ²⟩.",
        "cutoff operator value error truth expected control shift shift_error sigma sigma_error",
    ),
    "fit_summary": (
        "Full fits",
        "The maxima of the exact posterior over the mocks. σ is the rms of the errors that "
        "they quote, from their own curvature and the probes' noise.",
        "cutoff parameter mean error truth scatter sigma scatter_over_sigma fits failed",
    ),
    "directions": (
        "The posterior's mean curvature beside A",
        "Along each eigenvector of A, weakest first.",
        "cutoff direction curvature leading_order ratio error epsilon",
    ),
    "y": (
        "The mean of Y",
        "For the whole box. Expected is A b̄; the last column takes the data term of A alone.",
        "cutoff operator y error expected difference_error without_jacobian",
    ),
}
HEADINGS = {
    "cutoff": "Λ [h/Mpc]",
    "y": "Y",
    "sigma": "σ",
    "sigma_error": "error of σ",
    "scatter_over_sigma": "scatter/σ",
    "epsilon": "ε",
}


def section(study: MocksSettings, tables: Tables, records: Mapping[str, Record]) -> Section:
    tables = {name: with_symbols(study, table) for name, table in tables.items()}
    missing = ", ".join(symbol(name, study.define) for name in study.missing)
    answers = [
        *_alpha(tables, missing),
        *_recovered(tables, missing),
        *_sweep(tables),
        *_curvature(tables),
        *_fits(tables),
    ]
    result, ending = Section(answers), setup(study)
    for name, (title, caption, columns) in SHOWN.items():
        if name in tables:
            frame = shown(study, tables[name][columns.split()])
            result.tables.append(
                Table(name, title, f"{caption} {ending}", frame, not result.tables)
            )
    if "sweep" in tables:
        result.plots.append(sweep_plot(tables["sweep"], ending))
    if study.missing or len(study.cutoffs) > 1:
        result.plots.append(recovered_plot(tables["recovered"], ending))
    if "fits" in tables and tables["fits"].value.notna().sum() >= ENSEMBLE * len(study.fitted):
        result.plots.append(fits_plot(tables["fits"], ending))
    return result


def shown(study: MocksSettings, frame: pd.DataFrame) -> pd.DataFrame:
    """A table with headings to read, and without a column that says nothing."""
    idle = ["cutoff"] * (len(study.cutoffs) == 1) + ["control", "shift_error"] * (not study.missing)
    frame = frame.drop(columns=idle, errors="ignore")
    return frame.rename(columns=lambda name: HEADINGS.get(name, name.replace("_", " ")))


def _by_cutoff(tables: Tables, name: str) -> Iterator[tuple[float, pd.DataFrame]]:
    if name in tables:
        yield from tables[name].groupby("cutoff")


def _alpha(tables: Tables, missing: str) -> Iterator[str]:
    for cutoff, rows in _by_cutoff(tables, "alpha"):
        row = rows.iloc[0]
        shift, error, predicted = 100 * row[["shift", "error", "predicted"]] / row["truth"]
        yield (
            f"Leaving out {missing} shifts σ8 by ({measured(shift, error, '+')})%, or "
            f"{abs(row['shift_over_sigma']):.2g}σ in this box, at Λ = {cutoff:g} and "
            f"ε = {row['epsilon']:.2g}. Leading order predicts {predicted:+.3g}%."
        )


def _recovered(tables: Tables, missing: str) -> Iterator[str]:
    for cutoff, rows in _by_cutoff(tables, "recovered"):
        row = rows.loc[rows.shift_over_sigma.abs().idxmax()]
        where = f"At Λ = {cutoff:g} (ε = {row.epsilon:.2g})"
        if missing:
            found = (
                f"{where}, leaving out {missing} shifts the coefficient of {row.operator} most: by "
                f"{measured(row['shift'], row.shift_error, '+')}, or "
                f"{abs(row.shift_over_sigma):.2g}σ at leading order, where A predicts "
                f"{round(row.expected - row.truth, 10):+.3g}. That does not count the "
                f"{measured(row.control - row.truth, row.control_error, '+')} by which the same "
                "mocks miss the truth with nothing left out."
            )
        else:
            found = (
                f"{where}, with nothing left out, the coefficient farthest from the truth is that "
                f"of {row.operator}: {measured(row.value, row.error)} for {row.truth:g}."
            )
        misses = (rows.value - rows.expected).abs()
        allowed = ERRORS * rows.difference_error + NEXT_ORDER * rows.expected.abs().max()
        if rows.error.isna().any():
            yield f"{found} One realization gives no error."
        elif (misses <= allowed).all():
            yield f"{found} Every coefficient agrees with leading order."
        else:
            worst = (misses / rows.sigma)[misses > allowed].idxmax()
            yield (
                f"{found} The coefficient of {rows.operator[worst]} misses the leading-order "
                f"prediction by {misses[worst]:.2g}, or {misses[worst] / rows.sigma[worst]:.2g}σ."
            )


def _sweep(tables: Tables) -> Iterator[str]:
    for cutoff, rows in _by_cutoff(tables, "sweep"):
        misses = (rows.value - rows.expected).abs()
        drift = (misses / rows.sigma).groupby(rows.epsilon).max()
        allowed = DRIFT * rows.sigma + rows.error.fillna(0)
        holds = (misses <= allowed).groupby(rows.epsilon).all().cummin()
        parts = []
        if holds.any():
            last = drift.index[holds][-1]
            parts.append(
                f"stays within {DRIFT:g}σ, plus its error, of leading order up to ε = {last:.2g}"
            )
        for end in drift.index[~holds][:1]:
            beyond = "has no value" if pd.isna(drift[end]) else f"is {drift[end]:.2g}σ off"
            parts.append(f"{beyond} at ε = {end:.2g}")
        yield f"At Λ = {cutoff:g} in this box, A⁻¹Y {', and '.join(parts)}."


def _curvature(tables: Tables) -> Iterator[str]:
    for cutoff, rows in _by_cutoff(tables, "directions"):
        row = rows.iloc[0]
        yield (
            f"At Λ = {cutoff:g}, the exact posterior has {measured(row.ratio, row.error)} times "
            "A's information in A's weakest direction."
        )


def _fits(tables: Tables) -> Iterator[str]:
    for cutoff, rows in _by_cutoff(tables, "fit_summary"):
        fits, failed = int(rows.fits.iloc[0]), int(rows.failed.iloc[0])
        if fits:
            row = rows.loc[((rows["mean"] - rows.truth) / rows.sigma).abs().idxmax()]
            ratios = dict.fromkeys(f"{x:.2f}" for x in rows.scatter_over_sigma.agg(["min", "max"]))
            scatter = f" They scatter by {' to '.join(ratios)} of their σ."
            yield (
                f"At Λ = {cutoff:g}, over {fits} full fit{'s' * (fits > 1)}, {row.parameter} lies "
                f"farthest from the truth: {measured(row['mean'], row.error)} for "
                f"{row.truth:.3g}, with σ = {row.sigma:.2g} in one box."
            ) + scatter * (fits >= ENSEMBLE)
        if failed:
            notes = tables["fits"].query("cutoff == @cutoff and note != ''").note
            selected = ", so the others may be no fair sample" if fits else ""
            yield (
                f"At Λ = {cutoff:g}, {failed} of {fits + failed} mocks gave no estimate{selected}: "
                f"{notes.iloc[0]}."
            )
