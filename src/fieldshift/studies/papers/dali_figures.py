"""Figures 1 to 8 of the DALI paper, and the scans of its appendix B.3."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from fieldshift.campaign.job import Record
from fieldshift.dali import Expansion
from fieldshift.report.content import Plot
from fieldshift.report.style import COLOURS, GREY, LINES, MARKERS, new_figure
from fieldshift.report.triangle import Layer, Marginals, draw_contours, legend_handle, triangle
from fieldshift.studies.dali.records import label
from fieldshift.studies.papers.dali_settings import SCAN_TOLERANCE

__all__ = ["plots"]

BLUE, RED, GREEN, PINK, YELLOW = COLOURS[:5]
GREEK = {"alpha+beta": "α+β", "alpha": "α", "beta": "β"}
SHOWN = 15.0
"""The amplitude of the posteriors' figures."""
POINTS: dict[str, Any] = {"linestyle": "", "markerfacecolor": "none"}
CURVES: dict[str, tuple[str, dict[str, Any]]] = {
    "fisher": ("Fisher", {"color": BLUE, "linestyle": "-"}),
    "series_order3": ("MAP, series to order 3", {"color": RED, "linestyle": "-"}),
    "eq17_order3": ("mean, Eq. 17", {"color": PINK, "linestyle": "-."}),
    "response_order4": ("mean, response to order 4", {"color": GREEN, "linestyle": "--"}),
    "refit": ("MAP, true model", {"color": "black", "marker": "s", **POINTS}),
    "emcee": ("mean, emcee", {"color": YELLOW, "marker": "o", "linestyle": ""}),
    "laplace": ("mean, our Laplace default", {"color": "black", "linestyle": ":"}),
}
REFERENCES = {
    "series_order3": "refit",
    "eq17_order3": "quadrature",
    "response_order4": "quadrature",
    "laplace": "quadrature",
}


def plots(tables: Mapping[str, pd.DataFrame], records: Mapping[str, Record]) -> list[Plot]:
    shifts = tables["shifts"].query("cut == 'all' and (method != 'fisher' or estimator == 'map')")
    curves = {
        name: rows.pivot_table("shift", "amplitude", ["method", "parameter"])
        for name, rows in shifts.groupby("systematic")
    }
    shared, posteriors = records[label("unbiased", "all")], _Posteriors(records)
    return [
        _shifts(1, "alpha+beta", curves, shared["fisher"]),
        posteriors.reconstruction(2, "alpha+beta"),
        posteriors.evolution(),
        _additivity(curves),
        _shifts(5, "alpha", curves, shared["fisher"]),
        posteriors.reconstruction(6, "alpha"),
        _shifts(7, "beta", curves, shared["fisher"]),
        posteriors.reconstruction(8, "beta"),
        _scans(tables["scans"]),
    ]


def _shifts(number: int, name: str, curves: Mapping[str, pd.DataFrame], fisher: np.ndarray) -> Plot:
    own = curves[name]
    unit = own["fisher"].loc[SHOWN].to_numpy() / SHOWN
    rate = np.sqrt(unit @ fisher @ unit)
    figure, grid = new_figure(2, 2, size=(8.4, 5.4), sharex=True, height_ratios=[2, 1])
    for (top, bottom), parameter in zip(grid.T, "uv", strict=True):
        for method, (text, style) in CURVES.items():
            values = own[method, parameter].dropna()
            if method != "laplace":
                top.plot(values, label=text, **style)
            if method in REFERENCES:
                miss = values - own[REFERENCES[method], parameter]
                bottom.plot(miss, label=text if method == "laplace" else None, **style)
        top.set_ylabel(f"Δ{parameter}")
        top.tick_params(top=False)
        upper = top.secondary_xaxis("top", functions=(lambda a: a * rate, lambda d: d / rate))
        upper.set_xlabel("Fisher distance of the Fisher shift")
        bottom.set(xlabel=f"amplitude of {GREEK[name]}", ylabel=f"Δ{parameter} − exact")
        bottom.set_xticks(range(0, 21, 5))
    figure.legend(
        handles=[line for axes in grid[:, 0] for line in axes.get_legend_handles_labels()[0]],
        loc="outside lower center",
        ncols=4,
    )
    caption = (
        "Shifts of the MAP and the mean, at the orders of the paper's tables. Below, each closed "
        "form less the exact shift, with our default mean added."
    )
    return Plot(f"figure{number}", f"Figure {number}: shifts from {GREEK[name]}", caption, figure)


