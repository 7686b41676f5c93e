"""Fields as real Fourier series, taken to a grid and back by three matrix products.

A *cube* has one number for each product of 1, cos x, sin x, cos 2x, … along the three axes, so a
narrower band is its leading corner. It holds either the *amplitudes* of a series or the *moments*
of a field, its mean products with those functions. Every rank has the whole cube.

For short, pruned transforms this beats the FFT: any length is as good as another, a derivative is
another matrix, and a rank's planes are a slice of one.
"""

from collections.abc import Callable, Mapping
from functools import cache, cached_property

import numpy as np

from fieldshift.lattice.caches import kernel
from fieldshift.lattice.lattice import Lattice
from fieldshift.operators.expression import Filter

__all__ = ["Series", "amplitudes_of", "basis", "modes_of", "own_planes"]

Fields = Mapping[Filter, np.ndarray]


def own_planes(lattice: Lattice, size: int) -> range:
    """This rank's planes of constant x, of a grid with ``size`` points a side."""
    return range(size * lattice.rank // lattice.ranks, size * (lattice.rank + 1) // lattice.ranks)


def basis(angles: np.ndarray, extent: int, derivative: int = 0) -> np.ndarray:
    """(1, cos x, sin x, … sin(extent x)) down the rows, or a derivative, at each angle x."""
    rows = np.arange(2 * extent + 1)[:, None]
    wavenumbers, is_sine = (rows + 1) // 2, (rows > 0) & (rows % 2 == 0)
    quarter_turns = derivative - is_sine.astype(int)
    return wavenumbers**derivative * np.cos(wavenumbers * angles + quarter_turns * np.pi / 2)


class Series:
    """Series with wavenumbers up to ``extent``, on this rank's planes of a grid of ``size``³."""

    def __init__(self, lattice: Lattice, size: int, extent: int) -> None:
        self.lattice, self.size, self.extent = lattice, size, extent
        self._planes, self._width = own_planes(lattice, size), 2 * extent + 1
        self._real = lattice.real
        self._wavenumbers = np.arange(1, self._width + 1) // 2
        self._matrix: Callable[[int], np.ndarray] = cache(self._make_matrix)
        self._inverse: Callable[[int], np.ndarray] = cache(self._make_inverse)
        planes, width = len(self._planes), self._width
        self._lines = np.empty((2, width * width, planes), self._real)
        self._sheets = np.empty((2, width * planes, size), self._real)

    def evaluate(self, amplitudes: np.ndarray, fields: Fields) -> None:
        """Write each filter of the series to its array of (planes × size, size) points."""
        width, line, sheet = self._width, self._lines[0], self._sheets[0]
        for (x, inverse), sheets in _shared(tuple(fields)).items():
            filtered = amplitudes * self._inverse(inverse)
            np.matmul(filtered.reshape(width, -1).T, self._along_x(x), out=line)
            for y, filters in sheets.items():
                np.matmul(line.reshape(width, -1).T, self._matrix(y), out=sheet)
                for each in filters:
                    np.matmul(sheet.reshape(width, -1).T, self._matrix(each.z), out=fields[each])

    def transpose(self, fields: Fields) -> np.ndarray:
        """The transpose of ``evaluate``, summed over ranks: size³ times the moments."""
        width, size, cube = self._width, self.size, np.zeros((self._width,) * 3, self._real)
        for (x, inverse), sheets in _shared(tuple(fields)).items():
            for number, (y, filters) in enumerate(sheets.items()):
                for place, each in enumerate(filters):
                    _add_product(self._matrix(each.z), fields[each], self._sheets, place == 0)
                sheet = self._sheets[0].reshape(-1, size)
                _add_product(self._matrix(y), sheet, self._lines, number == 0)
            summed = (self._along_x(x) @ self._lines[0].T).reshape(width, width, width)
            summed *= self._inverse(inverse)
            cube += summed
        return self.lattice.add_over_ranks(cube)

    @cached_property
    def normalization(self) -> np.ndarray:
        """The factors that turn what ``transpose`` gives of a field into its amplitudes."""
        along = np.where(self._wavenumbers, 2, 1) / self.size
        return (along[:, None, None] * along[:, None] * along).astype(self._real)

    def _along_x(self, derivative: int) -> np.ndarray:
        return self._matrix(derivative)[:, self._planes.start : self._planes.stop]

    def _make_matrix(self, derivative: int) -> np.ndarray:
        values = basis(2 * np.pi * np.arange(self.size) / self.size, self.extent, derivative)
        return (self.lattice.fundamental**derivative * values).astype(self._real)

    def _make_inverse(self, power: int) -> np.ndarray:
        """∇⁻² to this power, and 0 at k = 0 as for every filter."""
        squares = (self.lattice.fundamental * self._wavenumbers) ** 2
        k2 = squares[:, None, None] + squares[:, None] + squares
        return ((k2 > 0) * (-1 / np.where(k2 > 0, k2, 1)) ** power).astype(self._real)


@cache
def _shared(filters: tuple[Filter, ...]) -> dict[tuple[int, int], dict[int, list[Filter]]]:
    """Filters by the transform along x that they share, and then by that along y."""
    lines: dict[tuple[int, int], dict[int, list[Filter]]] = {}
    for each in filters:
        lines.setdefault((each.x, each.inverse), {}).setdefault(each.y, []).append(each)
    return lines


def _add_product(matrix: np.ndarray, rows: np.ndarray, pair: np.ndarray, is_first: bool) -> None:
    """Add matrix·rowsᵀ to the first of a pair of buffers."""
    np.matmul(matrix, rows.T, out=pair[0 if is_first else 1].reshape(len(matrix), -1))
    if not is_first:
        pair[0] += pair[1]


def amplitudes_of(lattice: Lattice, modes: np.ndarray) -> np.ndarray:
    """The cube of amplitudes of the field with these modes."""
    cube = np.zeros((2 * lattice.extent + 1,) * 3, lattice.real)
    _to_cube(lattice.wavevectors, lattice.checked(modes), cube)
    return lattice.add_over_ranks(cube)


def modes_of(lattice: Lattice, moments: np.ndarray) -> np.ndarray:
    """The modes of the field with these moments: the transpose of ``amplitudes_of``."""
    modes = np.empty(lattice.wavevectors.shape[1], lattice.dtype)
    _from_cube(lattice.wavevectors, moments, modes)
    return modes


@kernel
def _to_cube(wavevectors: np.ndarray, modes: np.ndarray, cube: np.ndarray) -> None:
    for number in range(len(modes)):
        kx, ky, kz = wavevectors[:, number]
        value = modes[number] * (2 if kz else 1)
        for x, along_x in (max(2 * abs(kx) - 1, 0), 1 + 0j), (2 * abs(kx), 1j * np.sign(kx)):
            for y, along_y in (max(2 * abs(ky) - 1, 0), 1 + 0j), (2 * abs(ky), 1j * np.sign(ky)):
                term = value * along_x * along_y
                cube[x, y, max(2 * kz - 1, 0)] += term.real
                cube[x, y, 2 * kz] -= term.imag * (kz > 0)


@kernel
def _from_cube(wavevectors: np.ndarray, cube: np.ndarray, modes: np.ndarray) -> None:
    for number in range(len(modes)):
        kx, ky, kz = wavevectors[:, number]
        value = 0j
        for x, along_x in (max(2 * abs(kx) - 1, 0), 1 + 0j), (2 * abs(kx), -1j * np.sign(kx)):
            for y, along_y in (max(2 * abs(ky) - 1, 0), 1 + 0j), (2 * abs(ky), -1j * np.sign(ky)):
                term = complex(cube[x, y, max(2 * kz - 1, 0)], -cube[x, y, 2 * kz] * (kz > 0))
                value += term * along_x * along_y
        modes[number] = value if kx or ky or kz else 0
