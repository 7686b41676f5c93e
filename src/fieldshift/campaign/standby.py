"""Tables, figures and the page are made in forks of one process, which stands by during a run.

Their libraries take longer to import than most of them take to make, so that process imports them
once, while the batches run. Such a job is ``python -m fieldshift.campaign.standby ADDRESS …``, with
the worker's arguments. It hands them over, with its log, and ends as the fork does.
"""

import atexit
import json
import os
import pkgutil
import select
import signal
import socket
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress

from fieldshift.campaign.imports import preload

__all__ = ["start_standby"]

REHEARSAL = "fieldshift.report.build:rehearse"
SERVE = "import sys; from fieldshift.campaign.standby import serve; serve(*sys.argv[1:])"


def start_standby(address: str, modules: Sequence[str], variables: Mapping[str, str]) -> None:
    """Start the process, with a socket at ``address``. It ends when this one does.

    Args:
        address: A short path.
        modules: What it imports.
        variables: What the jobs need in their environment.
    """
    from subprocess import DEVNULL, PIPE, Popen

    with socket.socket(socket.AF_UNIX) as listener:
        with suppress(OSError):  # on a file system with no sockets, the jobs do their own work
            listener.bind(address)
            listener.listen()
        command = [sys.executable, "-P", "-c", SERVE, str(listener.fileno()), *modules]
        process = Popen(
            command,
            env={**os.environ, **variables},
            pass_fds=[listener.fileno()],
            stdin=PIPE,
            stdout=DEVNULL,
            stderr=DEVNULL,
        )
    atexit.register(process.communicate)
    atexit.register(process.kill)


def serve(descriptor: str, *modules: str) -> None:
    """Fork for each job, until the run's end closes the standard input."""
    from fieldshift.campaign.worker import main

    preload(*modules)
    listener = socket.socket(fileno=int(descriptor))
    if not select.select([listener], [], [], 0)[0]:
        pkgutil.resolve_name(REHEARSAL)()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # nothing waits for the forks
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        with listener.accept()[0] as job:
            if os.fork() == 0:
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                arguments, (log,), *_ = socket.recv_fds(job, 2**16, 1)
                os.dup2(log, 1)
                os.dup2(log, 2)
                status = main(json.loads(arguments))
                sys.stdout.flush()
                job.sendall(bytes([status]))
                os._exit(0)


def _hand_over(address: str, arguments: Sequence[str]) -> int:
    with socket.socket(socket.AF_UNIX) as standby:
        try:
            standby.connect(address)
            socket.send_fds(standby, [json.dumps(arguments).encode()], [sys.stdout.fileno()])
            return (standby.recv(1) or [1])[0]
        except OSError:  # none stands by, as when the workflow is a module of another
            from fieldshift.campaign.worker import main

            return main(arguments)


if __name__ == "__main__":
    sys.exit(_hand_over(sys.argv[1], sys.argv[2:]))
