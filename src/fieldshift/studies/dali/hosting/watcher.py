"""Records the files, modules and packages that a function opens while it runs."""

import json
import math
import os
import shutil
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, wraps
from importlib.machinery import SourceFileLoader
from importlib.util import cache_from_source
from pathlib import Path
from threading import RLock
from types import CodeType
from typing import Any

from fieldshift.studies.dali.hosting.process import Stopped
from fieldshift.studies.dali.hosting.uses import WRITTEN, Use, stamp_of

__all__ = ["Watcher"]

EVENTS = {"open", "import", "ctypes.dlopen", "os.remove", "os.rename", "subprocess.Popen"}
WRITING = os.O_WRONLY | os.O_RDWR
STANDARD = sysconfig.get_path("stdlib")
OWN = str(Path(__file__).parents[3]) + os.sep
"""The code of fieldshift counts in a job's key already, without its comments."""
SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/bin/", "/lib", "/usr/bin/", "/usr/lib")
"""These differ among the nodes of a cluster."""
TICK = 0.02
"""Seconds by which a file's time may lag the clock."""


class Watcher:
    """Watches this whole process, for good, whenever ``began`` is not zero.

    Args:
        folder: That of the config.
        known: Uses that need not be logged.
        log: Where each new use is written at once, before any result that rests on it is kept.
        inputs: Files that count as read, even if they are opened for writing too.
    """

    def __init__(
        self, folder: Path, known: Iterable[Use], log: Path | None, inputs: Sequence[Path]
    ) -> None:
        self.uses: list[Use] = []
        self.began = 0.0
        """When the call under way began."""
        self.commands: list[str] = []
        """The words of the commands that this call has run, some of which may name files."""
        self._folder, self._log, self._inputs = folder, log, inputs
        self._known = {(*use.names, use.digest) for use in known}
        self._stamps: dict[Path, str] = {}
        self._lock = RLock()
        self._busy = self._h5py_watched = False
        sys.addaudithook(self._hear)
        self._watch_modules()

    def note(self, path: Path, *, written: bool = False, since: float = math.inf) -> None:
        """Record a file or its absence. One made after the time ``since`` is the function's own."""
        with self._noting():
            whole, stamp = path.absolute(), WRITTEN if written else stamp_of(path)
            if self._stamps.get(whole) in (stamp, WRITTEN):
                return
            if not written and (_made_after(path, since) if stamp else os.access(path, os.F_OK)):
                return
            self._stamps[whole] = stamp
            self.uses.append(use := Use.of(path, self._folder, written=written))
            if self._log and (*use.names, use.digest) not in self._known:
                try:
                    with self._log.open("a") as log:
                        log.write(json.dumps(use) + "\n")
                except OSError as error:
                    raise Stopped(f"Cannot write {self._log}: {error.strerror}") from None

    def note_module(self, name: str, file: Path) -> None:
        """Record the version of a module's package and, unless that is installed, its file."""
        if str(file).startswith(OWN) or (
            str(file).startswith(STANDARD) and not _is_installed(file)
        ):
            return
        with self._noting():
            depth = name.count(".") + (file.stem == "__init__")
            root = file.parents[min(depth, len(file.parents) - 1)]
            metadata = _metadata(root, name.partition(".")[0])
        for path in metadata if metadata and _is_installed(file) else (*metadata, file):
            self.note(path)

    def note_commands(self) -> None:
        """Once a call is over, and what its commands wrote can be told from what they read."""
        for word in self.commands:
            if stamp_of(Path(word)):
                self._opened(word, written=False)
        self.commands.clear()

    def _hear(self, event: str, arguments: tuple) -> None:
        if event not in EVENTS or not self.began:
            return
        with self._lock:
            if self._busy:
                return
            match event, arguments:
                case "open", (name, _, flags):
                    self._opened(name, written=bool(flags & WRITING))
                case "import", (name, str(file), *_):  # a compiled module
                    self.note_module(name, Path(file))
                case "import", _:
                    self._watch_h5py()
                case "ctypes.dlopen", (name,):
                    self._opened(name, written=False)
                case ("os.remove", (name, -1)) | ("os.rename", (_, name, *_)):
                    self._opened(name, written=True)
                case "subprocess.Popen", (program, words, folder, _):
                    words = [part for word in words for part in os.fsdecode(word).split()]
                    words.append(shutil.which(os.fsdecode(program)) or "")
                    self.commands += [str(Path(os.fsdecode(folder or ""), w)) for w in words]

    def _opened(self, name: Any, *, written: bool) -> None:
        if not isinstance(name, str | bytes | os.PathLike):
            return
        path = Path(os.fsdecode(name))
        system = str(path).startswith(SYSTEM) and not path.is_relative_to(self._folder)
        library = path.suffix == ".py" and (
            _is_installed(path) or str(path).startswith((STANDARD, OWN))
        )
        # Some libraries read every package's metadata in search of plug-ins.
        incidental = path.parent.name.endswith(("__pycache__", ".dist-info", ".egg-info"))
        if not (system or library or incidental):
            written = written and not (self._inputs and path.resolve() in self._inputs)
            self.note(path, written=written, since=self.began)

    def _watch_modules(self) -> None:
        original = SourceFileLoader.get_code

        def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
            file = Path(loader.path)
            if self.began:
                self.note_module(name, file)
                if not _is_installed(file) and not _bytecode_is_newer(file):
                    return loader.source_to_code(file.read_bytes(), loader.path)
            return original(loader, name)

        SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]

    def _watch_h5py(self) -> None:
        """HDF5 opens its files unheard, and is the field's usual format for large tables."""
        kind: Any = getattr(sys.modules.get("h5py._hl.files"), "File", None)
        if kind is None or self._h5py_watched:
            return
        original, self._h5py_watched = kind.__init__, True

        @wraps(original)
        def opening(file: Any, name: Any, mode: str = "r", *rest: Any, **options: Any) -> None:
            if self.began:
                self._opened(name, written=mode != "r")
            original(file, name, mode, *rest, **options)

        kind.__init__ = opening

    @contextmanager
    def _noting(self) -> Iterator[None]:
        """The files that are opened inside are the watcher's own."""
        with self._lock:
            before, self._busy = self._busy, True
            try:
                yield
            finally:
                self._busy = before


def _made_after(path: Path, time: float) -> bool:
    with suppress(OSError):
        changed = path.stat().st_ctime
        return changed > time - (1 if changed.is_integer() else TICK)
    return True


def _bytecode_is_newer(file: Path) -> bool:
    """Python's own test, by size and whole seconds, misses a quick edit."""
    with suppress(OSError):
        return Path(cache_from_source(str(file))).stat().st_mtime > file.stat().st_ctime
    return False


def _is_installed(file: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(file.parts)


@cache
def _metadata(root: Path, package: str) -> tuple[Path, ...]:
    """The files that give the version of a package in ``root``.

    One that was installed from a folder or a repository is also known by its list of files.
    """
    folders = sorted(root.glob("*.dist-info"))
    owners = [each for each in folders if each.name.lower().startswith(f"{package.lower()}-")]
    for each in () if owners else folders:
        with suppress(OSError):
            if f"\n{package}/".encode() in b"\n" + (each / "RECORD").read_bytes():
                owners.append(each)
    direct = [each / "RECORD" for each in owners if (each / "direct_url.json").exists()]
    return (*(each / "METADATA" for each in owners), *direct)
