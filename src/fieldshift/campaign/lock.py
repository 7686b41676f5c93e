"""The lock on a results folder."""

import fcntl
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fieldshift.campaign.results import OWN
from fieldshift.errors import InputError

__all__ = ["locked"]


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other runs out of a folder. The system drops the lock when this process dies."""
    (folder / OWN).mkdir(parents=True, exist_ok=True)
    with (folder / OWN / "lock").open("a+") as file:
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
        try:
            yield
        finally:
            file.truncate(0)
