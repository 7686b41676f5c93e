"""Arrays in .npy, HDF5 or text files. The first two are read a slice at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import cbrt
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from fieldshift.campaign.textfiles import read_table
from fieldshift.errors import InputError, unknown

__all__ = ["is_text", "open_columns", "open_grid"]

Columns = Sequence[int | str]
AXES = ("x", "y", "z")


def is_text(file: Path) -> bool:
    """Whether a file must be read whole."""
    if not file.is_file():
        raise InputError(f"{file}: no such file")
    return file.suffix not in (".npy", ".h5", ".hdf5") and not h5py.is_hdf5(file)


def open_grid(file: Path, dataset: str | None = None) -> Any:
    """A grid. Text holds its n³ values in rows of 1, n or n², with z changing fastest."""
    if not is_text(file):
        return _Stored(file, dataset)
    values = read_table(file).values
    size = round(cbrt(values.size))
    if size**3 != values.size or values.shape[1] not in (1, size, size**2):
        raise InputError(
            f"{file}: has {len(values)} rows of {values.shape[1]} values, but a grid has n³ "
            "values in rows of 1, n or n²"
        )
    return values.reshape((size,) * 3)


def open_columns(
    file: Path, dataset: str | None = None, columns: Columns = (), *, positions: bool = False
) -> Any:
    """Some columns of a table, or all. For ``positions``, those named x, y and z come first."""
    if not is_text(file):
        return _Stored(file, dataset, columns, AXES if positions else ())
    table = read_table(file)
    if positions and not columns:
        if any(set(AXES) <= set(map(str.lower, names)) for names in table.headings):
            columns = AXES
        elif table.numbers.shape[1] != 3:
            raise InputError(f"{file}: give three `columns` for x, y and z, from {table.columns}")
    return np.column_stack([table.column(key) for key in columns]) if columns else table.values


class _Stored:
    """An array on disk. The file is opened for each slice, so that none of it stays in memory."""

    def __init__(
        self, file: Path, dataset: str | None, columns: Columns = (), usual: Columns = ()
    ) -> None:
        self._file, self._dataset = file, dataset
        with self._opened() as array:
            shape, dtype = tuple(array.shape or ()), array.dtype
        known = dtype.names or range(shape[1] if len(shape) == 2 else 0)
        self._columns = columns or (usual if dtype.names else ())
        choices = ", ".join(dtype.names) if dtype.names else f"those of the shape {shape}, from 0"
        if absent := [key for key in self._columns if key not in known]:
            raise InputError(f"{file}: has no column {absent[0]!r}; give `columns` from {choices}")
        if dtype.names and not self._columns:
            raise InputError(f"{file}: give `columns` from {choices}")
        types = [dtype[key].base for key in self._columns] if dtype.names else [dtype]
        if not shape or any(each.kind not in "fiu" for each in types):
            raise InputError(f"{file}: needs an array of real numbers, not {dtype} {shape}")
        self.shape = (shape[0], *self[:1].shape[1:]) if self._columns else shape

    def __getitem__(self, rows: slice) -> np.ndarray:
        with self._opened() as array:
            piece = np.array(array[rows])
        if piece.dtype.names:
            return np.column_stack([piece[key] for key in self._columns])
        return piece[:, np.array(self._columns)] if self._columns else piece

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        try:
            if self._file.suffix == ".npy":
                yield np.lib.format.open_memmap(self._file, "r")
            else:
                with h5py.File(self._file, locking=False) as file:
                    yield self._dataset_of(file)
        except InputError:
            raise
        except (OSError, ValueError, EOFError) as error:
            raise InputError(f"{self._file}: cannot be read as an array ({error})") from None

    def _dataset_of(self, file: h5py.File) -> h5py.Dataset:
        if self._dataset and isinstance(found := file.get(self._dataset), h5py.Dataset):
            if found.is_virtual or found.external or found.file != file:
                raise InputError(
                    f"{self._file}: {self._dataset} is kept in other files, whose changes would "
                    "go unnoticed; give a file that holds the values"
                )
            return found
        names: list[str] = []
        file.visititems(lambda name, at: names.append(name) if hasattr(at, "dtype") else None)
        if self._dataset:
            raise InputError(f"{self._file}: {unknown('dataset', self._dataset, names)}")
        if len(names) != 1:
            raise InputError(f"{self._file}: give `dataset`, from {', '.join(names) or 'none'}")
        self._dataset = names[0]
        return self._dataset_of(file)
