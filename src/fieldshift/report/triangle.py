"""Triangle plots, of samples or of densities on a grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from getdist import MCSamples, chains
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from fieldshift.report.style import GREY, new_figure

__all__ = ["Layer", "Marginals", "draw_contours", "legend_handle", "triangle"]

LEVELS = (0.95, 0.68)


@dataclass(frozen=True)
class Marginals:
    """Densities, of any normalization, of each parameter and of each pair i < j."""

    singles: list[tuple[np.ndarray, np.ndarray]]
    pairs: dict[tuple[int, int], tuple[np.ndarray, np.ndarray, np.ndarray]]

    @classmethod
    def of_grid(cls, x: np.ndarray, y: np.ndarray, density: np.ndarray) -> "Marginals":
        return cls([(x, density.sum(axis=0)), (y, density.sum(axis=1))], {(0, 1): (x, y, density)})

    @classmethod
    def of_samples(
        cls, values: np.ndarray, weights: np.ndarray | None, bounds: Sequence[Sequence] = ()
    ) -> "Marginals":
        """GetDist's kernel estimates, which know of the bounds."""
        # GetDist's absolute thresholds would drop a parameter of the size of 1e-9.
        centre, scale = values.mean(axis=0), values.std(axis=0)
        names = [f"p{i}" for i in range(values.shape[1])]
        ranges = {
            names[i]: [None if end is None else (end - centre[i]) / scale[i] for end in ends]
            for i, ends in enumerate(bounds)
        }
        talkative, chains.print_load_details = chains.print_load_details, False
        samples = MCSamples(
            samples=(values - centre) / scale,
            weights=weights,
            names=names,
            ranges=ranges,
            sampler="uncorrelated",
            settings={"fine_bins_2D": 128, "max_corr_2D": 0.995},
        )
        chains.print_load_details = talkative
        singles, pairs = [], {}
        for i, name in enumerate(names):
            one = samples.get1DDensity(name)
            singles.append((centre[i] + scale[i] * one.x, one.P))
        for i, j in combinations(range(len(names)), 2):
            two = samples.get2DDensity(names[i], names[j])
            pairs[i, j] = centre[i] + scale[i] * two.x, centre[j] + scale[j] * two.y, two.P
        return cls(singles, pairs)

    def extent(self, index: int) -> np.ndarray:
        x, density = self.singles[index]
        return np.interp([0.002, 0.998], np.cumsum(density) / density.sum(), x)


@dataclass(frozen=True)
class Layer:
    marginals: Marginals
    label: str
    colour: str
    line: Any = "-"
    filled: bool = False


def draw_contours(axes: Any, layer: Layer, pair: tuple[int, int] = (0, 1)) -> None:
    """The regions that hold 68% and 95% of the probability."""
    x, y, density = layer.marginals.pairs[pair]
    ranked = np.sort(density, axis=None)[::-1]
    levels = list(ranked[np.searchsorted(np.cumsum(ranked) / ranked.sum(), LEVELS)])
    if layer.filled:
        shades = [(layer.colour, 0.25), (layer.colour, 0.55)]
        axes.contourf(x, y, density, [*levels, 2 * ranked[0]], colors=shades)
    else:
        axes.contour(
            x, y, density, levels, colors=layer.colour, linestyles=layer.line, linewidths=1.2
        )


def legend_handle(layer: Layer) -> Patch | Line2D:
    if layer.filled:
        return Patch(color=(layer.colour, 0.55), linewidth=0, label=layer.label)
    return Line2D([], [], color=layer.colour, linestyle=layer.line, label=layer.label)


def triangle(names: Sequence[str], fiducial: np.ndarray, layers: Sequence[Layer]) -> Figure:
    """``names`` are Matplotlib's text, so any plain ones need ``plain``."""
    size = len(names)
    side = min(3 + 1.3 * size, 8.5)
    figure, grid = new_figure(size, size, size=(side, 0.9 * side), squeeze=False, sharex="col")
    extents = np.array([[layer.marginals.extent(i) for i in range(size)] for layer in layers])
    low, high = extents[..., 0].min(axis=0), extents[..., 1].max(axis=0)
    limits = np.column_stack([low - 0.08 * (high - low), high + 0.08 * (high - low)])
    for (j, i), axes in np.ndenumerate(grid):
        if i > j:
            axes.remove()
            continue
        for layer in layers:
            if i < j:
                draw_contours(axes, layer, (i, j))
                continue
            x, density = layer.marginals.singles[i]
            if layer.filled:
                axes.fill_between(x, density / density.max(), color=layer.colour, alpha=0.4, lw=0)
            else:
                axes.plot(x, density / density.max(), color=layer.colour, linestyle=layer.line)
        axes.axvline(fiducial[i], color=GREY, linewidth=0.6, linestyle=":")
        axes.set(xlim=limits[i], xlabel=names[i] if j == size - 1 else None)
        axes.xaxis.set_major_locator(MaxNLocator(4 if size < 4 else 3, prune="both"))
        if i == j:
            axes.set(ylim=(0, 1.08), yticks=[])
        else:
            axes.axhline(fiducial[j], color=GREY, linewidth=0.6, linestyle=":")
            axes.set(ylim=limits[j], ylabel=None if i else names[j])
            axes.yaxis.set_major_locator(MaxNLocator(4, prune="both"))
            axes.tick_params(labelleft=not i)
            axes.yaxis.offsetText.set_visible(not i)
    place: Any = "upper right" if size > 1 else "outside upper center"
    figure.legend(handles=[legend_handle(layer) for layer in layers], loc=place)
    return figure
