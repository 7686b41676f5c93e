"""A job's side of its functions: checked at its start and end, and shared among processes."""

import faulthandler
from collections import UserDict
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from threading import local
from typing import Any

from fieldshift.studies.dali.cache import call_files, remove_calls
from fieldshift.studies.dali.hosting import function
from fieldshift.studies.dali.hosting.host import Host
from fieldshift.studies.dali.hosting.process import Stopped
from fieldshift.studies.dali.hosting.uses import read_logs, trust
from fieldshift.studies.dali.hosting.version import Version

__all__ = ["Measured", "Pool", "Remote", "begin", "check"]


class Measured(UserDict):
    """A function as a job's input. Only its version's name is an item, and so in the job's key.

    The rest says where things are, which does not change a result.
    """

    def __init__(self, version: Version) -> None:
        super().__init__(version=version.name)
        self.version = version
        self.earlier: Sequence[Path] = ()
        """The study's files of calls from before this run."""
        self.outdated: Sequence[Path] = ()
        """Those among them of versions that the study no longer uses."""


def begin(version: Version, cache: Path) -> None:
    """Load a function in this process, and make sure that it is the one that the run measured."""
    faulthandler.enable()  # so that the job's log shows the line that crashed
    trust(read_logs(cache / version.name))
    function.load(version.user, version.uses, version.save(cache))
    check(version, cache)


def check(version: Version, cache: Path) -> None:
    """End the job if this process's function has changed, and drop calls that may be mixed."""
    if change := version.change(cache):
        remove_calls(cache, call_files(cache, version.name))
        raise Stopped(
            f"{version.user.subject()} is not what it was when this run began: "
            f" {change}. Run it again."
        )


class Remote:
    """A function in a process of its own, which starts at its first call."""

    def __init__(self, version: Version, cache: Path) -> None:
        self.version, self.cache = version, cache
        self.host: Host | None = None
        self._refusal: str | None = None

    def run(self, task: Callable, *arguments: Any) -> Any:
        if self.host is None:
            self.host = Host(self.version.user)
            try:
                self.host.call(begin, self.version, self.cache)
            except (Exception, Stopped) as error:
                self._refusal = str(error)
        if self._refusal is not None:
            raise Stopped(self._refusal)
        return self.host.call(task, *arguments)

    def __call__(self, argument: Any) -> Any:
        return self.run(function.arrays, argument)

    def check(self) -> None:
        if self.host:
            self.host.call(check, self.version, self.cache)

    def close(self) -> None:
        if self.host:
            self.host.close()


class Pool(ThreadPoolExecutor):
    """Processes that each host the model. They start when they are first given work."""

    def __init__(self, version: Version, cache: Path, size: int) -> None:
        self._own, self._remotes = local(), [Remote(version, cache) for _ in range(size)]
        unused = iter(self._remotes)
        super().__init__(size, initializer=lambda: setattr(self._own, "remote", next(unused)))

    def submit(self, task: Callable, /, *arguments: Any, **options: Any) -> Future:
        return super().submit(lambda: self._own.remote.run(partial(task, *arguments, **options)))

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self.shutdown(wait=False, cancel_futures=True)
        for remote in self._remotes:
            if failure and remote.host:
                remote.host.kill()
        self.shutdown()
        for remote in self._remotes:
            remote.close()