class _Posteriors:
    """Fisher and DALI densities on one fine grid, and the chains' from their samples."""

    def __init__(self, records: Mapping[str, Record]) -> None:
        self.records, self.fiducial = records, records[label("unbiased", "all")]["fiducial"]
        self.axes = np.linspace(-0.3, 0.6, 181), np.linspace(-0.5, 0.1, 601)
        offsets = np.stack(np.meshgrid(*self.axes), axis=-1).reshape(-1, 2)
        expansion = Expansion(2, records[label("further methods", "alpha")]["expansion"])
        self.models = {
            "Fisher": expansion.truncated(1).predict(offsets),
            "DALI": expansion.predict(offsets),
        }
        self.chain = cache(self._chain)

    def exact(self, model: str, name: str, amplitude: float) -> Marginals:
        residuals = (
            self.models[model]
            - amplitude * self.records[label("further methods", name)]["template"]
        )
        u, v = (axis + centre for axis, centre in zip(self.axes, self.fiducial, strict=True))
        density = np.exp(-np.einsum("kr,kr->k", residuals, residuals) / 2)
        return Marginals.of_grid(u, v, density.reshape(len(v), len(u)))

    def reconstruction(self, number: int, name: str) -> Plot:
        layers = [
            Layer(self.chain(name, SHOWN), "emcee, biased", GREY, filled=True),
            Layer(self.chain(), "emcee, unbiased", GREY),
        ]
        for model, colour in (("Fisher", BLUE), ("DALI", RED)):
            layers.append(Layer(self.exact(model, name, SHOWN), f"{model}, biased", colour))
            layers.append(Layer(self.exact(model, name, 0), f"{model}, unbiased", colour, "--"))
        return Plot(
            f"figure{number}",
            f"Figure {number}: the posterior under {GREEK[name]}",
            f"68% and 95% regions at amplitude {SHOWN:g} and without the systematic. The chains "
            "sample the true model.",
            triangle(["u", "v"], self.fiducial, layers),
        )

    def evolution(self) -> Plot:
        figure, grid = new_figure(2, 2, size=(8.4, 6), sharex="col", sharey="col")
        for row, model in zip(grid, self.models, strict=True):
            for axes, name, low in zip(row, ("alpha", "beta"), (-0.31, -0.03), strict=True):
                layers = [
                    Layer(self.exact(model, name, a), f"amplitude {a}", COLOURS[k], LINES[k])
                    for k, a in enumerate((0, 10, 20))
                ]
                for layer in layers:
                    draw_contours(axes, layer)
                axes.set(title=f"{model}, {GREEK[name]}", xlabel="u", ylabel="v", ylim=(low, 0.115))
                axes.set_xlim(-0.07, 0.67 if name == "alpha" else 0.42)
        figure.legend(handles=list(map(legend_handle, layers)), loc="outside upper center", ncols=3)
        caption = "68% and 95% regions. Fisher's ellipses only move; DALI's follow the degeneracy."
        return Plot("figure3", "Figure 3: the posterior as each systematic grows", caption, figure)

    def _chain(self, *case: str | float) -> Marginals:
        return Marginals.of_samples(self.records[label("chain", *case)]["samples"], None)


def _additivity(curves: Mapping[str, pd.DataFrame]) -> Plot:
    figure, (left, *right) = new_figure(1, 3, size=(9.6, 3.6), width_ratios=[1.3, 1, 1])
    summed = curves["alpha"] + curves["beta"]
    joint = curves["alpha+beta"]
    for method, text, colour, marker in (
        ("fisher", "Fisher", BLUE, "o"),
        ("series_order3", "DALI series", RED, "^"),
    ):
        first, both, whole = (c[method].loc[SHOWN] for c in (curves["alpha"], summed, joint))
        left.plot(*np.transpose([(0, 0), first, both]), color=colour, linestyle="--")
        left.plot(*both, color=colour, marker=marker, markersize=9, **POINTS)
        left.plot(
            *np.transpose([(0, 0), whole]), marker=marker, markevery=[1], color=colour, ls="-"
        )
        for axes, parameter in zip(right, "uv", strict=True):
            rest = (joint - summed)[method, parameter]
            axes.plot(rest, color=colour, marker=marker, linestyle="", label=text)
    for axes, parameter in zip(right, "uv", strict=True):
        rest = (joint - summed)["refit", parameter]
        axes.plot(rest, color="black", marker="s", markersize=7, label="true model", **POINTS)
        axes.set(xlabel="amplitude", ylabel=f"non-additive Δ{parameter}")
    left.plot([], [], color=GREY, linestyle="--", marker="o", mfc="none", label="α, then β added")
    left.plot([], [], color=GREY, linestyle="-", marker="o", label="α+β together")
    left.set(xlabel="Δu", ylabel="Δv")
    left.legend(loc="lower left")
    right[1].legend(loc="lower left")
    caption = (
        f"Left: the MAP's shift at amplitude {SHOWN:g} from both systematics together, and the sum "
        "of their separate shifts. Right: the difference, Eq. 33, at every amplitude."
    )
    return Plot("figure4", "Figure 4: shifts do not add", caption, figure)


def _scans(scans: pd.DataFrame) -> Plot:
    figure, both = new_figure(1, 2, size=(8.4, 3.3), sharey=True)
    for axes, (_, rows) in zip(both, scans.groupby("scan"), strict=True):
        for k, (name, part) in enumerate(rows.groupby("systematic", sort=False)):
            axes.semilogy(part["setting"], part["change"], marker=MARKERS[k], label=GREEK[name])
        axes.axhline(SCAN_TOLERANCE, color=GREY, linestyle="--", linewidth=1)
    both[0].set(xlabel="radius R, in Fisher distance", ylabel="change of the mean at the next step")
    both[1].set(xlabel="spacing h, in Fisher distance", xscale="log")
    both[0].legend()
    caption = "At worst over the amplitudes, in Fisher distance. The dashed line is the tolerance."
    return Plot("scans", "Appendix B.3: convergence of the grid", caption, figure)
