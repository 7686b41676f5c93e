"""Triangle plots, of samples or of densities on a grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from fieldshift.report.style import GREY, new_figure, plain

__all__ = ["Layer", "Marginals", "draw_contours", "legend_handle", "triangle"]

LEVELS = (0.95, 0.68)
BINS = 140
WIDTHS = (1, 1.5, 2.2, 3.3, 5, 7.5)
"""Of the kernels that are tried, in bins."""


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
        """Kernel estimates that know of the bounds. GetDist's would take longer to import.

        Args:
            values: One sample a row, and one parameter a column.
            weights: Of the samples, or None if they are equal.
            bounds: The lower and upper one of each parameter, with None for an open side.
        """
        weights = np.ones(len(values)) if weights is None else weights
        limits = np.array(bounds or [[None, None]] * values.shape[1], dtype=float)
        singles, pairs = [], {}
        for i in range(values.shape[1]):
            (x,), density = _density(values[:, [i]], weights, limits[[i]])
            singles.append((x, density))
        for i, j in combinations(range(values.shape[1]), 2):
            (x, y), density = _density(values[:, [i, j]], weights, limits[[i, j]])
            pairs[i, j] = x, y, density
        return cls(singles, pairs)

    def extent(self, index: int) -> np.ndarray:
        x, density = self.singles[index]
        return np.interp([0.002, 0.998], np.cumsum(density) / density.sum(), x)


def _density(values: np.ndarray, weights: np.ndarray, limits: np.ndarray) -> tuple[Any, np.ndarray]:
    """The coordinates of a grid in one or two parameters, and the density on it.

    The grid is sheared along a degeneracy. The kernel's width is the one with which each half of
    the samples best predicts the other.
    """
    centre = np.average(values, axis=0, weights=weights)
    covariance = np.atleast_2d(np.cov(values.T, aweights=weights))
    # A derived parameter may be a multiple of another.
    root = np.linalg.cholesky(covariance + 1e-6 * np.diag(np.diag(covariance)))
    whitened = (values - centre) @ np.linalg.inv(root).T
    ends = np.quantile(whitened, [2e-4, 1 - 2e-4], axis=0).T + np.array([-0.3, 0.3])
    ends[0] = np.fmin(
        np.fmax(ends[0], (first := (limits[0] - centre[0]) / root[0, 0])[0]), first[1]
    )
    edges = [np.linspace(low, high, BINS + 1) for low, high in ends]
    middles = np.meshgrid(*[(each[1:] + each[:-1]) / 2 for each in edges], indexing="ij")
    grid = centre + np.stack(middles, axis=-1) @ root.T
    allowed = ~((grid < limits[:, 0]) | (grid > limits[:, 1])).any(axis=-1)
    one, other = (
        np.histogramdd(points, edges, weights=counts)[0]
        for points, counts in zip(*(np.array_split(x, 2) for x in (whitened, weights)), strict=True)
    )

    def smoothed(counts: np.ndarray, width: float) -> np.ndarray:
        kernel = np.exp(-(np.subtract.outer(*[np.arange(BINS)] * 2) ** 2) / (2 * width**2))

        def blur(x: np.ndarray) -> np.ndarray:
            return kernel @ x @ kernel if x.ndim == 2 else kernel @ x

        # A second pass, on what the first leaves, takes back most of the kernel's widening.
        share = blur(1.0 * allowed) + 1e-30
        rough = blur(counts) / share + 1e-6 * counts.max()
        density = allowed * rough * blur(counts / rough) / share
        return density / density.sum()

    def loss(width: float) -> float:
        halves = ((smoothed(a, width), b / b.sum()) for a, b in ((one, other), (other, one)))
        return sum(float(np.sum(fit * (fit - 2 * seen))) for fit, seen in halves)

    return np.moveaxis(grid, -1, 0), smoothed(one + other, min(WIDTHS, key=loss))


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
        axes.set(xlim=limits[i], xlabel=plain(names[i]) if j == size - 1 else None)
        axes.xaxis.set_major_locator(MaxNLocator(4 if size < 4 else 3, prune="both"))
        if i == j:
            axes.set(ylim=(0, 1.08), yticks=[])
        else:
            axes.axhline(fiducial[j], color=GREY, linewidth=0.6, linestyle=":")
            axes.set(ylim=limits[j], ylabel=None if i else plain(names[j]))
            axes.yaxis.set_major_locator(MaxNLocator(4, prune="both"))
            axes.tick_params(labelleft=not i)
            axes.yaxis.offsetText.set_visible(not i)
    place: Any = "upper right" if size > 1 else "outside upper center"
    figure.legend(handles=[legend_handle(layer) for layer in layers], loc=place)
    return figure
