"""Files that are whole or absent, whatever kills their writer, and the lock on a folder of them."""

import fcntl
import os
import re
import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fieldshift.errors import InputError

__all__ = ["PARTIAL", "locked", "slug", "wait_for_unlock", "write_whole"]

PARTIAL = ".partial-"
"""How the name of everything unfinished begins."""


def write_whole(path: Path, content: bytes | str) -> None:
    """Write beside ``path``, flush to the disk, then rename."""
    partial = path.with_name(PARTIAL + secrets.token_hex(8))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}") from None
    finally:
        with suppress(OSError):
            partial.unlink()


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other runs out of a folder. The system drops the lock when this process dies."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / ".lock").open("a+") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.seek(0)
            raise InputError(
                f"Another run ({file.read()}) is writing to {folder}. Wait for it or stop it."
            ) from None
        except OSError:
            pass  # Some cluster file systems have no locks; whole writes keep results safe there.
        file.truncate(0)
        file.write(f"process {os.getpid()} on {socket.gethostname()}")
        file.flush()
        yield


def wait_for_unlock(folder: Path) -> None:
    """Return when whoever has locked a folder lets it go, or dies."""
    with (folder / ".lock").open() as file:
        fcntl.flock(file, fcntl.LOCK_SH)


def slug(text: str) -> str:
    """A recognizable form of any text that is safe in file names, patterns and commands."""
    return re.sub(r"[^A-Za-z0-9_.]+", "-", text).strip("-.")[:60] or "x"
