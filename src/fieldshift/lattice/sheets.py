"""The transform along y, between one plane of some lines and their sheets."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np

from fieldshift.lattice._simd.fourier import lane_transform
from fieldshift.lattice._simd.lanes import WIDE
from fieldshift.lattice._simd.plane_kernels import BLOCK
from fieldshift.lattice._simd.sheet_kernels import line_from_sheets, line_to_sheets
from fieldshift.lattice.grid import Grid
from fieldshift.lattice.planner import Line, Sheet, Spectrum
from fieldshift.lattice.sphere import Sphere, round_up

__all__ = ["Sheets"]


class Sheets:
    """All the sheets that a stage reads or, if ``forward``, all that it writes.

    Attributes:
        values: Their real numbers.
        places: Where each sheet starts in them, and the distance between its blocks of y.
    """

    def __init__(
        self,
        sheets: Iterable[Sheet],
        grid: Grid,
        spheres: Mapping[Spectrum, Sphere],
        *,
        forward: bool,
    ) -> None:
        self._kernel = line_from_sheets if forward else line_to_sheets
        self.places: dict[Sheet, tuple[int, int]] = {}
        by_line: dict[Line, list[Sheet]] = {}
        size, blocks = 0, round_up(grid.shape[1], BLOCK) // BLOCK
        for sheet in sheets:
            step = 2 * BLOCK * round_up(spheres[sheet.line.spectrum].extent + 1, WIDE)
            self.places[sheet], size = (size, step), size + blocks * step
            by_line.setdefault(sheet.line, []).append(sheet)
        self.values = grid.zeros(size)

        # Each sphere has its own, so that what lies outside it stays zero.
        scratch = {
            s: _scratch(s, grid, forward) for s in {spheres[line.spectrum] for line in by_line}
        }
        self._arguments = {}
        for line, its_sheets in by_line.items():
            sphere = spheres[line.spectrum]
            ky = np.arange(-sphere.extent, sphere.extent + 1)
            starts = np.array([self.places[sheet][0] for sheet in its_sheets])
            factors = np.array([grid.powers(ky, sheet.y) for sheet in its_sheets])
            self._arguments[line] = (*scratch[sphere], starts, factors, self.values)

    def bound(self, lines: Mapping[Line, np.ndarray]) -> Callable[[int], None]:
        """A call that fills the sheets from a plane of these lines or, if forward, the reverse."""
        calls = [
            (lines[line].reshape(-1, *lines[line].shape[2:]).view(self.values.dtype), arguments)
            for line, arguments in self._arguments.items()
        ]

        def transform(plane: int) -> None:
            for line, arguments in calls:
                self._kernel(line, plane, *arguments)

        return transform


def _scratch(sphere: Sphere, grid: Grid, forward: bool) -> tuple:
    length, width = grid.shape[1], 2 * sphere.extent + 1
    ky, kz = sphere.tiles.T
    places = 2 * ((kz // WIDE * width + ky + sphere.extent) * WIDE + kz % WIDE)
    return (
        places.astype(np.int32),
        grid.zeros(sphere.extent // WIDE + 1, width, 2 * WIDE),
        grid.zeros(2 * WIDE * length),
        lane_transform(length, sphere.extent, grid.real, forward=forward),
        grid.zeros(2 * WIDE * round_up(length, BLOCK)),
    )
