"""The figures of a user's forecast."""

from collections.abc import Mapping
from functools import cache

import numpy as np
import pandas as pd

from fieldshift.campaign.job import Record
from fieldshift.report.content import Plot
from fieldshift.report.style import COLOURS, GREY, MARKERS, new_figure, plain
from fieldshift.report.triangle import Layer, Marginals, triangle
from fieldshift.studies.dali.answers import ESTIMATORS, at_largest, focus
from fieldshift.studies.dali.samples import Samples, stored_samples
from fieldshift.studies.dali.settings import ALL, DaliSettings

__all__ = ["plots"]

MOST = 6
"""Figures of one sort, for the systematics that matter most."""
SOURCES = {"true": "true model", "dali": "DALI expansion"}
LINES = {"fisher": ("Fisher", GREY, "--"), "series": ("DALI series", COLOURS[2], "-")}


def plots(
    study: DaliSettings, tables: Mapping[str, pd.DataFrame], records: Mapping[str, Record]
) -> list[Plot]:
    summary, shifts = tables["summary"], tables["shifts"]
    sizes = summary["shift_over_sigma"].abs().groupby(summary["systematic"], sort=False).max()
    ranked = list(sizes.sort_values(ascending=False, kind="stable").index[:MOST])
    names = focus(study, summary, 4)
    scans = [
        _scan(
            name,
            names,
            *(t[(t["systematic"] == name) & (t["cut"] == ALL)] for t in (summary, shifts)),
        )
        for name in ranked
        if len(study.amplitudes_of(name)) > 1
    ]
    overview = _overview(ranked, focus(study, summary, 12), at_largest(summary), shifts)
    return [overview, *scans, *_triangles(study, records, ranked, names)]


def _overview(
    systematics: list[str], names: list[str], summary: pd.DataFrame, shifts: pd.DataFrame
) -> Plot:
    columns = min(len(systematics), 3)
    rows = -(-len(systematics) // columns)
    size = (1.8 + 2.7 * max(columns, 1.6), 0.9 + rows * (0.9 + 0.35 * len(names)))
    figure, grid = new_figure(rows, columns, size=size, squeeze=False, sharey=True)
    summary, handles = summary[summary["parameter"].isin(names)], {}
    fisher = at_largest(shifts[shifts["method"] == "fisher"]).drop_duplicates(
        ["systematic", "cut", "parameter"]
    )
    fisher = fisher.set_index(["systematic", "cut", "parameter"])["shift"]
    for axes, name in zip(grid.flat, systematics, strict=False):
        own = summary[summary["systematic"] == name]
        groups = list(own.groupby(["cut", "estimator"], sort=False))
        for k, ((cut, estimator), part) in enumerate(groups):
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
    grid[0, 0].set_yticks(range(len(names)), [plain(name) for name in names])
    grid[0, 0].set_ylim(len(names) - 0.4, -0.6)
    figure.legend(handles.values(), handles.keys(), loc="outside upper center", ncols=3)
    caption = "At each systematic's largest amplitude: the true model's shifts, and Fisher's."
    return Plot("overview", "Which parameters shift", caption, figure)


def _scan(name: str, names: list[str], summary: pd.DataFrame, shifts: pd.DataFrame) -> Plot:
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
        axes.set(title=plain(parameter), xlabel="amplitude")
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
    study: DaliSettings, records: Mapping[str, Record], systematics: list[str], names: list[str]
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

    drawn = []
    for name, amplitude in [(n, a) for n in systematics for a in study.sampled(n)][:MOST]:
        without, biased = marginals(None, 0), marginals(name, amplitude)
        if without and biased:
            layers = [
                Layer(without[0], "no systematic", COLOURS[0], filled=True),
                Layer(biased[0], f"{plain(name)}, amplitude {amplitude:g}", COLOURS[1]),
            ]
            caption = (
                f"68% and 95% regions without the systematic ({SOURCES[without[1].source]}) and "
                f"with it ({SOURCES[biased[1].source]}). Dotted lines mark the truth."
            )
            figure = triangle(names, study.space.reported_fiducial[columns], layers)
            title = f"The posterior with and without {name}"
            drawn.append(Plot(f"triangle_{name}_{amplitude:g}", title, caption, figure))
    return drawn
