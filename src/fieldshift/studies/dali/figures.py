"""The figures of a user's forecast."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import FixedLocator, LogLocator, NullFormatter

from fieldshift.campaign.job import Record
from fieldshift.report.content import Plot
from fieldshift.report.style import COLOURS, GREY, MARKERS, new_figure, plain
from fieldshift.report.triangle import Layer, Marginals, triangle
from fieldshift.studies.dali.answers import ESTIMATORS, at_largest, focus, sizes
from fieldshift.studies.dali.blocks import SCALES
from fieldshift.studies.dali.inputs import DaliInputs
from fieldshift.studies.dali.records import label
from fieldshift.studies.dali.samples import Samples, stored_samples
from fieldshift.studies.dali.settings import ALL

__all__ = ["plots"]

MOST = 6
"""Figures of one sort, for the systematics that matter most."""
TICKS = (0, 0.5, 1, 3, 10, 30, 100, 1000)
SOURCES = {"true": "true model", "dali": "DALI expansion"}
LINES = {"fisher": ("Fisher", GREY, "--"), "series": ("DALI series", COLOURS[2], "-")}


def plots(
    study: DaliInputs, tables: Mapping[str, pd.DataFrame], records: Mapping[str, Record]
) -> list[Plot]:
    summary, shifts = tables["summary"], tables["shifts"]
    largest = sizes(study, summary).groupby(summary["systematic"], sort=False).max()
    ranked = list(largest.sort_values(ascending=False, kind="stable").index[:MOST])
    names = _labelled(
        study, focus(study, summary, min(max(len(study.interest), 2), 6) if study.interest else 4)
    )
    cuts = [
        _cuts(study, rows, tables["safe_cut"], names)
        for name in ranked
        if "cut_scan" in tables
        for rows in [at_largest(tables["cut_scan"].query("systematic == @name and cut == @ALL"))]
        if len(rows)
    ]
    scans = [
        _scan(
            name,
            names,
            *(t[(t["systematic"] == name) & (t["cut"] == ALL)] for t in (summary, shifts)),
        )
        for name in ranked
        if len(study.amplitudes_of(name)) > 1
    ]
    many = _labelled(study, focus(study, summary, 12))
    overview = [_overview(ranked, many, at_largest(summary), shifts)] if ranked else []
    return [*cuts, *overview, *scans, *_triangles(study, records, ranked, names)]


def _labelled(study: DaliInputs, names: list[str]) -> dict[str, str]:
    """Each name's text in a figure."""
    return {n: f"${study.labels[n]}$" if n in study.labels else plain(n) for n in names}


