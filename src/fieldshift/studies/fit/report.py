"""The report's section on a ``fit`` study."""

from collections.abc import Iterator, Mapping

import pandas as pd

from fieldshift.campaign.job import Record
from fieldshift.report.content import Section, Table
from fieldshift.studies.captions import measured, symbol, with_symbols
from fieldshift.studies.fit.figures import parameter_plot, slice_plot, spectra_plot
from fieldshift.studies.fit.settings import FitSettings
from fieldshift.studies.fit.tables import survey_keys

__all__ = ["section"]

CUTOFF = "k_max [h/Mpc]"


def section(
    study: FitSettings, tables: Mapping[str, pd.DataFrame], records: Mapping[str, Record]
) -> Section:
    fit, spectra = tables["fit"], tables["spectra"]
    sound, result = fit.dropna(subset="value"), Section()
    for row in fit[fit.value.isna()].drop_duplicates("cutoff").itertuples():
        result.answers.append(f"At k_max = {row.cutoff:g} h/Mpc nothing is quoted: {row.note}.")
    if not sound.empty:
        highest = sound.cutoff.max()
        result.answers.extend(_answers(study, sound[sound.cutoff == highest], records["modes"]))
        result.tables.append(_summary(study, sound))
        result.plots.append(parameter_plot(study, sound))
        noise = sound.value[sound.parameter == "noise"].iloc[-1]
        result.plots.append(spectra_plot(spectra[spectra.cutoff == highest], noise))
        result.plots.append(
            slice_plot(study, highest, records[f"fit-{float(highest)!r}"]["slices"])
        )
    caption = "σ is statistical, with the other parameters marginalized. The error is numerical."
    frame = with_symbols(study, fit).rename(columns={"cutoff": CUTOFF, "sigma": "σ"})
    result.tables.append(Table("fit", "All fitted values", caption, frame))
    return result


def _answers(study: FitSettings, rows: pd.DataFrame, read: Record) -> Iterator[str]:
    at, cutoff = rows.set_index("parameter"), rows.cutoff.iloc[0]
    shown = {name: measured(at.value[name], at.sigma[name]) for name in at.index}
    rate = f", f = {shown['f']}" if "f" in shown else ""
    yield (
        f"At k_max = {cutoff:g} h/Mpc, σ8 is {shown['alpha']} times that of the "
        f"{'initial field' if study.initial_field else 'spectrum'}, with b₁ = {shown['b1']}{rate} "
        f"and a noise of {shown['noise']} (Mpc/h)³."
    )
    if "shot_noise" in read:
        poisson = float(read["shot_noise"])
        yield f"The Poisson noise of the {read['objects']:,} objects is {poisson:.4g} (Mpc/h)³."
    yield (
        f"For a survey study with that cutoff and cutoff_ratio: {study.cutoff_ratio:g}, paste "
        f"these lines. survey.yaml has them for every cutoff.\n{survey_keys(study, rows).rstrip()}"
    )


def _summary(study: FitSettings, fit: pd.DataFrame) -> Table:
    frame = pd.DataFrame({"parameter": [symbol(n, study.define) for n in fit.parameter.unique()]})
    for cutoff, rows in fit.groupby("cutoff"):
        frame[f"k_max = {cutoff:g}"] = list(map(measured, rows.value, rows.sigma))
    caption = (
        "Each value has its statistical error; α is σ8 over its fiducial value. The initial "
        f"conditions are {'known' if study.initial_field else 'marginalized'}, the box is "
        f"{study.side:g} Mpc/h, and the linear field is cut at {study.cutoff_ratio:g} k_max."
    )
    return Table("summary", "The fit at each cutoff", caption, frame, headline=True)
