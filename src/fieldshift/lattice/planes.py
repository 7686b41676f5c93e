"""One stage's work on the planes of constant x. No whole real-space grid ever exists.

A plane is transformed along y. A block of its rows at a time is then transformed along z,
multiplied and transformed back, all in cache. Two real rows travel as the real and imaginary parts
of one complex row.
"""

from collections.abc import Mapping
from math import prod

import numpy as np

from fieldshift.lattice._simd.fourier import lane_transform
from fieldshift.lattice._simd.plane_kernels import BLOCK, LINK, through_real_space
from fieldshift.lattice._simd.products import ProductLoop
from fieldshift.lattice.grid import Grid
from fieldshift.lattice.planner import Line, Spectrum, Stage, sheet_of
from fieldshift.lattice.sheets import Sheets
from fieldshift.lattice.sphere import Sphere
from fieldshift.operators.expression import Filter

__all__ = ["PlaneSweep"]

Lines = Mapping[Line, np.ndarray]


class PlaneSweep:
    def __init__(self, stage: Stage, grid: Grid, spheres: Mapping[Spectrum, Sphere]) -> None:
        self.stage, self._grid, self._spheres = stage, grid, spheres
        _, rows, length = grid.shape
        self._in = Sheets(stage.sheets_in, grid, spheres, forward=False)
        self._out = Sheets(stage.sheets_out, grid, spheres, forward=True)

        # Buffer 0 takes the products. Each band has another, whose high modes stay zero.
        bands = max(spheres[atom.source].band for atom in stage.atoms)
        buffers, size = grid.zeros(1 + bands, length * BLOCK), length * BLOCK
        # Products overwrite the atoms. One vector more, or the slots would share cache sets.
        slots = grid.zeros(max(len(stage.atoms), len(stage.products)), size + BLOCK // 2)
        self._products = ProductLoop(
            {atom: slot for slot, atom in enumerate(stage.atoms)},
            list(enumerate(stage.products)),
            grid.real,
            stride=slots.shape[1],
            count=size,
        )
        self._arguments = (
            rows,
            *(self._in.values, *self._reads()),
            *(self._out.values, *self._writes()),
            *(buffers, self._products.address, slots),
        )

    def run(self, lines_in: Lines, lines_out: Lines, numbers: np.ndarray) -> None:
        """Fill ``lines_out`` from ``lines_in``."""
        read, write = self._in.bound(lines_in), self._out.bound(lines_out)
        for plane in range(lines_in[self.stage.lines_in[0]].shape[2]):
            read(plane)
            through_real_space(*self._arguments, numbers)
            write(plane)

    def _reads(self) -> tuple[np.ndarray, np.ndarray]:
        links = []
        for slot, atom in enumerate(self.stage.atoms):
            sphere = self._spheres[atom.source]
            sheet = self._in.places[sheet_of(atom.source, atom.filter)]
            call = lane_transform(
                self._grid.shape[2], sphere.extent, self._grid.real, forward=False
            )
            is_imaginary = atom.filter.derivatives % 2
            links.append((*sheet, sphere.band, slot, sphere.extent, is_imaginary, 0, call))
        factors = [self._factors(atom.filter, 1) for atom in self.stage.atoms]
        return np.array(links, LINK), np.array(factors)

    def _writes(self) -> tuple[np.ndarray, np.ndarray]:
        links, factors, written = [], [], set()
        scale = 0.5 / prod(self._grid.shape)  # the half separates the two real rows
        for slot, product in enumerate(self.stage.products):
            terms = [term for term in self.stage.terms if term.source == product]
            widest = max(self._spheres[term.target].extent for term in terms)
            call = lane_transform(self._grid.shape[2], widest, self._grid.real, forward=True)
            for term in terms:
                sheet = self._out.places[sheet_of(term.target, term.filter)]
                extent, is_first = self._spheres[term.target].extent, sheet not in written
                links.append((*sheet, 0, slot, extent, term.filter.derivatives % 2, is_first, call))
                factors.append(self._factors(term.filter, scale * term.coefficient))
                written.add(sheet)
                call = 0  # its other terms find it transformed
        return np.array(links, LINK), np.array(factors)

    def _factors(self, its_filter: Filter, scale: float) -> np.ndarray:
        """The filter's power of kz, with the sign of its pairs of factors i from all three axes."""
        sign = (-1) ** (its_filter.derivatives // 2)
        return self._grid.powers(np.arange(self._grid.shape[2]), its_filter.z, sign * scale)