def _cuts(study: DaliInputs, scan: pd.DataFrame, safe: pd.DataFrame, names: dict[str, str]) -> Plot:
    assert study.requirement
    name, amplitude = scan.iloc[0][["systematic", "amplitude"]]
    (answer,) = safe.query(
        "systematic == @name and amplitude == @amplitude and cut == @ALL"
    ).itertuples()
    (symbol, sign), fraction = SCALES[answer.scale], study.requirement.fraction
    figure, (level, shift, sigma) = new_figure(1, 3, size=(10, 3.6), sharex=True)

    def draw(axes: Any, rows: pd.DataFrame, values: pd.Series, text: str, colour: str) -> None:
        true = rows["method"] == "refit"
        axes.plot(rows["limit"], values, "-", color=colour, label=text)
        axes.plot(rows["limit"][true], values[true], "o", color=colour)

    each = scan.drop_duplicates("limit")
    draw(level, each, each["level"], "", "black")
    level.axhline(fraction, color=GREY, linestyle="--", label=f"requirement, {fraction:g}σ")
    for colour, (parameter, text) in zip(COLOURS, names.items(), strict=False):
        rows = scan[scan["parameter"] == parameter]
        draw(shift, rows, rows["shift_over_sigma"], text, colour)
        sigma.plot(rows["limit"], rows["sigma"] / rows["sigma"].iloc[-1], "-", color=colour)
    shift.axhline(0, color=GREY, linewidth=0.6, linestyle=":")
    for axes in (level, shift) if each["level"].max() > 10 * fraction else ():
        axes.set_yscale("symlog", linthresh=1)
        axes.yaxis.set_major_locator(
            FixedLocator([sign * tick for sign in (-1, 1) for tick in TICKS])
        )
        axes.yaxis.set_major_formatter("{x:zg}")
    level.set(ylabel="largest shift of the requirement / σ", ylim=(0, None))
    shift.set(ylabel="shift / σ")
    sigma.set(ylabel="σ / σ with no cut", yscale="log")
    sigma.set_ylim(0.9, min(sigma.get_ylim()[1], 100))
    sigma.yaxis.set(
        major_locator=LogLocator(subs=(1, 2, 5)),
        major_formatter="{x:g}",
        minor_formatter=NullFormatter(),
    )
    for axes in (level, shift, sigma):
        axes.set(xlabel=f"{'largest' if sign > 0 else 'smallest'} {symbol} kept")
        axes.set(xscale="log" if 0 < 10 * scan["limit"].min() < scan["limit"].max() else "linear")
        text = f"safe cut, {answer.limit:.4g}" if axes is level and pd.notna(answer.limit) else ""
        axes.axvline(answer.limit, color=GREY, linewidth=1, linestyle="-", label=text)
    figure.legend(loc="outside upper center", ncols=8)
    caption = (
        f"At amplitude {amplitude:g}. Dots are the true model's shifts; between them the lines "
        "are its DALI expansion's. σ is the Fisher error with that cut, except that dots on the "
        "left are in the posterior's own width where that differs."
    )
    return Plot(
        f"scale_cut_{name}", f"Shift and σ against the scale cut, for {name}", caption, figure
    )


