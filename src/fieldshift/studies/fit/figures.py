"""The figures of a ``fit`` study."""

import numpy as np
import pandas as pd

from fieldshift.report.content import Plot
from fieldshift.report.style import DIVERGING, GREY, MARKERS, new_figure, plain
from fieldshift.studies.captions import symbol
from fieldshift.studies.fit.settings import FitSettings
from fieldshift.studies.fit.tables import FIELDS

__all__ = ["parameter_plot", "slice_plot", "spectra_plot"]

COLUMNS = 3


def parameter_plot(study: FitSettings, fit: pd.DataFrame) -> Plot:
    count = fit.parameter.nunique()
    rows = -(-count // COLUMNS)
    figure, axes = new_figure(rows, COLUMNS, size=(9.6, 2.3 * rows + 0.4), squeeze=False)
    for panel, (name, own) in zip(axes.flat, fit.groupby("parameter", sort=False), strict=False):
        panel.errorbar(own.cutoff, own.value, own.sigma, marker="o")
        panel.set(xlabel="$k_\\mathrm{max}$ [h/Mpc]", ylabel=plain(symbol(name, study.define)))
        if name == "alpha":
            panel.axhline(1, color=GREY, linestyle=":")
    for panel in axes.flat[count:]:
        panel.remove()
    caption = (
        "Bars are statistical errors. A drift of α with the cutoff shows where the model stops "
        "holding. Bias coefficients and the noise do depend on the cutoff."
    )
    return Plot("parameters", "The parameters against the cutoff", caption, figure)


def spectra_plot(spectra: pd.DataFrame, noise: float) -> Plot:
    """From the rows of one cutoff, and the noise that was fitted there."""
    figure, axes = new_figure()
    for name, marker in zip(FIELDS, MARKERS, strict=False):
        axes.plot(spectra.k, spectra[name], marker=marker, label=name)
    axes.axhline(noise, color=GREY, linestyle=":", label="fitted noise")
    axes.set(xlabel="k [h/Mpc]", ylabel="P(k) [(Mpc/h)³]", yscale="log")
    axes.legend()
    caption = (
        f"At k_max = {spectra.cutoff.iloc[0]:g} h/Mpc. The errors of the fit assume that the "
        "residual, the field minus the model, has a flat spectrum."
    )
    return Plot("spectra", "Spectra of the field, the model and the residual", caption, figure)


def slice_plot(study: FitSettings, cutoff: float, slices: np.ndarray) -> Plot:
    figure, axes = new_figure(1, len(FIELDS), size=(10, 3.1), sharey=True)
    largest = np.abs(slices).max(axis=(1, 2))
    for panel, name, values, limit in zip(axes, FIELDS, slices, largest[[0, 0, 2]], strict=True):
        extent = (np.array([0, 1, 0, 1]) - 0.5 / len(values)) * study.side
        image = panel.imshow(
            values.T, origin="lower", extent=extent, cmap=DIVERGING, vmin=-limit, vmax=limit
        )
        panel.set(title=name, xlabel="x [Mpc/h]")
        figure.colorbar(image, shrink=0.85)
    axes[0].set(ylabel="z [Mpc/h]")
    caption = f"δ in the plane y = 0, below {cutoff:g} h/Mpc. The residual has its own scale."
    return Plot("slices", "A slice through the box", caption, figure)
