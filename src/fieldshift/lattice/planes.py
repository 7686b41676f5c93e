"""One stage's work on a plane of constant x. No whole real-space grid ever exists.

Fields that differ only in ∂z share a *sheet*: their rows of constant kz, transformed along y. A few
rows of constant y at a time are then transformed along z, multiplied and transformed back, all in
cache. Two adjacent real rows travel as the real and imaginary parts of one complex row.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from pyfftw import zeros_aligned

from fieldshift.lattice import plane_kernels as kernels
from fieldshift.lattice.caches import row_transform
from fieldshift.lattice.grid import Grid, flat
from fieldshift.lattice.lanes import RUN, TILE
from fieldshift.lattice.planner import Line, Spectrum, Stage, line_of
from fieldshift.operators.horner import ONE, factorized
from fieldshift.lattice.sphere import Sphere, round_up

__all__ = ["PlaneSweep"]

import os

BLOCK = int(os.environ.get("BLOCK", 8))
"""Rows of constant y that go through real space together."""


@dataclass(frozen=True)
class Sheet:
    line: Line
    sphere: Sphere
    start: int
    """Where it begins among all the sheets, counted in real numbers."""
    modes: np.ndarray
    """Its rows before the transform along y, or after the one back."""
    tiles: np.ndarray
    factors: np.ndarray
    is_imaginary: bool
    transform: Callable[[], None]


class Sheets:
    """The sheets on one side of a stage, by (line, power of ∂y)."""

    def __init__(
        self,
        keys: Sequence[tuple[Line, int]],
        grid: Grid,
        spheres: Mapping[Spectrum, Sphere],
        *,
        forward: bool,
    ) -> None:
        sphere_of = {key: spheres[key[0].spectrum] for key in keys}
        heights = [round_up(sphere.extent + 1, TILE) for sphere in sphere_of.values()]
        rows = zeros_aligned((sum(heights), grid.pitch), grid.complex, n=64)
        self.values = flat(rows)
        self.by_key: dict[tuple[Line, int], Sheet] = {}
        # One for each sphere, so that what lies outside the sphere stays zero.
        scratch = {
            sphere: zeros_aligned((sphere.extent + 1, grid.pitch), grid.complex, n=64)
            for sphere in sphere_of.values()
        }
        first_rows = np.cumsum(heights) - heights
        for ((line, power), sphere), first in zip(sphere_of.items(), first_rows, strict=True):
            modes = scratch[sphere][:, : grid.size]
            points = rows[first : first + len(modes), : grid.size]
            ky, kz = sphere.tiles.T
            self.by_key[line, power] = Sheet(
                line=line,
                sphere=sphere,
                start=2 * first * grid.pitch,
                modes=flat(scratch[sphere]),
                tiles=2 * np.column_stack([kz * grid.pitch + ky % grid.size, ky % grid.size]),
                factors=_derivative(np.fft.fftfreq(grid.size, 1 / grid.size), power, grid),
                is_imaginary=power % 2 == 1,
                transform=row_transform(
                    *((points, modes) if forward else (modes, points)), forward=forward
                ),
            )


def _derivative(wavenumbers: np.ndarray, power: int, grid: Grid) -> np.ndarray:
    """(ik)^power, less a factor i if the power is odd, once for each part of a complex number."""
    factors = (-1) ** (power // 2) * (grid.fundamental * wavenumbers) ** power
    return np.repeat(factors, 2).astype(grid.real)


class PlaneSweep:
    def __init__(self, stage: Stage, grid: Grid, spheres: Mapping[Spectrum, Sphere]) -> None:
        self.grid = grid
        self.lines_in, self.lines_out = stage.lines_in, stage.lines_out
        atoms, products, terms = stage.atoms, stage.products, stage.terms
        keys_in = [(line_of(atom), atom.filter.y) for atom in atoms]
        keys_out = [(term.line, term.filter.y) for term in terms]
        self._in = Sheets(keys_in, grid, spheres, forward=False)
        self._out = Sheets(keys_out, grid, spheres, forward=True)

        # Real space holds a slot for each atom, each product and the number one, then the
        # temporaries, which overlap because each lives for only one run of points.
        sums = factorized(products)
        slots = [*atoms, *products, ONE]
        temporaries = [polynomial for polynomial in sums if polynomial not in slots]
        shape = (BLOCK // 2, grid.pitch)
        self._slot = 2 * shape[0] * shape[1]
        spare = 1 + -(-len(temporaries) * RUN // self._slot)
        points = zeros_aligned((len(slots) + spare, *shape), grid.complex, n=64)
        modes = zeros_aligned((len(atoms) + len(products), *shape), grid.complex, n=64)
        ins, outs = slice(len(atoms)), slice(len(atoms), len(modes))
        size = grid.size
        self._backward = row_transform(modes[ins, :, :size], points[ins, :, :size], forward=False)
        self._forward = row_transform(points[outs, :, :size], modes[outs, :, :size], forward=True)
        points[len(modes)] = 1 + 1j
        self._points, self._modes = flat(points), flat(modes)

        place = {operand: number * self._slot for number, operand in enumerate(slots)}
        place |= {t: len(slots) * self._slot + number * RUN for number, t in enumerate(temporaries)}
        steps = [step for its_steps in sums.values() for step in its_steps]
        ends = np.cumsum([len(its_steps) for its_steps in sums.values()])
        self._sums = np.column_stack([[place[polynomial] for polynomial in sums], ends])
        self._operands = np.array([(place[a], place[b]) for _, a, b in steps])
        self._coefficients = np.array([coefficient for coefficient, _, _ in steps], grid.real)

        self._reads = self._links(
            self._in, keys_in, [(place[atom], atom.filter.z, 1.0) for atom in atoms]
        )
        scale = 0.5 / size**3  # the half separates the two real rows
        self._writes = self._links(
            self._out,
            keys_out,
            [(place[t.source], t.filter.z, scale * t.coefficient) for t in terms],
        )

    def _links(
        self,
        sheets: Sheets,
        keys: Sequence[tuple[Line, int]],
        slots: Sequence[tuple[int, int, float]],
    ) -> tuple[np.ndarray, np.ndarray]:
        """The kernels' table of which sheet goes with which slot, and the factors between them."""
        kz = np.arange(self.grid.pitch // 2)
        table, factors = [], []
        for number, (key, (slot, power, scale)) in enumerate(zip(keys, slots, strict=True)):
            sheet = sheets.by_key[key]
            is_first = key not in keys[:number]
            table.append((sheet.start, slot, sheet.sphere.extent, power % 2, is_first))
            factors.append(scale * _derivative(kz, power, self.grid))
        return np.array(table), np.concatenate(factors)

    def run(
        self, lines_in: Mapping[Line, np.ndarray], lines_out: Mapping[Line, np.ndarray]
    ) -> None:
        """Fill ``lines_out`` from ``lines_in``, plane by plane."""
        size, pitch = self.grid.size, self.grid.pitch
        modes, points, sheets_in, sheets_out = (
            self._modes,
            self._points,
            self._in.values,
            self._out.values,
        )
        reads, read_factors = self._reads
        writes, write_factors = self._writes
        sources = [(s, flat(lines_in[s.line])) for s in self._in.by_key.values()]
        targets = [(s, flat(lines_out[s.line])) for s in self._out.by_key.values()]
        first_sheets = {sheet.line: sheet for sheet, _ in reversed(targets)}
        is_first = [first_sheets[sheet.line] is sheet for sheet, _ in targets]
        planes = next(iter(lines_in.values())).shape[2]
        layouts = {s.sphere.band: (planes, s.sphere.chunk) for s, _ in sources + targets}
        for plane in range(planes):
            for sheet, lines in sources:
                kernels.scatter(
                    lines,
                    plane,
                    *layouts[sheet.sphere.band],
                    sheet.tiles,
                    sheet.factors,
                    sheet.is_imaginary,
                    sheet.modes,
                )
                sheet.transform()
            for y in range(0, size, BLOCK):
                kernels.pair_rows(sheets_in, y, BLOCK, reads, read_factors, size, pitch, modes)
                self._backward()
                kernels.multiply(points, self._slot, self._sums, self._operands, self._coefficients)
                self._forward()
                kernels.split_rows(modes, y, BLOCK, writes, write_factors, size, pitch, sheets_out)
            for (sheet, lines), first in zip(targets, is_first):
                sheet.transform()
                kernels.gather(
                    lines,
                    plane,
                    *layouts[sheet.sphere.band],
                    sheet.tiles,
                    sheet.factors,
                    sheet.is_imaginary,
                    sheet.modes,
                    first,
                )
