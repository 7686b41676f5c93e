"""The look of every figure. Nothing here changes Matplotlib's global settings."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
from cycler import cycler
from matplotlib.figure import Figure

__all__ = [
    "COLOURS",
    "DIVERGING",
    "GREY",
    "LINES",
    "MARKERS",
    "SEQUENTIAL",
    "new_figure",
    "plain",
    "styled",
]

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
"""From Okabe and Ito's palette, which colour-blind readers can tell apart."""
GREY = "#777777"
"""For guides, thresholds and published values."""
LINES = ("-", "--", "-.", ":")
MARKERS = ("o", "s", "^", "D", "v", "P", "X")
SEQUENTIAL = "viridis"
DIVERGING = "RdBu_r"

SETTINGS: dict[Any, Any] = {
    "axes.prop_cycle": cycler(linestyle=LINES) * cycler(color=COLOURS),
    "axes.formatter.limits": (-3, 4),
    "axes.formatter.use_mathtext": True,
    "axes.titlesize": 10,
    "font.size": 10,
    "image.cmap": SEQUENTIAL,
    "legend.fontsize": 9,
    "legend.frameon": False,
    "lines.linewidth": 1.5,
    "lines.markersize": 4.5,
    "pdf.fonttype": 42,
    "text.usetex": False,
    "xtick.direction": "in",
    "xtick.top": True,
    "ytick.direction": "in",
    "ytick.right": True,
}


@contextmanager
def styled() -> Iterator[None]:
    """Draw in the report's style. The report makes and saves every section inside this."""
    with mpl.rc_context(SETTINGS):
        yield


def new_figure(
    rows: int = 1, columns: int = 1, *, size: tuple[float, float] | None = None, **options: Any
) -> tuple[Figure, Any]:
    """A figure and its axes, as from ``pyplot.subplots`` but with no window or global state.

    ``size`` is in inches, and ``options`` are those of ``Figure.subplots``.
    """
    size = size or (min(3.2 * columns + 2.4, 10), 2.6 * rows + 1.1)
    with styled():
        figure = Figure(figsize=size, layout="constrained")
        return figure, figure.subplots(rows, columns, **options)


def plain(text: object) -> str:
    """A user's name as a label that shows as typed: never mathtext, never left out of a legend."""
    label = str(text).replace("$", r"\$")
    return f"\N{ZERO WIDTH SPACE}{label}" if label.startswith("_") else label
