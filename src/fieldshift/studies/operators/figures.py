"""The figures of an ``operators`` study."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter

from fieldshift.inference import FisherMatrix
from fieldshift.report.content import Plot
from fieldshift.report.style import DIVERGING, GREY, MARKERS, new_figure, plain
from fieldshift.statistics import jackknife
from fieldshift.studies.captions import setup, symbol, with_symbols
from fieldshift.studies.operators.settings import OperatorsSettings

__all__ = ["convergence_plot", "shift_map", "significance_plot"]


def significance_plot(study: OperatorsSettings, worst: pd.DataFrame, found: pd.DataFrame) -> Plot:
    """``worst`` holds the largest shifts, and ``found`` where they cross the threshold."""
    threshold = study.threshold
    figure, axes = new_figure(size=(6.4, 4.2))
    crossings = found.set_index("missing").cutoff
    for number, (name, curve) in enumerate(worst.groupby("missing", sort=False)):
        label = f"{curve.coefficient.iloc[0]:g} × {plain(symbol(name, study.define))}"
        marker = MARKERS[number % len(MARKERS)]
        (line,) = axes.loglog(curve.cutoff, curve.significance, marker=marker, label=label)
        axes.plot(crossings[name], threshold, "|", color=line.get_color(), ms=16, mew=2)
    axes.axhline(threshold, color=GREY, linestyle="--", linewidth=1, label=f"{threshold:g}σ")
    axes.set(xlabel="cutoff Λ [h/Mpc]", ylabel="largest |shift| / σ (leading order)")
    _plain_ticks(axes, (1, 1.5, 2, 3, 5, 7))
    axes.legend(title="left out")
    shown = worst.drop_duplicates("cutoff")
    shown = shown.iloc[:: -(-len(shown) // 8)]
    top = axes.secondary_xaxis("top", xlabel="ε = ⟨δ²⟩")
    top.set_xticks(shown.cutoff, [f"{epsilon:.2g}" for epsilon in shown.epsilon])
    top.minorticks_off()
    axes.tick_params(top=False, which="both")
    caption = (
        "The largest shift of any kept coefficient, at leading order and with lower orders fixed. "
        f"A tick marks where it reaches the threshold. {setup(study, study.noise)}"
    )
    return Plot("safe_cutoff", "How the coefficients' shifts grow with the cutoff", caption, figure)


def shift_map(study: OperatorsSettings, shifts: pd.DataFrame) -> Plot:
    """``shifts`` is of one method and cutoff."""
    shifts = with_symbols(study, shifts)
    has_sigma = shifts.sigma.notna().all()
    missing, kept = shifts.missing.unique(), shifts.operator.unique()
    values = shifts["shift_over_sigma" if has_sigma else "shift"].to_numpy().reshape(-1, len(kept))
    figure, axes = new_figure(size=(3.6 + 0.7 * len(kept), 1.7 + 0.4 * len(missing)))
    limit = np.abs(values).max()
    image = axes.imshow(values, cmap=DIVERGING, vmin=-limit, vmax=limit, aspect="auto")
    for (row, column), value in np.ndenumerate(values):
        colour = "white" if abs(value) > 0.6 * limit else "black"
        axes.text(column, row, f"{value:.3g}", ha="center", va="center", color=colour, size=8)
    axes.set_xticks(range(len(kept)), map(plain, kept), rotation=25, ha="right")
    axes.set_yticks(range(len(missing)), map(plain, missing))
    axes.tick_params(length=0)
    axes.set(xlabel="kept", ylabel="missing")
    figure.colorbar(image, label="shift / σ (leading order)" if has_sigma else "shift")
    caption = (
        f"For a unit of each missing operator, by {study.quoted_method}, with lower orders fixed, "
        f"at Λ = {shifts.cutoff.iloc[0]:g} h/Mpc (ε = {shifts.epsilon.iloc[0]:.2g}). "
        f"{setup(study, study.noise)}"
    )
    return Plot("shifts", "Which coefficients shift", caption, figure)


def convergence_plot(study: OperatorsSettings, fisher: FisherMatrix) -> Plot:
    kept, missing = study.kept, study.missing
    reduced, cross = fisher.block(kept, kept), fisher.block(kept, missing)
    counts = np.unique(np.geomspace(3, len(reduced), 12).round().astype(int))
    errors = [jackknife(np.linalg.solve, reduced[:n], cross[:n])[1].max(axis=0) for n in counts]
    figure, axes = new_figure()
    for number, (name, curve) in enumerate(zip(missing, np.transpose(errors), strict=True)):
        label = plain(symbol(name, study.define))
        axes.loglog(counts, curve, marker=MARKERS[number % len(MARKERS)], label=label)
    guide = errors[-1].max() * np.sqrt(counts[-1] / counts)
    axes.loglog(counts, guide, color=GREY, linestyle="--", linewidth=1, label="1/√n")
    axes.set(xlabel="realizations n", ylabel="largest standard error of a shift")
    _plain_ticks(axes, (1, 2, 5))
    figure.legend(title="missing", loc="outside right upper")
    caption = f"Jackknife errors from the first n realizations, at the highest Λ. {setup(study)}"
    return Plot("convergence", "Convergence on the lattice", caption, figure)


def _plain_ticks(axes: Axes, mantissas: Sequence[float]) -> None:
    axes.xaxis.set_major_locator(LogLocator(subs=mantissas))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
