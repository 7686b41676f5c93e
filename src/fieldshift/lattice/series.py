"""Fields as real Fourier series, taken to a grid and back by three matrix products.

A *cube* has one number for each product of cos 0x, sin 0x, cos x, sin x, … along z, y and x. It
holds either the *amplitudes* of a series or the *moments* of a field, its mean products with those
functions. Every rank has the whole cube, and its own planes of the grid.

For short, pruned transforms this beats the FFT: any length is as good as another, a derivative is
another matrix, and a rank's planes are a slice of one.
"""

from collections.abc import Callable, Mapping
from functools import cache, cached_property

import numpy as np

from fieldshift.lattice._simd.lanes import WIDE
from fieldshift.lattice._simd.mirrored import BLOCK, from_points, to_points
from fieldshift.lattice.caches import kernel
from fieldshift.lattice.grid import aligned_zeros, require_planes
from fieldshift.lattice.lattice import Lattice
from fieldshift.lattice.sphere import round_up
from fieldshift.operators.expression import Filter

__all__ = ["Series", "Slab", "amplitudes_of", "basis", "modes_of"]

Fields = Mapping[Filter, np.ndarray]


class Slab:
    """This rank's planes of constant x, of a grid of ``size``³ points.

    A field on it is a flat array of ``length`` numbers: x runs fastest, then y, then z, with gaps.
    """

    def __init__(self, lattice: Lattice, size: int) -> None:
        require_planes(size, lattice.ranks)
        self.lattice, self.size = lattice, size
        self.first = size * lattice.rank // lattice.ranks
        self.planes = size * (lattice.rank + 1) // lattice.ranks - self.first
        row = max(self.planes, WIDE)
        # Room for a vector to run over, and an odd number of them so as not to share cache sets.
        self.strides = round_up(size * row, 2 * WIDE) + WIDE, row
        self.length = size * self.strides[0]

    def points(self, field: np.ndarray) -> np.ndarray:
        """A view without the gaps, as (z, y, x)."""
        rows = field.reshape(self.size, -1)[:, : self.size * self.strides[1]]
        return rows.reshape(self.size, self.size, -1)[..., : self.planes]

    def mean(self, field: np.ndarray) -> float:
        """The mean over the whole grid."""
        total = np.einsum("zyx->z", self.points(field)).sum(dtype=float)
        return self.lattice.sum_over_ranks(float(total)) / self.size**3


def basis(angles: np.ndarray, extent: int, derivative: int = 0) -> np.ndarray:
    """(cos 0x, sin 0x, … sin(extent x)) down the rows, or a derivative, at each angle x."""
    k = np.arange(extent + 1)[:, None]
    waves = (1j * k) ** derivative * np.exp(1j * k * angles)
    return np.stack([waves.real, waves.imag], axis=1).reshape(-1, len(angles))


