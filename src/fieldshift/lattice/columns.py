"""The transform along x, between modes in a sphere and planes of constant x.

Chunk by chunk, while it is in cache: filter and pad the columns, transform them, turn them into
rows of planes, and send each rank its planes. The way back is the same steps in reverse.
"""

import weakref
from typing import Any

import numpy as np

from fieldshift.lattice._simd.calls import call
from fieldshift.lattice._simd.lanes import TILE, Array, inlined, load_transposed, store
from fieldshift.lattice.caches import kernel, row_transform
from fieldshift.lattice.grid import Grid, flat, pitch
from fieldshift.lattice.planner import Line
from fieldshift.lattice.sphere import GROUP, Sphere

__all__ = ["ColumnTransform"]


class ColumnTransform:
    """Lines have the shape (round, rank that owns the chunk, local plane, column in chunk).

    Filters here are real: kx^x / (−k²)^inverse. The plane sweep supplies the factors of i.
    """

    def __init__(self, grid: Grid, sphere: Sphere, comm: Any) -> None:
        self.grid, self.sphere, self._length = grid, sphere, grid.shape[0]
        self._chunks = sphere.columns.reshape(sphere.rounds, -1, GROUP, 4)
        self._kx = np.arange(-sphere.extent, sphere.extent + 1)
        self._kx2 = np.repeat(self._kx**2, 2).astype(grid.real)
        modes, points = grid.zeros(2, GROUP, pitch(self._length))
        self._modes, self._points = modes.view(grid.real), points.view(grid.real)
        modes, points = modes[:, : self._length], points[:, : self._length]
        self._backward = row_transform(modes, points, forward=False)
        self._forward = row_transform(modes, points, forward=True)
        self._spare_lines: list[np.ndarray] = []
        self._transfer, self.planes = None, self._length
        if sphere.ranks > 1:
            self._connect(comm)

    def _connect(self, comm: Any) -> None:
        from mpi4py import MPI
        from mpi4py_fft.pencil import Pencil

        shape = (comm.size, self._length, self.sphere.chunk)
        whole_columns = Pencil([comm, MPI.COMM_SELF, MPI.COMM_SELF], shape, axis=1)
        whole_planes = whole_columns.pencil(axis=0)
        self._transfer = transfer = whole_columns.transfer(whole_planes, self.grid.complex)
        self._staged = self.grid.zeros(*whole_columns.subshape)
        self.planes = whole_planes.subshape[1]
        weakref.finalize(self, lambda: MPI.Is_finalized() or transfer.destroy())

    def borrow(self) -> np.ndarray:
        """Memory for one line. Fresh pages are slow, so lines are given back and used again."""
        if self._spare_lines:
            return self._spare_lines.pop()
        sphere = self.sphere
        return self.grid.zeros(sphere.rounds, sphere.ranks, self.planes, sphere.chunk)

    def give_back(self, lines: np.ndarray) -> None:
        self._spare_lines.append(lines)

    def to_planes(self, spectrum: np.ndarray, line: Line, lines: np.ndarray) -> None:
        """Write the filtered spectrum, transformed along x, to ``lines``."""
        arguments = self._arguments(spectrum, line, self._backward)
        for columns, planes in zip(self._chunks, lines, strict=True):
            staged = self._staged if self._transfer else planes
            _chunk_to_planes(columns, staged[0].view(self.grid.real), *arguments)
            if self._transfer:
                self._transfer.forward(staged, planes)

    def add_from_planes(self, lines: np.ndarray, line: Line, spectrum: np.ndarray) -> None:
        """Transform ``lines`` along x, filter them, and add that to the spectrum."""
        arguments = self._arguments(spectrum, line, self._forward)
        for columns, planes in zip(self._chunks, lines, strict=True):
            staged = self._staged if self._transfer else planes
            if self._transfer:
                self._transfer.backward(planes, staged)
            _chunk_from_planes(columns, staged[0].view(self.grid.real), *arguments)

    def _arguments(self, spectrum: np.ndarray, line: Line, transform: object) -> tuple:
        factors = self.grid.powers(self._kx, line.x, (-(self.grid.fundamental**-2)) ** line.inverse)
        its_filter = factors, self._kx2, line.inverse
        return flat(spectrum), *its_filter, self._modes, id(transform), self._points


@kernel
def _chunk_to_planes(
    groups: Array,
    planes: Array,
    spectrum: Array,
    factors: Array,
    kx2: Array,
    inverse: int,
    modes: Array,
    transform: int,
    points: Array,
) -> None:
    length, weights = 2 * len(planes), np.empty_like(factors)
    for number in range(len(groups)):
        for column in range(GROUP):
            ky, kz, half, first = groups[number, column]
            row, negative = modes[column], 2 * max(half, 0)
            _clear(row[2 * half + 2 : length - negative])
            if half >= 0:
                _weigh(factors, kx2, inverse, ky**2 + kz**2, half, weights)
                own = spectrum[2 * first :]
                _write(row[length - negative : length], own, weights)
                _write(row[: negative + 2], own[negative:], weights[negative:])
        call(transform)
        _transpose(points, 0, GROUP, len(planes), planes, 2 * GROUP * number)


@kernel
def _chunk_from_planes(
    groups: Array,
    planes: Array,
    spectrum: Array,
    factors: Array,
    kx2: Array,
    inverse: int,
    modes: Array,
    transform: int,
    points: Array,
) -> None:
    length, weights = 2 * len(planes), np.empty_like(factors)
    for number in range(len(groups)):
        _transpose(planes, 2 * GROUP * number, len(planes), GROUP, points, 0)
        call(transform)
        for column in range(GROUP):
            ky, kz, half, first = groups[number, column]
            if half >= 0:
                _weigh(factors, kx2, inverse, ky**2 + kz**2, half, weights)
                row, own, negative = modes[column], spectrum[2 * first :], 2 * half
                _add(row[length - negative : length], weights, own)
                _add(row[: negative + 2], weights[negative:], own[negative:])


@inlined
def _weigh(
    factors: Array, kx2: Array, inverse: int, across2: int, half: int, weights: Array
) -> None:
    """The filter along one column."""
    start, count = len(factors) // 2 - 1 - 2 * half, 4 * half + 2
    own, squares, across = factors[start:], kx2[start:], weights.dtype.type(across2)
    for i in range(count):
        weights[i] = own[i]
    for _ in range(inverse):
        for i in range(count):
            weights[i] /= squares[i] + across
    if across2 == 0:
        weights[2 * half] = weights[2 * half + 1] = 0


@inlined
def _clear(target: Array) -> None:
    for i in range(len(target)):
        target[i] = 0


@inlined
def _write(target: Array, source: Array, weights: Array) -> None:
    for i in range(len(target)):
        target[i] = source[i] * weights[i]


@inlined
def _add(source: Array, weights: Array, target: Array) -> None:
    for i in range(len(source)):
        target[i] += source[i] * weights[i]


@inlined
def _transpose(
    source: Array, start: int, rows: int, columns: int, target: Array, first: int
) -> None:
    """Copy a block of complex numbers. A ragged last tile overlaps the one before."""
    down, across = source.shape[1], target.shape[1]
    for next_column in range(0, columns, TILE):
        column = min(next_column, columns - TILE)
        for next_row in range(0, rows, TILE):
            row = min(next_row, rows - TILE)
            tiles = load_transposed(source, start + row * down + 2 * column, down)
            for i in range(TILE):
                store(target, first + (column + i) * across + 2 * row, tiles[i])
