"""A job: ``python -m fieldshift.campaign.worker ORDER RANKS CORES``, once on every rank.

It imports only what its order's tasks need, so that it starts quickly.
"""

import multiprocessing
import os
import pickle
import pkgutil
import sys
import threading
import time
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

from fieldshift.campaign.batches import modules
from fieldshift.campaign.fingerprint import source_fingerprint
from fieldshift.campaign.lock import wait_for_unlock
from fieldshift.campaign.orders import Order
from fieldshift.errors import InputError
from fieldshift.files import write_whole

__all__ = ["work"]


def work(path: Path, ranks: int, cores: int) -> int:
    """Carry out the order in a file. Any failure is put in words beside it, and ends all ranks."""
    comm, subject = None, ""
    try:
        if ranks > 1:
            from mpi4py import MPI

            comm = MPI.COMM_WORLD
        order: Order = pickle.loads(path.read_bytes())
        subject = f"study {order.study}: " if order.study else ""
        _end_with_the_run(path.parents[1])
        _check(order, ranks, comm)
        _compute(order, comm, cores, _Progress(path.with_suffix(".progress"), comm))
        if order.call:
            function, arguments = order.call
            pkgutil.resolve_name(function)(**arguments)
    except KeyboardInterrupt:
        pass
    except BaseException as error:
        traceback.print_exc()
        cause = str(error) if isinstance(error, InputError | OSError) else traceback.format_exc()
        with suppress(InputError):
            write_whole(path.with_suffix(".error"), subject + cause.strip())
    else:
        return 0
    if comm is not None:
        sys.stderr.flush()
        comm.Abort(1)
    return 1


def _check(order: Order, ranks: int, comm: Any) -> None:
    if comm is not None and comm.size != ranks:
        raise InputError(
            f"the MPI launcher was asked for {ranks} ranks, but started separate worlds of "
            f"{comm.size}. Use the launcher of the MPI that mpi4py was built with: set it with "
            "--launcher, such as --launcher 'srun --mpi=pmi2'."
        )
    for names, code in {(modules(batch.job), batch.code) for batch in order.batches}:
        if source_fingerprint(names) != code:
            raise InputError("fieldshift's code changed after this run began. Run it again.")


def _compute(order: Order, comm: Any, cores: int, progress: "_Progress") -> None:
    for batch in order.batches:
        progress.start(batch.seconds / (order.seconds or 1))
        # A job that is tried again keeps what it finished the first time.
        stored = batch.path.exists()
        if not (stored if comm is None else comm.bcast(stored)):
            batch.compute(comm=comm, cores=cores, progress=progress)


class _Progress:
    """Tells the run how far an order has come, through a file, at most a few times a second."""

    def __init__(self, path: Path, comm: Any) -> None:
        self._path = path if comm is None or comm.rank == 0 else None
        self._before = self._share = self._told = 0.0

    def start(self, share: float) -> None:
        self._before += self._share
        self._share = share
        self(0, 1)

    def __call__(self, done: float, total: float) -> None:
        if self._path and time.monotonic() > self._told + 0.3:
            self._told = time.monotonic()
            with suppress(OSError):
                self._path.write_text(str(self._before + self._share * done / (total or 1)))


def _end_with_the_run(folder: Path) -> None:
    """A local job whose run is killed stops too, and leaves the cores to the next run."""

    def watch() -> None:
        with suppress(OSError):  # A run on a cluster has no such lock, and its jobs carry on.
            wait_for_unlock(folder)
            for child in multiprocessing.active_children():
                child.kill()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


if __name__ == "__main__":
    sys.exit(work(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])))
