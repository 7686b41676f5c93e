"""One stage's work on the planes of constant x. No whole real-space grid ever exists.

A plane is transformed along y. A few of its rows at a time are then transformed along z,
multiplied and transformed back, all in cache. Two adjacent real rows travel as the real and
imaginary parts of one complex row.
"""

from collections.abc import Callable, Mapping
from math import prod

import numpy as np

from fieldshift.lattice.caches import row_transform
from fieldshift.lattice.grid import Grid, flat, pitch
from fieldshift.lattice.plane_kernels import LINK, through_real_space
from fieldshift.lattice.planner import Line, Spectrum, Stage, line_of
from fieldshift.lattice.products import ProductLoop
from fieldshift.lattice.sheets import Sheets
from fieldshift.lattice.sphere import Sphere, round_up
from fieldshift.operators.expression import Filter

__all__ = ["PlaneSweep"]

# Rows of constant y that can go through real space together, best first.
BLOCKS = (32, 28, 24, 20, 16, 12)


class PlaneSweep:
    def __init__(self, stage: Stage, grid: Grid, spheres: Mapping[Spectrum, Sphere]) -> None:
        self.lines_in, self.lines_out = stage.lines_in, stage.lines_out
        atoms, products = stage.atoms, stage.products
        terms = sorted(stage.terms, key=lambda term: products.index(term.source))
        keys_in = [(line_of(atom), atom.filter.y) for atom in atoms]
        keys_out = [(term.line, term.filter.y) for term in terms]
        _, rows, length = grid.shape
        block = min(BLOCKS, key=lambda block: round_up(rows, block))
        self._in = Sheets(keys_in, grid, spheres, round_up(rows, block), forward=False)
        self._out = Sheets(keys_out, grid, spheres, round_up(rows, block), forward=True)

        # Buffer 0 takes the products. Each band has another, whose high modes stay zero.
        bands = max(spheres[atom.source].band for atom in atoms)
        buffers = grid.zeros(1 + bands, block // 2, pitch(length))
        size = buffers[0].size
        points = grid.zeros(len(atoms) + len(products), pitch(size))
        self._products = ProductLoop(
            atoms, products, grid.real, stride=2 * pitch(size), count=2 * size
        )
        self.transforms: list[Callable[[], None]] = []

        def along_z(buffer: int, slot: int, *, forward: bool) -> int:
            values = points[slot, :size].reshape(buffers[0].shape)
            ends = buffers[buffer, :, :length], values[:, :length]
            self.transforms.append(
                row_transform(*(ends[::-1] if forward else ends), forward=forward)
            )
            return id(self.transforms[-1])

        reads, writes = np.zeros(len(atoms), LINK), np.zeros(len(terms), LINK)
        for slot, (atom, key) in enumerate(zip(atoms, keys_in, strict=True)):
            sphere, is_imaginary = spheres[atom.source], atom.filter.derivatives % 2
            call = along_z(sphere.band, slot, forward=False)
            reads[slot] = self._in.starts[key], sphere.band, sphere.extent, is_imaginary, 0, call
        for number, (term, key) in enumerate(zip(terms, keys_out, strict=True)):
            extent, is_imaginary = spheres[term.target].extent, term.filter.derivatives % 2
            is_first, call = key not in keys_out[:number], 0
            if not number or term.source != terms[number - 1].source:
                call = along_z(0, len(atoms) + products.index(term.source), forward=True)
            writes[number] = self._out.starts[key], 0, extent, is_imaginary, is_first, call

        def factors(its_filter: Filter, scale: float) -> np.ndarray:
            sign = (-1) ** (its_filter.derivatives // 2)
            return grid.powers(np.arange(length // 2), its_filter.z, sign * scale)

        scale = 0.5 / prod(grid.shape)  # the half separates the two real rows
        read_factors = np.array([factors(atom.filter, 1) for atom in atoms])
        write_factors = np.array([factors(t.filter, scale * t.coefficient) for t in terms])
        self._arguments = (
            *(rows, length),
            *(self._in.values, reads, read_factors),
            *(self._out.values, writes, write_factors),
            *(buffers.view(grid.real), self._products.address, flat(points)),
        )

    def run(
        self, lines_in: Mapping[Line, np.ndarray], lines_out: Mapping[Line, np.ndarray]
    ) -> None:
        """Fill ``lines_out`` from ``lines_in``."""
        sources, targets = (
            {
                line: flat(values).reshape(-1, values.shape[2], 2 * values.shape[3])
                for line, values in lines.items()
            }
            for lines in (lines_in, lines_out)
        )
        for plane in range(sources[self.lines_in[0]].shape[1]):
            self._in.transform(sources, plane)
            through_real_space(*self._arguments)
            self._out.transform(targets, plane)
