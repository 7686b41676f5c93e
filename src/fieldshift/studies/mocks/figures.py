"""The figures of a ``mocks`` study. ``setup`` is the sentence that ends each caption."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fieldshift.report.content import Plot
from fieldshift.report.style import COLOURS, GREY, MARKERS, new_figure, plain

__all__ = ["fits_plot", "recovered_plot", "sweep_plot"]

MOST_COLUMNS = 3


def recovered_plot(recovered: pd.DataFrame, setup: str) -> Plot:
    """Each coefficient in a panel of its own, since their units and sizes differ."""
    figure, panels = _panels(recovered, "operator", height=2.1)
    for axes, rows in panels:
        places = np.arange(len(rows))
        axes.axhline(rows.truth.iloc[0], color=GREY, linestyle="--", linewidth=1, label="truth")
        axes.hlines(rows.expected, places - 0.3, places + 0.3, COLOURS[1], label="predicted by A")
        axes.errorbar(places, rows.value, rows.error, fmt="o", capsize=3, label="from the mocks")
        if rows.control.notna().all():
            points = places + 0.12, rows.control, rows.control_error
            axes.errorbar(*points, fmt="s", color=GREY, capsize=3, label="with nothing missing")
        axes.set_xticks(places, [f"{cutoff:g}" for cutoff in rows.cutoff])
        axes.set(xlim=(-0.6, len(rows) - 0.4), xlabel="cutoff Λ [h/Mpc]")
        axes.margins(y=0.15)
    _legend(figure)
    figure.supylabel("coefficient", size="medium")
    caption = "The mean inferred coefficient with its numerical error, beside what A predicts."
    return Plot("recovered", "What the analysis infers", f"{caption} {setup}", figure)


def sweep_plot(sweep: pd.DataFrame, setup: str) -> Plot:
    figure, panels = _panels(sweep, "operator", height=2.7, sharex=True)
    for axes, rows in panels:
        for number, (cutoff, curve) in enumerate(rows.groupby("cutoff")):
            colour, marker = COLOURS[number % len(COLOURS)], MARKERS[number % len(MARKERS)]
            label = f"A⁻¹Y at Λ = {cutoff:g} h/Mpc"
            points = curve.epsilon, curve.value, curve.error
            axes.errorbar(*points, fmt=f"-{marker}", color=colour, capsize=2, label=label)
            if not np.allclose(curve.expected, curve.truth):
                label = f"predicted by A at Λ = {cutoff:g} h/Mpc"
                axes.axhline(curve.expected.iloc[0], color=colour, linestyle=":", label=label)
        axes.axhline(rows.truth.iloc[0], color=GREY, linestyle="--", linewidth=1, label="truth")
        axes.set(xscale="log", xlabel="ε = ⟨δ²⟩")
    _legend(figure)
    figure.supylabel("inferred coefficient", size="medium")
    caption = (
        "The leading-order estimate A⁻¹Y as the field's amplitude grows. Every point uses the same "
        "draws, so their errors move together."
    )
    return Plot("sweep", "Where leading order ends", f"{caption} {setup}", figure)


def fits_plot(fits: pd.DataFrame, setup: str) -> Plot:
    figure, panels = _panels(fits.dropna(subset="value"), "parameter", height=2.4)
    for axes, rows in panels:
        pulls = (rows.value - rows.truth) / rows.sigma
        edges = np.arange(np.floor(min(pulls.min(), -4)), np.ceil(max(pulls.max(), 4)) + 0.1, 0.5)
        axes.hist(pulls, edges.tolist(), density=True, color=COLOURS[5], label="fits")
        x = np.linspace(edges[0], edges[-1], 200)
        gaussian = np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi)
        axes.plot(x, gaussian, color="black", label="unit Gaussian")
        axes.set(xlabel="(fit − truth) / σ")
    _legend(figure)
    figure.supylabel("density", size="medium")
    caption = "Each fit's distance from the truth, in the σ that the fit itself quotes."
    return Plot("fits", "Are the quoted errors right?", f"{caption} {setup}", figure)


def _panels(
    frame: pd.DataFrame, key: str, *, height: float, **options: bool
) -> tuple[Figure, Iterator[tuple[Axes, pd.DataFrame]]]:
    groups = list(frame.groupby(key, sort=False))
    rows = -(-len(groups) // MOST_COLUMNS)
    columns = -(-len(groups) // rows)
    size = (max(2.9 * columns + 0.4, 5.5), height * rows + 0.7)
    figure, grid = new_figure(rows, columns, size=size, squeeze=False, **options)
    for axes in grid.flat[len(groups) :]:
        axes.remove()
    for axes, (name, _) in zip(grid.flat, groups, strict=False):
        axes.set_title(plain(name))
        axes.tick_params(labelbottom=True)
    return figure, zip(grid.flat, (group for _, group in groups), strict=False)


def _legend(figure: Figure) -> None:
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=2)
