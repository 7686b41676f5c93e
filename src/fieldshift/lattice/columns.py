"""The transform along x, between modes in a sphere and planes of constant x.

Chunk by chunk, while it is in cache: filter and pad the columns, transform them, and
send each rank its planes. The way back is the same steps in reverse.
"""

import weakref
from typing import Any

import numpy as np

from fieldshift.lattice._simd.column_kernels import chunk_from_planes, chunk_to_planes
from fieldshift.lattice._simd.fourier import lane_transform
from fieldshift.lattice._simd.lanes import WIDE
from fieldshift.lattice.grid import Grid, aligned_zeros
from fieldshift.lattice.planner import Line
from fieldshift.lattice.sphere import Sphere

__all__ = ["ColumnTransform"]


class ColumnTransform:
    """Lines have the shape (round, rank that owns the chunk, local plane, column in chunk).

    Filters here are real: kx^x / (−k²)^inverse. The plane sweep supplies the factors of i.
    """

    def __init__(self, grid: Grid, sphere: Sphere, comm: Any) -> None:
        self.grid, self.sphere, self._length = grid, sphere, grid.shape[0]
        self._chunks = sphere.columns.reshape(sphere.rounds, -1, WIDE, 4)
        self._kx = np.arange(-sphere.extent, sphere.extent + 1)
        self._backward, self._forward = (
            (
                grid.zeros(2 * WIDE * self._length),
                lane_transform(self._length, sphere.extent, grid.real, forward=forward),
                grid.zeros(2 * WIDE * self._length),
            )
            for forward in (False, True)
        )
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
        self._staged = aligned_zeros(whole_columns.subshape, self.grid.complex)
        self.planes = whole_planes.subshape[1]
        weakref.finalize(self, lambda: MPI.Is_finalized() or transfer.destroy())

    def borrow(self) -> np.ndarray:
        """Memory for one line. Fresh pages are slow, so lines are given back and used again."""
        if self._spare_lines:
            return self._spare_lines.pop()
        sphere = self.sphere
        shape = sphere.rounds, sphere.ranks, self.planes, sphere.chunk
        return aligned_zeros(shape, self.grid.complex)

    def give_back(self, lines: np.ndarray) -> None:
        self._spare_lines.append(lines)

    def to_planes(self, spectrum: np.ndarray, line: Line, lines: np.ndarray) -> None:
        """Write the filtered spectrum, transformed along x, to ``lines``."""
        arguments = self._arguments(spectrum, line, self._backward)
        for columns, planes in zip(self._chunks, lines, strict=True):
            staged = self._staged if self._transfer else planes
            chunk_to_planes(columns, staged[0].view(self.grid.real), *arguments)
            if self._transfer:
                self._transfer.forward(staged, planes)

    def add_from_planes(self, lines: np.ndarray, line: Line, spectrum: np.ndarray) -> None:
        """Transform ``lines`` along x, filter them, and add that to the spectrum."""
        arguments = self._arguments(spectrum, line, self._forward)
        for columns, planes in zip(self._chunks, lines, strict=True):
            staged = self._staged if self._transfer else planes
            if self._transfer:
                self._transfer.backward(planes, staged)
            chunk_from_planes(columns, staged[0].view(self.grid.real), *arguments)

    def _arguments(self, spectrum: np.ndarray, line: Line, transform: tuple) -> tuple:
        factors = self.grid.powers(self._kx, line.x, (-(self.grid.fundamental**-2)) ** line.inverse)
        return spectrum, factors, line.inverse, *transform
