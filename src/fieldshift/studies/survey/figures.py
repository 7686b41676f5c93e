"""The figure of a ``survey`` study."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator, LogLocator, NullFormatter

from fieldshift.likelihood.analysis import ALL
from fieldshift.report.content import Plot
from fieldshift.report.style import COLOURS, GREY, MARKERS, new_figure, plain
from fieldshift.studies.captions import setup, symbol
from fieldshift.studies.survey.settings import SurveySettings
from fieldshift.studies.survey.verdicts import is_sound

__all__ = ["SYMBOLS", "missing_label", "survey_plot"]

SYMBOLS = {"alpha": "σ8", "f_alpha": "fσ8"}


def missing_label(study: SurveySettings, name: str) -> str:
    """A missing term with its coefficient, such as 0.1 δ³."""
    if name == ALL:
        return "all missing terms"
    coefficient = study.analysis.missing[name]
    term = symbol(name, study.define)
    return term if coefficient == 1 else f"{coefficient:g} {term}"


def survey_plot(
    study: SurveySettings, errors: pd.DataFrame, shifts: pd.DataFrame, safe: pd.DataFrame
) -> Plot:
    """σ and each shift/σ against the cutoff, from the tables' rows for one parameter."""
    parameter = errors.parameter.iloc[0]
    shown = SYMBOLS.get(parameter, parameter)
    panels = 1 if shifts.empty else 2
    figure, axes = new_figure(1, panels, size=(5.2 * panels, 3.8), squeeze=False, sharex=True)
    left, right = axes[0, 0], axes[0, -1]
    _curve(left, errors, errors.sigma, errors.error, label="field level", color="black", marker="o")
    tree = "tree-level power spectrum\nand bispectrum"
    left.plot(errors.cutoff, errors.sigma_tree, "--", marker=".", color=GREY, label=tree)
    left.set(ylabel=f"σ({plain(shown)}){' / σ8' if parameter in SYMBOLS else ''}")
    if errors.sigma.notna().any():
        left.set_yscale("log")
        left.yaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5, 7)))
        left.yaxis.set_major_formatter("{x:g}")
        left.yaxis.set_minor_formatter(NullFormatter())
    if not shifts.empty:
        _draw_shifts(right, study, shifts, safe)
        right.set(ylabel=f"shift of {plain(shown)} / σ")
        right.legend(title="left out", loc="upper left", bbox_to_anchor=(1, 1))
    for each in axes[0]:
        each.set(xlabel="$k_\\mathrm{max}$ [h/Mpc]")
    left.legend()
    caption = (
        f"The band is a shift of under {study.threshold:g}σ, and a dotted line is a safe cutoff. "
        "Bars are numerical errors, and no verdict rests on an open symbol. "
        + setup(study, study.noise)
    )
    name = "survey" if parameter == "alpha" else f"survey_{parameter}"
    return Plot(
        name,
        f"The error on {shown}, and up to which cutoff it is unbiased",
        caption,
        figure,
    )


def _draw_shifts(
    axes: Axes, study: SurveySettings, shifts: pd.DataFrame, safe: pd.DataFrame
) -> None:
    axes.axhspan(-study.threshold, study.threshold, color=GREY, alpha=0.18, linewidth=0)
    if shifts.shift_over_sigma.abs().max() > 8 * study.threshold:
        axes.set_yscale("symlog", linthresh=2 * study.threshold, linscale=1.5)
        ticks = study.threshold * np.array([1, 2, 6, 20, 60, 200, 2000])
        axes.yaxis.set_major_locator(FixedLocator([*-ticks, 0, *ticks]))
        axes.margins(y=0.08)
        axes.yaxis.set_major_formatter("{x:g}")
    crossings = safe.set_index("missing").cutoff
    for number, name in enumerate([*study.missing, ALL] if study.missing[1:] else study.missing):
        rows, colour = shifts[shifts.missing == name], COLOURS[number % (len(COLOURS) - 1)]
        label, colour = plain(missing_label(study, name)), "black" if name == ALL else colour
        if pd.notna(crossings[name]):
            axes.axvline(crossings[name], color=colour, linestyle=":", linewidth=1.2)
            label += f", safe to {crossings[name]:.3g}"
        style: dict[str, Any] = {
            "label": label,
            "color": colour,
            "marker": MARKERS[number % len(MARKERS)],
        }
        if name == ALL:  # it often lies on the largest term's curve
            style |= {"linestyle": "--", "marker": "o", "markersize": 3.5, "linewidth": 1}
        _curve(axes, rows, rows.shift_over_sigma, rows.error / rows.sigma, **style)


def _curve(
    axes: Axes, rows: pd.DataFrame, values: pd.Series, errors: pd.Series, **style: Any
) -> None:
    style = {"linestyle": "-", "markersize": 6.5, **style}
    axes.errorbar(rows.cutoff, values, errors, **style)
    doubtful = ~is_sound(rows)
    style |= {"label": None, "markerfacecolor": "white", "linestyle": "", "zorder": 3}
    axes.plot(rows.cutoff[doubtful], values[doubtful], **style)
