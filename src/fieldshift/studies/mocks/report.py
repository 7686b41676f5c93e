"""The report of a ``mocks`` study: what the analysis infers, and how far A can be trusted."""

from collections.abc import Iterator, Mapping

import pandas as pd

from fieldshift.campaign.job import Record
from fieldshift.report.content import Section, Table
from fieldshift.studies.mocks.claims import ERRORS, NEXT_ORDER
from fieldshift.studies.mocks.figures import fits_plot, recovered_plot, sweep_plot
from fieldshift.studies.mocks.study import MocksStudy

__all__ = ["section"]

Tables = Mapping[str, pd.DataFrame]

DRIFT = 0.3
"""Leading order has ended where A⁻¹Y has drifted by this many σ."""
ENSEMBLE = 10
"""The fewest fits whose scatter is worth showing."""

# By the name of the study's table: its title, its caption and the columns shown.
SHOWN = {
    "alpha": (
        "The shift in σ8",
        "Inferred minus true, with alpha = σ8 over its fiducial value. Quote the shift, which is "
        "measured with the exact posterior in paired mocks. The prediction is DALI's, with the "
        "leading-order A as the inverse covariance.",
        "cutoff parameter truth shift error predicted predicted_error sigma shift_over_sigma",
    ),
    "recovered": (
        "Recovered coefficients",
        "The MAP relation on the mean of the mocks. Expected is the truth plus the shift that A "
        "predicts. The σ of one box is of leading order in ε.",
        "cutoff operator value error truth expected sigma shift_over_sigma epsilon",
    ),
    "claims": (
        "The paper's claims, measured",
        f"Equations are those of Schmidt (2025). Values agree if they are within {ERRORS} errors "
        f"plus {NEXT_ORDER:.0%} of the effect, which allows for the next order.",
        "cutoff claim equation quantity measured error expected holds",
    ),
    "fit_summary": (
        "Full fits",
        "The maxima of the exact posterior over the mocks. Sigma is the rms of the errors that "
        "they quote, from their own curvature and the probes' noise.",
        "cutoff parameter mean error truth scatter sigma scatter_over_sigma fits failed",
    ),
    "directions": (
        "The posterior's mean curvature beside A",
        "Along each eigenvector of A, weakest first. The ratio tends to 1 as ε goes to 0.",
        "cutoff direction curvature leading_order ratio error epsilon",
    ),
    "y": (
        "The mean of Y",
        "For the whole box. Expected is A b̄; the last column takes the data term of A alone.",
        "cutoff operator y error expected difference_error without_jacobian",
    ),
}


def section(study: MocksStudy, tables: Tables, records: Mapping[str, Record]) -> Section:
    answers = [
        *_alpha(tables),
        *_recovered(study, tables["recovered"]),
        *_claims(tables),
        *_sweep(tables),
        *_curvature(tables),
        *_fits(tables),
    ]
    names = [name for name in SHOWN if name in tables]
    shown = []
    for name in names:
        title, caption, columns = SHOWN[name]
        frame = tables[name][columns.split()]
        if len(study.cutoffs) == 1:
            frame = frame.drop(columns="cutoff")
            caption += f" Λ = {study.cutoffs[0]:g} h/Mpc."
        shown.append(Table(name, title, caption, frame, headline=name == names[0]))
    plots = [sweep_plot(tables["sweep"])] if "sweep" in tables else []
    if study.missing or len(study.cutoffs) > 1:
        plots.append(recovered_plot(tables["recovered"]))
    if "fits" in tables and tables["fits"].value.notna().sum() >= ENSEMBLE * len(study.fitted):
        plots.append(fits_plot(tables["fits"]))
    return Section(answers, shown, plots)


def _by_cutoff(tables: Tables, name: str) -> Iterator[tuple[float, pd.DataFrame]]:
    if name in tables:
        yield from tables[name].groupby("cutoff")


def _measured(value: float, error: float, sign: str = "") -> str:
    return f"{value:{sign}.3g}" + (f" ± {error:.2g}" if pd.notna(error) else "")