class Series:
    """Series with wavenumbers up to ``extent``, on a slab."""

    def __init__(self, slab: Slab, extent: int) -> None:
        self._slab, self._terms, self._real = slab, extent + 1, slab.lattice.real
        self._matrices: Callable[[int], tuple] = cache(self._make_matrices)
        self._inverse: Callable[[int], np.ndarray] = cache(self._make_inverse)
        # One set for each direction, so that what runs over never comes back.
        self._buffers = self._make_buffers(), self._make_buffers()
        self._folded = aligned_zeros((WIDE * (slab.size + 2),), self._real)

    def evaluate(self, amplitudes: np.ndarray, fields: Fields) -> None:
        """Write each filter of the series to its field. Every filter is 0 at k = 0."""
        (line, along_y, along_z), filtered = self._buffers[0], {}
        for (x, inverse), sheets in _shared(tuple(fields)).items():
            if inverse not in filtered:
                filtered[inverse] = amplitudes.reshape(len(line), -1) * self._inverse(inverse)
            np.matmul(filtered[inverse], self._matrices(x)[0], out=line)
            for y, filters in sheets.items():
                to_points(*self._matrices(y)[1], *along_y)
                for each in filters:
                    to_points(*self._matrices(each.z)[1], *along_z, fields[each], along_z[2])

    def transpose(self, fields: Fields) -> np.ndarray:
        """The transpose of ``evaluate``, summed over ranks: size³ times the moments."""
        (line, along_y, along_z), summed = self._buffers[1], None
        folding = self._terms, self._folded
        for (x, inverse), sheets in _shared(tuple(fields)).items():
            for number, (y, filters) in enumerate(sheets.items()):
                for place, each in enumerate(filters):
                    matrix, field = self._matrices(each.z)[2], fields[each]
                    from_points(*matrix, *along_z, field, along_z[2], *folding, place == 0)
                from_points(*self._matrices(y)[2], *along_y, *folding, number == 0)
            cube = line @ self._matrices(x)[0].T
            cube *= self._inverse(inverse)
            summed = cube if summed is None else np.add(summed, cube, out=summed)
        assert summed is not None
        return self._slab.lattice.add_over_ranks(summed).reshape((2 * self._terms,) * 3)

    @cached_property
    def normalization(self) -> np.ndarray:
        """The factors that turn what ``transpose`` gives of a field into its amplitudes."""
        along = np.where(np.arange(2 * self._terms) < 2, 1, 2) / self._slab.size
        return (along[:, None, None] * along[:, None] * along).astype(self._real)

    def _make_buffers(self) -> tuple[np.ndarray, tuple, tuple]:
        """The series after the transform along x, and the kernels' arguments for the other two."""
        slab, width = self._slab, 2 * self._terms
        row = round_up(slab.planes, WIDE)
        line = aligned_zeros((width * width, row), self._real)
        sheet = aligned_zeros((width * slab.strides[0],), self._real)
        shape = width, slab.size, slab.planes
        along_y = shape, line.ravel(), (width * row, row), sheet, slab.strides
        along_z = (1, slab.size, slab.size * slab.strides[1]), sheet, (0, slab.strides[0])
        return line[:, : slab.planes], along_y, along_z

    def _make_matrices(self, derivative: int) -> tuple:
        """The plain matrix at this rank's planes, and each kernel's, with its parity."""
        slab, x = self._slab, np.arange(self._slab.size)
        values = basis(2 * np.pi * x / slab.size, self._terms - 1, derivative)
        values = (slab.lattice.fundamental**derivative * values).astype(self._real)
        half = values.reshape(self._terms, 2, -1)[..., : slab.size // 2 + 1]
        paired = half.T / np.where(2 * x[: len(half.T)] % slab.size, 1, 2)[:, None, None]
        plain, parity = values[:, slab.first : slab.first + slab.planes], (-1) ** derivative
        return plain, (_blocks(half), parity), (_blocks(paired.astype(self._real)), parity)

    def _make_inverse(self, power: int) -> np.ndarray:
        squares = (self._slab.lattice.fundamental * (np.arange(2 * self._terms) // 2)) ** 2
        k2 = np.add.outer(squares, squares).reshape(-1, 1) + squares
        return ((k2 > 0) * (-1 / np.where(k2 > 0, k2, 1)) ** power).astype(self._real)


def _blocks(matrix: np.ndarray) -> np.ndarray:
    """From (terms, cosine or sine, results) to the kernels' layout."""
    padded = np.pad(matrix, [(0, 0), (0, 0), (0, -matrix.shape[2] % BLOCK)])
    blocks = np.moveaxis(padded.reshape(len(matrix), 2, -1, BLOCK), 2, 0)
    return np.ascontiguousarray(blocks.reshape(-1, len(matrix), 2 * BLOCK))


@cache
def _shared(filters: tuple[Filter, ...]) -> dict[tuple[int, int], dict[int, list[Filter]]]:
    """Filters by the transform along x that they share, and then by that along y."""
    lines: dict[tuple[int, int], dict[int, list[Filter]]] = {}
    for each in filters:
        lines.setdefault((each.x, each.inverse), {}).setdefault(each.y, []).append(each)
    return lines


def amplitudes_of(lattice: Lattice, modes: np.ndarray) -> np.ndarray:
    """The cube of amplitudes of the field with these modes."""
    cube = np.zeros((2 * lattice.extent + 2,) * 3, lattice.real)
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
        kx, ky, kz = wavevectors[0, number], wavevectors[1, number], wavevectors[2, number]
        x, y, z, sx, sy = 2 * abs(kx), 2 * abs(ky), 2 * abs(kz), np.sign(kx), np.sign(ky)
        a, b = modes[number].real * (2 if kz else 1), modes[number].imag * (2 if kz else 1)
        for sine in range(2):  # each sine brings a factor i
            cube[z + sine, y, x] += a
            cube[z + sine, y, x + 1] -= b * sx
            cube[z + sine, y + 1, x] -= b * sy
            cube[z + sine, y + 1, x + 1] -= a * sx * sy
            a, b = -b, a


@kernel
def _from_cube(wavevectors: np.ndarray, cube: np.ndarray, modes: np.ndarray) -> None:
    for number in range(len(modes)):
        kx, ky, kz = wavevectors[0, number], wavevectors[1, number], wavevectors[2, number]
        x, y, z, sx, sy = 2 * abs(kx), 2 * abs(ky), 2 * abs(kz), np.sign(kx), np.sign(ky)
        a = b = 0.0
        for sine in 1, 0:  # each sine brings a factor −i
            a, b = b, -a
            a += cube[z + sine, y, x] - cube[z + sine, y + 1, x + 1] * sx * sy
            b -= cube[z + sine, y, x + 1] * sx + cube[z + sine, y + 1, x] * sy
        modes[number] = complex(a, b) if kx or ky or kz else 0
