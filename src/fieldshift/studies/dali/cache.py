"""Model calls kept on disk, so that no kill loses them and no other job repeats them."""

import os
import secrets
import struct
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

__all__ = ["DiskCache", "call_files", "remove_calls"]

HEADER = struct.Struct("<4sIII")
"""The format's mark, the lengths of the key and of the values, and the values' checksum."""
MARK = b"fsc1"


class DiskCache:
    """Arrays by ``prefix`` and key. Each writer appends to its own file, so jobs need no locks.

    What cannot be read or written is simply not cached.
    """

    def __init__(self, folder: Path, prefix: str = "") -> None:
        self._prefix = prefix
        self._own = folder / f"{secrets.token_hex(8)}.calls"
        self._places: dict[str, tuple[Path, int, int, int]] = {}
        for path in sorted(folder.glob("*.calls")):
            with suppress(OSError), path.open("rb") as file:
                while len(header := file.read(HEADER.size)) == HEADER.size:
                    mark, key_length, length, checksum = HEADER.unpack(header)
                    if mark != MARK:
                        break
                    key = file.read(key_length).decode(errors="replace")
                    if file.tell() + length <= os.fstat(file.fileno()).st_size:
                        self._places[key] = path, file.tell(), length, checksum
                    file.seek(length, os.SEEK_CUR)

    def get(self, key: str, /) -> np.ndarray | None:
        """The array, unless it is absent or damaged."""
        if (key := self._prefix + key) not in self._places:
            return None
        path, start, length, checksum = self._places[key]
        with suppress(OSError), path.open("rb") as file:
            file.seek(start)
            if zlib.crc32(content := file.read(length)) == checksum:
                return np.frombuffer(content, "<f8")
        return None

    def __setitem__(self, key: str, values: np.ndarray, /) -> None:
        key = self._prefix + key
        name, content = key.encode(), values.astype("<f8").tobytes()
        checksum = zlib.crc32(content)
        with suppress(OSError):
            self._own.parent.mkdir(parents=True, exist_ok=True)
            with self._own.open("ab") as file:
                file.write(HEADER.pack(MARK, len(name), len(content), checksum) + name + content)
                self._places[key] = self._own, file.tell() - len(content), len(content), checksum


def call_files(cache: Path, folder: str = "*") -> list[Path]:
    """The files that a ``DiskCache`` wrote in the folders of ``cache``, relative to it."""
    found = []
    for path in sorted(cache.glob(f"{folder}/{'[0-9a-f]' * 16}.calls")):
        with suppress(OSError), path.open("rb") as file:
            if file.read(len(MARK)) == MARK:
                found.append(path.relative_to(cache))
    return found


def remove_calls(cache: Path, files: Iterable[Path]) -> None:
    """Remove some of the ``call_files``, which another job may have removed already."""
    for file in files:
        with suppress(FileNotFoundError):
            (cache / file).unlink()
