"""The transform along y, from one plane of some lines to sheets: rows of constant kz."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from fieldshift.lattice._simd.lanes import TILE, load, prefetch, store
from fieldshift.lattice.caches import kernel, row_transform
from fieldshift.lattice.grid import Grid, flat, pitch
from fieldshift.lattice.planner import Line, Sheet, Spectrum
from fieldshift.lattice.sphere import Sphere, round_up

__all__ = ["Sheets"]

READ, WRITE, ADD = range(3)
PLACES = np.dtype([("row", np.int32), ("factor", np.int32)])


class Sheets:
    """All the sheets that a stage reads or, if ``forward``, all that it writes.

    ``width`` is the length of a row, padded to whole blocks. ``starts`` says where each sheet
    begins in ``values``, counted in real numbers.
    """

    def __init__(
        self,
        sheets: Iterable[Sheet],
        grid: Grid,
        spheres: Mapping[Spectrum, Sphere],
        width: int,
        *,
        forward: bool,
    ) -> None:
        self.forward = forward
        sphere_of = {sheet: spheres[sheet.line.spectrum] for sheet in sheets}
        heights = [round_up(sphere.extent + 1, TILE) for sphere in sphere_of.values()]
        length, row_pitch = grid.shape[1], pitch(width)
        rows = grid.zeros(sum(heights), row_pitch)
        first_rows = dict(zip(sphere_of, np.cumsum(heights) - heights, strict=True))
        self.values = rows.view(grid.real)
        self.starts = {sheet: 2 * row_pitch * row for sheet, row in first_rows.items()}

        # Each sphere has its own rows of modes, so that what lies outside it stays zero.
        scratch = {
            s: (grid.zeros(s.extent + 1, row_pitch), _places(s, length, row_pitch))
            for s in set(sphere_of.values())
        }
        ky = np.rint(np.fft.fftfreq(length, 1 / length))
        self._steps: list[tuple[Line, Any, tuple]] = []
        for sheet, sphere in sphere_of.items():
            line = sheet.line
            modes, places = scratch[sphere]
            first = first_rows[sheet]
            points = rows[first : first + len(modes), :length]
            transform = row_transform(modes[:, :length], points, forward=forward)
            is_first = all(line != earlier for earlier, _, _ in self._steps)
            action = READ if not forward else WRITE if is_first else ADD
            factors = grid.powers(ky, sheet.y)
            self._steps.append((line, transform, (action, places, factors, flat(modes))))

    def transform(self, lines: Mapping[Line, np.ndarray], plane: int) -> None:
        """Fill the sheets from a plane of the lines or, if ``forward``, the reverse."""
        for line, transform, arguments in self._steps:
            if self.forward:
                transform()
            _exchange(lines[line], plane, *arguments)
            if not self.forward:
                transform()


def _places(sphere: Sphere, length: int, row_pitch: int) -> np.ndarray:
    ky, kz = sphere.tiles.T
    places = np.empty(len(ky), PLACES)
    places["factor"] = 2 * (ky % length)
    places["row"] = 2 * kz * row_pitch + places["factor"]
    return places


@kernel
def _exchange(
    lines: np.ndarray,
    plane: int,
    action: int,
    places: np.ndarray,
    factors: np.ndarray,
    rows: np.ndarray,
) -> None:
    """Move a plane's tiles between its chunks and its rows, with their factors."""
    _, planes, width = lines.shape
    per_chunk = width // (2 * TILE)
    for chunk, first in enumerate(range(0, len(places), per_chunk)):
        at = (chunk * planes + plane) * width
        for place in places[first : first + per_chunk]:
            prefetch(lines, at + planes * width)
            factor = load(factors, place.factor)
            if action == READ:
                store(rows, place.row, load(lines, at) * factor)
            else:
                value = load(rows, place.row) * factor
                store(lines, at, value if action == WRITE else value + load(lines, at))
            at += 2 * TILE
