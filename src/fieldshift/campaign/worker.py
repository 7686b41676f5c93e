"""A job: ``python -m fieldshift.campaign.worker WORK RANKS CORES OUTPUT``, once on every rank.

WORK is a file that the run wrote as it started. The job imports only what its task needs.
"""

import os
import pickle
import socket
import sys
import threading
import time
import traceback
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from fieldshift.campaign.scratch import Scratch, Work
from fieldshift.errors import InputError

__all__ = ["main"]


def main(arguments: Sequence[str]) -> int:
    path, ranks, cores, output = arguments
    return _work(Path(path), int(ranks), int(cores), Path(output))


def _work(path: Path, ranks: int, cores: int, output: Path) -> int:
    """Make ``output``. Any failure is put in words for the run, and ends all ranks."""
    comm, subject, scratch = None, "", Scratch(path.parent.absolute())
    try:
        if ranks > 1:
            from mpi4py import MPI

            comm = MPI.COMM_WORLD
        todo: Work = pickle.loads(path.read_bytes())
        subject = f"study {todo.study}: " if todo.study else ""
        _require_one_world(comm, ranks)
        _end_with_the_run(scratch)
        progress = _Progress(scratch.file(output, "progress"), comm)
        if comm is None or comm.rank == 0:
            scratch.set_aside_outdated()
        todo(output, comm, cores, progress)
        progress.finish()
    except KeyboardInterrupt:
        pass
    except BaseException as error:
        traceback.print_exc()
        cause = str(error) if isinstance(error, InputError | OSError) else traceback.format_exc()
        with suppress(OSError):
            scratch.file(output, "error").write_text(subject + cause.strip())
    else:
        return 0
    if comm is not None:
        sys.stderr.flush()
        comm.Abort(1)
    return 1


def _require_one_world(comm: Any, ranks: int) -> None:
    if comm is not None and comm.size != ranks:
        raise InputError(
            f"the MPI launcher was asked for {ranks} ranks, but started separate worlds of "
            f"{comm.size}. Use the launcher of the MPI that mpi4py was built with: set it with "
            "--launcher, such as --launcher 'srun --mpi=pmi2'."
        )


class _Progress:
    """Tells the run how far a job has come, through a file, at most a few times a second."""

    def __init__(self, path: Path, comm: Any) -> None:
        self._path = path if comm is None or comm.rank == 0 else None
        self._told = 0.0

    def __call__(self, done: float, total: float) -> None:
        if time.monotonic() > self._told + 0.3:
            self._told = time.monotonic()
            self._tell(min(done / (total or 1), 0.99))

    def finish(self) -> None:
        self._tell(1)

    def _tell(self, fraction: float) -> None:
        if self._path:
            with suppress(OSError):
                self._path.write_text(str(fraction))


def _end_with_the_run(scratch: Scratch) -> None:
    """A local job whose run is killed stops too, and leaves the cores to the next run."""
    host, _, process = os.environ.pop("FIELDSHIFT_PARENT", "").rpartition(":")

    def watch() -> None:
        import psutil

        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(int(process))
            while parent.status() != psutil.STATUS_ZOMBIE and not scratch.is_stopped:
                time.sleep(0.2)
        os._exit(1)

    if host == socket.gethostname():
        threading.Thread(target=watch, daemon=True).start()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
