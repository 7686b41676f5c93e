"""The transform along x, between modes in a sphere and planes of constant x.

Chunk by chunk, while it is in cache: filter and pad the columns, transform them, turn them into
rows of planes, and send each rank its planes. The way back is the same steps in reverse.
"""

from typing import Any

import numpy as np
from pyfftw import zeros_aligned

from fieldshift.lattice.caches import kernel, row_transform
from fieldshift.lattice.grid import Grid, flat
from fieldshift.lattice.lanes import TILE, inlined, load, store, transposed
from fieldshift.lattice.planner import Line
from fieldshift.lattice.sphere import Sphere

__all__ = ["ColumnTransform"]


class ColumnTransform:
    """Lines have the shape (round, rank that owns the chunk, local plane, column in chunk)."""

    def __init__(self, grid: Grid, sphere: Sphere, comm: Any) -> None:
        self.grid, self.sphere = grid, sphere
        self._chunks = sphere.columns.reshape(sphere.rounds, sphere.chunk, -1)
        self._modes, self._points = zeros_aligned((2, sphere.chunk, grid.pitch), grid.complex)
        modes, points = self._modes[:, : grid.size], self._points[:, : grid.size]
        self._backward = row_transform(modes, points, forward=False)
        self._forward = row_transform(points, modes, forward=True)
        self._transfer, self.planes = None, grid.size
        if sphere.ranks > 1:
            self._connect(comm)
        self._spare_lines: list[np.ndarray] = []

    def _connect(self, comm: Any) -> None:
        from mpi4py import MPI
        from mpi4py_fft.pencil import Pencil

        shape = (comm.size, self.grid.size, self.sphere.chunk)
        whole_columns = Pencil([comm, MPI.COMM_SELF, MPI.COMM_SELF], shape, axis=1)
        whole_planes = whole_columns.pencil(axis=0)
        self._transfer = whole_columns.transfer(whole_planes, self.grid.complex)
        self._staged = zeros_aligned(whole_columns.subshape, self.grid.complex)
        self.planes = whole_planes.subshape[1]

    def borrow(self) -> np.ndarray:
        """Memory for one line. Fresh pages are slow, so lines are given back and used again."""
        if self._spare_lines:
            return self._spare_lines.pop()
        shape = (self.sphere.rounds, self.sphere.ranks, self.planes, self.sphere.chunk)
        return zeros_aligned(shape, self.grid.complex, n=64)

    def give_back(self, lines: np.ndarray) -> None:
        self._spare_lines.append(lines)

    def to_planes(self, spectrum: np.ndarray, line: Line, lines: np.ndarray) -> None:
        """Write ∂x^x ∇^(-2 inverse) of the spectrum, transformed along x, to ``lines``."""
        size, pitch, chunk = self.grid.size, self.grid.pitch, self.sphere.chunk
        factors, points = self._factors(line), flat(self._points)
        for columns, planes in zip(self._chunks, lines, strict=True):
            _spread(spectrum, columns, factors, line.inverse, size, self._modes)
            self._backward()
            staged = self._staged if self._transfer else planes
            _transpose(points, chunk, size, pitch, flat(staged), chunk)
            if self._transfer:
                self._transfer.forward(staged, planes)

    def add_from_planes(self, lines: np.ndarray, line: Line, spectrum: np.ndarray) -> None:
        """Transform ``lines`` along x, and add ∂x^x ∇^(-2 inverse) of that to the spectrum."""
        size, pitch, chunk = self.grid.size, self.grid.pitch, self.sphere.chunk
        factors, points = self._factors(line), flat(self._points)
        for columns, planes in zip(self._chunks, lines, strict=True):
            staged = self._staged if self._transfer else planes
            if self._transfer:
                self._transfer.backward(planes, staged)
            _transpose(flat(staged), size, chunk, chunk, points, pitch)
            self._forward()
            _collect(self._modes, columns, factors, line.inverse, size, spectrum)

    def _factors(self, line: Line) -> np.ndarray:
        """The filter for kx from −extent to extent, but for its powers of 1/|k|²."""
        fundamental = self.grid.fundamental
        kx = fundamental * np.arange(-self.sphere.extent, self.sphere.extent + 1)
        return ((1j * kx) ** line.x * (-(fundamental**-2)) ** line.inverse).astype(
            self.grid.complex
        )

    def __del__(self) -> None:
        if self._transfer:
            from mpi4py import MPI

            if not MPI.Is_finalized():
                self._transfer.destroy()


@inlined
def _filter_run(source, target, factors, accumulate):
    for i in range(len(source)):
        value = source[i] * factors[i]
        target[i] = target[i] + value if accumulate else value


@inlined
def _column_factors(factors, half, across2, inverse, scratch):
    middle = len(factors) // 2
    own = factors[middle - half : middle + half + 1]
    if inverse == 0 and across2 > 0:
        return own
    for i in range(len(own)):
        scratch[i] = own[i]
    parts = scratch.view(factors.real.dtype)
    for _ in range(inverse):
        for i in range(len(own)):
            kx = np.int32(i - half)
            reciprocal = parts.dtype.type(1) / parts.dtype.type(np.int32(kx * kx + across2))
            parts[2 * i] *= reciprocal
            parts[2 * i + 1] *= reciprocal
    if across2 == 0:
        scratch[half] = 0
    return scratch


@kernel
def _spread(spectrum, columns, factors, inverse, size, rows):
    scratch = np.empty_like(factors)
    for column in range(len(columns)):
        ky, kz, half, first = columns[column]
        row = rows[column]
        row[half + 1 : size - max(half, 0)] = 0
        if half >= 0:
            own = _column_factors(factors, half, ky * ky + kz * kz, inverse, scratch)
            modes = spectrum[first : first + 2 * half + 1]
            _filter_run(modes[:half], row[size - half :], own, False)
            _filter_run(modes[half:], row, own[half:], False)


@kernel
def _collect(rows, columns, factors, inverse, size, spectrum):
    scratch = np.empty_like(factors)
    for column in range(len(columns)):
        ky, kz, half, first = columns[column]
        if half >= 0:
            own = _column_factors(factors, half, ky * ky + kz * kz, inverse, scratch)
            row, modes = rows[column], spectrum[first:]
            _filter_run(row[size - half : size], modes, own, True)
            _filter_run(row[: half + 1], modes[half:], own[half:], True)


@kernel
def _transpose(source, rows, columns, source_pitch, target, target_pitch):
    down, across = 2 * source_pitch, 2 * target_pitch
    for next_column in range(0, columns, TILE):
        column = min(next_column, columns - TILE)  # a ragged last tile overlaps the one before
        for next_row in range(0, rows, TILE):
            row = min(next_row, rows - TILE)
            at, to = row * down + 2 * column, column * across + 2 * row
            tiles = transposed(
                load(source, at),
                load(source, at + down),
                load(source, at + 2 * down),
                load(source, at + 3 * down),
            )
            for i in range(TILE):
                store(target, to + i * across, tiles[i])