def _alpha(tables: Tables) -> Iterator[str]:
    for cutoff, rows in _by_cutoff(tables, "alpha"):
        row = rows.set_index("parameter").loc["alpha"]
        shift, error, predicted = 100 * row[["shift", "error", "predicted"]] / row["truth"]
        yield (
            f"Leaving out {row['missing']} shifts σ8 by ({_measured(shift, error, '+')})%, or "
            f"{abs(row['shift_over_sigma']):.2g}σ in this box, at Λ = {cutoff:g} and "
            f"ε = {row['epsilon']:.2g}. Leading order predicts {predicted:+.3g}%."
        )


def _recovered(study: MocksStudy, recovered: pd.DataFrame) -> Iterator[str]:
    for cutoff, rows in recovered.groupby("cutoff"):
        row = rows.loc[rows.shift_over_sigma.abs().idxmax()]
        where = f"At Λ = {cutoff:g} (ε = {row.epsilon:.2g})"
        if study.missing:
            found = (
                f"{where}, leaving out {', '.join(study.missing)} shifts {row.operator} most: by "
                f"{_measured(row.value - row.truth, row.error, '+')}, or "
                f"{abs(row.shift_over_sigma):.2g}σ at leading order, where A predicts "
                f"{round(row.expected - row.truth, 10):+.3g}."
            )
        else:
            found = (
                f"{where}, with nothing left out, the coefficient farthest from the truth is "
                f"{row.operator}: {_measured(row.value, row.error)} for {row.truth:g}."
            )
        misses = (rows.value - rows.expected).abs()
        allowed = ERRORS * rows.difference_error + NEXT_ORDER * rows.expected.abs().max()
        if rows.error.isna().any():
            yield f"{found} One realization gives no error."
        elif (misses <= allowed).all():
            yield f"{found} Every coefficient agrees with leading order."
        else:
            worst = (misses / rows.sigma).idxmax()
            yield (
                f"{found} Higher orders matter: {rows.operator[worst]} misses the prediction by "
                f"{misses[worst]:.2g}, or {misses[worst] / rows.sigma[worst]:.2g}σ."
            )


def _claims(tables: Tables) -> Iterator[str]:
    if "claims" in tables:
        claims = tables["claims"]
        failed = "; ".join(claims.claim[~claims.holds].unique())
        count = f"{claims.holds.sum()} of {len(claims)} measurements bear out the paper's claims."
        yield f"{count} Not borne out: {failed}." if failed else count


def _sweep(tables: Tables) -> Iterator[str]:
    for cutoff, rows in _by_cutoff(tables, "sweep"):
        misses = (rows.value - rows.expected).abs()
        drift = (misses / rows.sigma).groupby(rows.epsilon).max()
        allowed = DRIFT * rows.sigma + rows.error.fillna(0)
        holds = (misses <= allowed).groupby(rows.epsilon).all().cummin()
        parts = []
        if holds.any():
            last = drift.index[holds][-1]
            parts.append(f"stays within {DRIFT:g}σ of leading order up to ε = {last:.2g}")
        for end in drift.index[~holds][:1]:
            beyond = "has no value" if pd.isna(drift[end]) else f"is {drift[end]:.2g}σ off"
            parts.append(f"{beyond} at ε = {end:.2g}")
        yield f"At Λ = {cutoff:g} in this box, A⁻¹Y {', and '.join(parts)}."


def _curvature(tables: Tables) -> Iterator[str]:
    for cutoff, rows in _by_cutoff(tables, "directions"):
        row = rows.iloc[0]
        yield (
            f"At Λ = {cutoff:g}, the exact posterior has {_measured(row.ratio, row.error)} times "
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
                f"farthest from the truth: {_measured(row['mean'], row.error)} for "
                f"{row.truth:.3g}, with σ = {row.sigma:.2g} in one box."
            ) + scatter * (fits >= ENSEMBLE)
        if failed:
            notes = tables["fits"].query("cutoff == @cutoff and note != ''").note
            selected = ", so the others are no fair sample" if fits else ""
            yield (
                f"At Λ = {cutoff:g}, {failed} of {fits + failed} mocks gave no estimate{selected}: "
                f"{notes.iloc[0]}."
            )
