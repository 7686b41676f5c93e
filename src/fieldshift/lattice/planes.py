"""One stage's work on the planes of constant x. No whole real-space grid ever exists.

A plane is transformed along y. A block of its rows at a time is then transformed along z,
multiplied and transformed back, all in cache. Two adjacent real rows travel as the real and
imaginary parts of one complex row.
"""

from collections.abc import Callable, Mapping
from math import prod

import numpy as np

from fieldshift.lattice._simd.plane_kernels import LINK, through_real_space
from fieldshift.lattice._simd.products import ProductLoop
from fieldshift.lattice.caches import row_transform
from fieldshift.lattice.grid import Grid, flat, pitch
from fieldshift.lattice.planner import Line, Spectrum, Stage, sheet_of
from fieldshift.lattice.sheets import Sheets
from fieldshift.lattice.sphere import Sphere, round_up
from fieldshift.operators.expression import Filter

__all__ = ["PlaneSweep"]

# Rows of constant y that can go through real space together, best first.
BLOCKS = (32, 28, 24, 20, 16, 12)

Lines = Mapping[Line, np.ndarray]


class PlaneSweep:
    def __init__(self, stage: Stage, grid: Grid, spheres: Mapping[Spectrum, Sphere]) -> None:
        self.stage, self._grid, self._spheres = stage, grid, spheres
        _, rows, length = grid.shape
        block = min(BLOCKS, key=lambda block: round_up(rows, block))
        width = round_up(rows, block)
        self._in = Sheets(stage.sheets_in, grid, spheres, width, forward=False)
        self._out = Sheets(stage.sheets_out, grid, spheres, width, forward=True)

        # Buffer 0 takes the products. Each band has another, whose high modes stay zero.
        bands = max(spheres[atom.source].band for atom in stage.atoms)
        self._buffers = grid.zeros(1 + bands, block // 2, pitch(length))
        size = self._buffers[0].size
        self._slots = grid.zeros(len(stage.atoms) + len(stage.products), pitch(size))
        self._products = ProductLoop(
            {atom: slot for slot, atom in enumerate(stage.atoms)},
            list(enumerate(stage.products, start=len(stage.atoms))),
            grid.real,
            stride=2 * pitch(size),
            count=2 * size,
        )
        self._transforms: list[Callable[[], None]] = []
        self._arguments = (
            *(rows, length),
            *(self._in.values, *self._reads()),
            *(self._out.values, *self._writes()),
            *(self._buffers.view(grid.real), self._products.address, flat(self._slots)),
        )

    def run(self, lines_in: Lines, lines_out: Lines, numbers: np.ndarray) -> None:
        """Fill ``lines_out`` from ``lines_in``."""
        sources, targets = (
            {
                line: np.reshape(a, (-1, *a.shape[2:])).view(self._grid.real)
                for line, a in lines.items()
            }
            for lines in (lines_in, lines_out)
        )
        for plane in range(sources[self.stage.lines_in[0]].shape[1]):
            self._in.transform(sources, plane)
            through_real_space(*self._arguments, numbers)
            self._out.transform(targets, plane)

    def _reads(self) -> tuple[np.ndarray, np.ndarray]:
        links = []
        for slot, atom in enumerate(self.stage.atoms):
            sphere = self._spheres[atom.source]
            sheet = self._in.starts[sheet_of(atom.source, atom.filter)]
            call = self._along_z(sphere.band, slot, forward=False)
            links.append((sheet, sphere.band, sphere.extent, atom.filter.derivatives % 2, 0, call))
        factors = [self._factors(atom.filter, 1) for atom in self.stage.atoms]
        return np.array(links, LINK), np.array(factors)

    def _writes(self) -> tuple[np.ndarray, np.ndarray]:
        links, factors, written = [], [], set()
        scale = 0.5 / prod(self._grid.shape)  # the half separates the two real rows
        for slot, product in enumerate(self.stage.products, start=len(self.stage.atoms)):
            call = self._along_z(0, slot, forward=True)
            for term in (term for term in self.stage.terms if term.source == product):
                sheet = self._out.starts[sheet_of(term.target, term.filter)]
                extent, is_first = self._spheres[term.target].extent, sheet not in written
                links.append((sheet, 0, extent, term.filter.derivatives % 2, is_first, call))
                factors.append(self._factors(term.filter, scale * term.coefficient))
                written.add(sheet)
                call = 0  # its other terms find it transformed
        return np.array(links, LINK), np.array(factors)

    def _along_z(self, buffer: int, slot: int, *, forward: bool) -> int:
        """The id of a transform between a buffer and a slot, which this sweep keeps alive."""
        modes, length = self._buffers[buffer], self._grid.shape[2]
        points = self._slots[slot, : modes.size].reshape(modes.shape)
        self._transforms.append(
            row_transform(modes[:, :length], points[:, :length], forward=forward)
        )
        return id(self._transforms[-1])

    def _factors(self, its_filter: Filter, scale: float) -> np.ndarray:
        """The filter's power of kz, with the sign of its pairs of factors i from all three axes."""
        sign = (-1) ** (its_filter.derivatives // 2)
        return self._grid.powers(np.arange(self._grid.shape[2] // 2), its_filter.z, sign * scale)
