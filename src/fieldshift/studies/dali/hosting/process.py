"""A fresh Python that runs functions on request, and shows from outside where it dies or hangs.

The pools of ``multiprocessing`` import the caller's script again, and no pool can say which call
was under way, or limit its time.
"""

import fcntl
import mmap
import os
import signal
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any

import numpy as np

from fieldshift.errors import InputError

__all__ = ["Beacon", "Death", "Process", "Stopped", "tell"]

START = f"import sys; sys.path[:] = sys.argv[4:]; from {__name__} import _serve; _serve()"
POLL = 0.1
"""Seconds between two looks at a busy process."""


class Stopped(BaseException):
    """Ends a job. It is no ``Exception``, so that nothing takes it for an excluded point."""


class Death(Exception):
    """A process ended, or was ended because a call took too long. The message says which."""


class Beacon:
    """Memory in which a process shows its parent the call that is under way."""

    CAPACITY = 2**21
    """Numbers of an argument. Pages that are never used take no room."""
    here: "Beacon"
    """In a process that was started by ``Process``, its own."""

    def __init__(self, descriptor: int) -> None:
        os.ftruncate(descriptor, 8 * (4 + self.CAPACITY))
        memory = mmap.mmap(descriptor, 0)
        self.state = memoryview(memory)[:32].cast("d")
        """A call's start, or 0 between calls; its limit in seconds; its size; its part."""
        self._numbers = np.frombuffer(memory, offset=32)

    def show(self, began: float, limit: float, argument: np.ndarray, part: int) -> None:
        self.state[3] = part
        numbers = argument.ravel()[: self.CAPACITY]
        self._numbers[: numbers.size] = numbers
        self.state[2], self.state[1], self.state[0] = numbers.size, limit, began

    @property
    def argument(self) -> np.ndarray | None:
        """Of the call under way, flattened."""
        return self._numbers[: int(self.state[2])].copy() if self.state[0] else None


class Process:
    """Has this one's import path, and ends when this one does. ``options`` are for ``Popen``."""

    def __init__(self, **options: Any) -> None:
        self._connection, theirs = Pipe()
        lifeline, self._lifeline = Pipe(duplex=False)
        with theirs, lifeline, tempfile.TemporaryFile() as memory:
            self.beacon = Beacon(memory.fileno())
            shared = [theirs.fileno(), lifeline.fileno(), memory.fileno()]
            path = [os.path.realpath(folder) for folder in sys.path]
            command = [sys.executable, "-c", START, *map(str, shared), *path]
            self._child = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, pass_fds=shared, **options
            )

    def call(
        self, function: Callable, *arguments: Any, listener: Callable[..., None] | None = None
    ) -> Any:
        """``function(*arguments)`` in that process. What it may ``tell`` goes to ``listener``."""
        try:
            self._connection.send((function, arguments))
            while (message := self._receive())[0] == "told":
                if listener:
                    listener(*message[1])
        except (EOFError, ConnectionError):
            raise Death(_ending(self._child.wait())) from None
        except BaseException:
            self.kill()
            raise
        if message[0] == "raised":
            raise _rebuilt(*message[1])
        return message[1]

    def close(self) -> None:
        """Let it end in its own way, so that a model's files are flushed."""
        self._connection.close()
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(5)
        self.kill()
        self._lifeline.close()

    def kill(self) -> None:
        """End it at once, with any programs that it started."""
        if self._child.poll() is None:
            import psutil

            with suppress(psutil.Error):
                for program in psutil.Process(self._child.pid).children(recursive=True):
                    with suppress(psutil.Error):
                        program.kill()
        self._child.kill()
        self._child.wait()

    def _receive(self) -> tuple[str, Any]:
        # Looks are counted in place of the clock, which runs on while a machine sleeps.
        call, looks = 0.0, 0
        while not self._connection.poll(POLL):
            if self._child.poll() is not None and not self._connection.poll():
                raise EOFError
            began, limit, *_ = self.beacon.state
            call, looks = began, looks + 1 if began == call else 0
            if began and looks * POLL > limit:
                raise Death(f"gave no answer within {limit:.4g} s, the limit that `timeout` sets,")
        return self._connection.recv()


def tell(*news: Any) -> None:
    """Pass something to the parent's listener."""
    _parent.send(("told", news))


def _ending(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    if -status == signal.SIGKILL:
        return "was killed, perhaps for lack of memory,"
    return f"crashed ({signal.strsignal(-status)})"


def _rebuilt(name: str, message: str, trace: str) -> BaseException:
    """An error like the child's, whose own class may not be importable here."""
    known = {kind.__name__: kind for kind in (InputError, OSError, Stopped)}
    error = (known.get(name) or type(name, (Exception,), {}))(message)
    error.__cause__ = RuntimeError(f"in the model's process:\n{trace}")
    return error


_parent: Connection


def _serve() -> None:
    global _parent
    connection, lifeline, memory = map(int, sys.argv[1:4])
    del sys.argv[1:]
    _parent, Beacon.here = Connection(connection), Beacon(memory)
    signal.signal(signal.SIGINT, lambda *_: os._exit(130))
    # When the parent goes, the pipe raises SIGIO. On Linux that ends even hung compiled code.
    if sys.platform != "linux":
        signal.signal(signal.SIGIO, lambda *_: os._exit(1))
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    with suppress(EOFError, ConnectionError):
        while True:
            function, arguments = _parent.recv()
            try:
                reply = "returned", function(*arguments)
            except BaseException as error:
                name = "OSError" if isinstance(error, OSError) else type(error).__name__
                reply = "raised", (name, str(error), traceback.format_exc())
            _parent.send(reply)
