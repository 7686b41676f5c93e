"""The process of one user's function, seen from outside."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import numpy as np

from fieldshift.dali.keywords import describe
from fieldshift.studies.dali.hosting import function
from fieldshift.studies.dali.hosting.function import UserFunction
from fieldshift.studies.dali.hosting.process import Death, Process, Stopped
from fieldshift.studies.dali.hosting.uses import Use

__all__ = ["Host"]


class Host(Process):
    """If the function crashes, exits or hangs, ``Stopped`` gives the values that it was given."""

    def __init__(self, user: UserFunction, **options: Any) -> None:
        super().__init__(**options)
        self.user = user

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def load(self, known: Sequence[Use] = (), logs: Path | None = None) -> None:
        self.call(function.load, self.user, known, logs)
        self.user = self.call(function.loaded)

    def call(
        self, task: Callable, *arguments: Any, listener: Callable[..., None] | None = None
    ) -> Any:
        try:
            return super().call(task, *arguments, listener=listener)
        except Death as death:
            raise Stopped(self._explain(death)) from None

    def _explain(self, death: Death) -> str:
        user, numbers, place = self.user, self.beacon.argument, int(self.beacon.state[3])
        subject, names = user.subject(user.parts[place]), user.parts[place].parameters or user.names
        if numbers is None:
            return f"the process of {user.subject()} {death} between two calls"
        if not len(numbers):
            return f"{subject} {death} on import"
        size = len(names)
        points = numbers[: len(numbers) // size * size].reshape(-1, size)
        if len(points) == 1:
            return f"{subject} {death} at {describe(names, points[0])}"
        with Host(user) as other:
            other.load()
            other.call(_one_by_one, points, place)
        return (
            f"{subject} {death} in a call for many points, though at none of them alone. They "
            f"lie between {describe(names, points.min(0))} and {describe(names, points.max(0))}"
        )


def _one_by_one(points: np.ndarray, part: int) -> None:
    for point in points:
        with suppress(Exception, SystemExit), np.errstate(all="ignore"):
            function.call(point[None].copy(), part)