def _overview(
    systematics: list[str], names: dict[str, str], summary: pd.DataFrame, shifts: pd.DataFrame
) -> Plot:
    columns = min(len(systematics), 3)
    rows = -(-len(systematics) // columns)
    size = (1.8 + 2.7 * max(columns, 1.6), 0.9 + rows * (0.9 + 0.35 * len(names)))
    figure, grid = new_figure(rows, columns, size=size, squeeze=False, sharey=True)
    handles = {}
    fisher = at_largest(shifts[shifts["method"] == "fisher"]).drop_duplicates(
        ["systematic", "cut", "parameter"]
    )
    fisher = fisher.set_index(["systematic", "cut", "parameter"])["shift"]
    for axes, name in zip(grid.flat, systematics, strict=False):
        own = summary[summary["systematic"] == name]
        groups = list(own.groupby(["cut", "estimator"], sort=False))
        for k, ((cut, estimator), part) in enumerate(groups):
            part = part.set_index("parameter").loc[list(names)]
            places = np.arange(len(names)) + 0.6 * ((k + 0.5) / len(groups) - 0.5)
            style = {"marker": MARKERS[k % 7], "color": COLOURS[k % 7], "linestyle": ""}
            text = ESTIMATORS[estimator] + ("" if cut == ALL else f", {plain(cut)}")
            errors = part["error"] / part["sigma"]
            handles[text] = axes.errorbar(part["shift_over_sigma"], places, xerr=errors, **style)
            linear = [fisher[name, cut, each] for each in names] / part["sigma"].to_numpy()
            (handles["Fisher"],) = axes.plot(linear, places, "|", color="black", markersize=8)
        axes.axvline(0, color=GREY, linewidth=0.8, linestyle="-")
        axes.set(title=f"{plain(name)}, amplitude {own['amplitude'].iloc[0]:g}", xlabel="shift / σ")
    for axes in grid.flat[len(systematics) :]:
        axes.remove()
    grid[0, 0].set_yticks(range(len(names)), names.values())
    grid[0, 0].set_ylim(len(names) - 0.4, -0.6)
    figure.legend(handles.values(), handles.keys(), loc="outside upper center", ncols=3)
    caption = "At each systematic's largest amplitude: the true model's shifts, and Fisher's."
    return Plot("overview", "Which parameters shift", caption, figure)


def _scan(name: str, names: dict[str, str], summary: pd.DataFrame, shifts: pd.DataFrame) -> Plot:
    size = (1.2 + 2.2 * max(len(names), 2), 3.2)
    figure, grid = new_figure(1, len(names), size=size, squeeze=False, sharey=True)
    for axes, parameter in zip(grid.flat, names, strict=True):
        checked = summary[summary["parameter"] == parameter].sort_values("amplitude")
        own = shifts[shifts["parameter"] == parameter].sort_values("amplitude")
        for method, (text, colour, line) in LINES.items():
            rows = own[own["method"] == method].drop_duplicates("amplitude")
            if len(rows):
                values = rows["shift"] / checked["sigma"].iloc[0]
                axes.plot(rows["amplitude"], values, color=colour, linestyle=line, label=text)
        for k, (estimator, rows) in enumerate(checked.groupby("estimator")):
            axes.errorbar(
                rows["amplitude"],
                rows["shift_over_sigma"],
                rows["error"] / rows["sigma"],
                marker=MARKERS[k],
                color=COLOURS[k],
                linestyle="",
                label=f"true {ESTIMATORS[estimator]}",
            )
        axes.axhline(0, color=GREY, linewidth=0.6, linestyle=":")
        axes.set(title=names[parameter], xlabel="amplitude")
        axes.locator_params(axis="x", nbins=4)
    # A diverging series must not set the scale.
    reach = 2.5 * summary.loc[summary["parameter"].isin(names), "shift_over_sigma"].abs().max()
    if reach > 0:
        grid[0, 0].set_ylim(np.clip(grid[0, 0].get_ylim(), -reach, reach))
    grid[0, 0].set_ylabel("shift / σ")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    caption = "Points are the true model's shifts; lines join two approximations of the best fit."
    return Plot(f"amplitudes_{name}", f"Shifts against the amplitude of {name}", caption, figure)


def _triangles(
    study: DaliInputs, records: Mapping[str, Record], systematics: list[str], names: dict[str, str]
) -> list[Plot]:
    columns = [study.space.reported_names.index(name) for name in names]
    blocks = study.space_inputs["parameters"]
    bounds = [blocks[name]["bounds"] if name in blocks else (None, None) for name in names]

    @cache
    def marginals(name: str | None, amplitude: float) -> tuple[Marginals, Samples] | None:
        samples = stored_samples(records, ALL, name, amplitude)
        if samples is None or not np.isfinite(samples.values[:, columns]).all():
            return None
        return Marginals.of_samples(samples.values[:, columns], samples.weights, bounds), samples

    drawn, texts = [], list(names.values())
    fiducial = records[label("unbiased", ALL)]["fiducial"][columns]
    marks = f"Dotted lines mark the {'fiducial point' if study.observed else 'truth without it'}."
    if not systematics and (alone := marginals(None, 0)):
        figure = triangle(texts, fiducial, [Layer(alone[0], "the data", COLOURS[0], filled=True)])
        caption = f"68% and 95% regions ({SOURCES[alone[1].source]}). {marks}"
        drawn.append(Plot("triangle", "The posterior", caption, figure))
    for name, amplitude in [(n, a) for n in systematics for a in study.sampled(n)][:MOST]:
        without, biased = marginals(None, 0), marginals(name, amplitude)
        if without and biased:
            layers = [
                Layer(without[0], "no systematic", COLOURS[0], filled=True),
                Layer(biased[0], f"{plain(name)}, amplitude {amplitude:g}", COLOURS[1]),
            ]
            caption = (
                f"68% and 95% regions without the systematic ({SOURCES[without[1].source]}) and "
                f"with it ({SOURCES[biased[1].source]}). {marks}"
            )
            figure = triangle(texts, fiducial, layers)
            title = f"The posterior with and without {name}"
            drawn.append(Plot(f"triangle_{name}_{amplitude:g}", title, caption, figure))
    return drawn
