"""A user's model, and the one place where it is called: checked, cached, in parallel."""

from collections import deque
from collections.abc import Callable, Iterator, MutableMapping, Sequence
from concurrent.futures import BrokenExecutor, Executor, as_completed
from dataclasses import dataclass, replace
from functools import partial
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fieldshift.dali.covariance import NewCorrelations
from fieldshift.dali.formulas import find_name
from fieldshift.dali.keywords import describe, of_array
from fieldshift.errors import InputError, about

__all__ = ["Evaluator", "Model", "checked_vector"]

SLOW = 2e-3
"""Seconds a call from which sharing calls among processes, and storing them, pays."""
BATCH = 0.2
"""Seconds of work between two looks at the cache and the progress."""
Batch = tuple[np.ndarray, float, str]
"""Predictions, the seconds that each took, and what happened at the first point that failed."""


@dataclass(frozen=True)
class Model:
    """A function from the parameters to a prediction, and how to call it."""

    function: Callable[..., ArrayLike]
    """Takes the parameters as one array, or those that it needs as keywords."""
    vectorized: bool = False
    """Whether it takes points (k, parameters), or keywords (k, 1), and returns (k, data)."""
    derivatives: Callable[[np.ndarray], tuple[ArrayLike, ArrayLike, ArrayLike]] | None = None
    """Exact derivatives at θ, of shapes (data, p), (data, p, p) and (data, p, p, p)."""
    executor: Executor | None = None
    """A pool that shares the calls of a slow model."""
    cache: MutableMapping[str, np.ndarray] | Any = None
    """Keeps the calls for derivatives, and every call of a slow model. It is for one function."""
    progress: Callable[[int, int], None] | None = None
    """Is told (done, total) during a batch of calls."""
    parameters: Sequence[str] | None = None
    """Those that it takes, in the order of its array. By default all, or those that it names."""


class Evaluator:
    """Calls one function, and never again for a change in a parameter that it doesn't take."""

    def __init__(
        self, model: Any, names: Sequence[str], *, alone: bool, subject: str, counts: bool = False
    ) -> None:
        model = model if isinstance(model, Model) else Model(model)
        with about(subject):
            offered = names if model.parameters is None else model.parameters
            self.function, self.names = of_array(model.function, offered, alone=alone)
            self._columns = [find_name(name, names) for name in self.names]
        self._partial = len(self.names) < len(names) and not model.vectorized
        self.model = replace(model, cache={}) if self._partial and model.cache is None else model
        self.subject, self.counts = subject, counts
        self.size = 0
        """Of a prediction, which ``Probes`` sets."""
        self.failure = ""
        self.timings: deque[float] = deque(maxlen=15)

    @property
    def seconds(self) -> float:
        """The measured cost of one prediction."""
        return median(self.timings) if self.timings else np.inf

    def result(self, point: np.ndarray) -> ArrayLike:
        """What the function returns at one point, unchecked."""
        own = point[self._columns]
        try:
            return self.function(own[None] if self.model.vectorized else own)
        except Exception as error:
            where = describe(self.names, point[self._columns])
            raise InputError(f"{self.subject} {_raised(error)} at {where}") from error

    def __call__(self, points: np.ndarray, *, store: bool = True) -> np.ndarray:
        """Predictions (k, size). Where the function fails they are NaN, and ``failure`` is why."""
        points = points[:, self._columns]
        if self._partial:
            points, repeats = np.unique(points, axis=0, return_inverse=True)
        predictions = np.empty((len(points), self.size))
        missing = np.ones(len(points), dtype=bool)
        cache: Any = self.model.cache if store else None
        for row, point in enumerate(() if cache is None else points):
            stored = cache.get(point.tobytes().hex())
            if stored is not None and len(stored) == self.size + 1:
                if stored[0] not in self.timings:  # a point that is recalled often is one call
                    self.timings.append(stored[0])
                predictions[row] = stored[1:]
                missing[row] = False
        self.failure = ""
        for rows, (values, seconds, failure) in self._run(points, np.flatnonzero(missing)):
            predictions[rows] = values
            missing[rows] = False
            self.failure = self.failure or failure
            self.timings.append(seconds)
            for row in () if cache is None else rows[np.isfinite(values).all(axis=1)]:
                cache[points[row].tobytes().hex()] = np.append(seconds, predictions[row])
            if self.model.progress and len(points) * self.seconds > BATCH:
                self.model.progress(len(points) - int(missing.sum()), len(points))
        return predictions[repeats] if self._partial else predictions

    def _run(self, points: np.ndarray, rows: np.ndarray) -> Iterator[tuple[np.ndarray, Batch]]:
        how = self.function, self.model.vectorized, self.names, self.size, self.subject, self.counts
        predict, pool = partial(_predict, *how), self.model.executor
        while len(rows):
            count = max(1, int(BATCH / max(self.seconds, 1e-9)))
            if pool and self.timings and self.seconds > SLOW and len(rows) > 1:
                pieces = np.array_split(rows, max(min(len(rows), 8), len(rows) // count))
                futures = {pool.submit(predict, points[piece]): piece for piece in pieces}
                try:
                    for future in as_completed(futures):
                        yield futures[future], future.result()
                except BrokenExecutor:
                    where = describe(self.names, points[futures[future][0]])
                    raise InputError(
                        f"a process died while it ran {self.subject}, at or about {where}"
                    ) from None
                finally:
                    for future in futures:
                        future.cancel()
                return
            piece, rows = rows[:count], rows[count:]
            yield piece, predict(points[piece])


def checked_vector(values: Any, size: int, what: str) -> np.ndarray:
    """``size`` finite numbers, or an error that says ``what`` they were to be."""
    if fault := _fault(values, (size,)):
        raise InputError(f"{what} has {fault}")
    if not np.isfinite(vector := np.array(values, dtype=float, ndmin=1)).all():
        raise InputError(f"{what} holds a NaN or an infinity")
    return vector


@np.errstate(all="ignore")
def _predict(
    function: Callable,
    vectorized: bool,
    names: Sequence[str],
    size: int,
    subject: str,
    counts: bool,
    points: np.ndarray,
) -> Batch:
    predictions = np.full((len(points), size), np.nan)
    raised: dict[int, str] = {}
    began = perf_counter()
    stride = len(points) if vectorized else 1
    spans = [(start, start + stride) for start in range(0, len(points), stride)][::-1]
    while spans:
        start, stop = spans.pop()
        try:
            # A copy, since a model may write to its argument.
            result = function((points[start:stop] if vectorized else points[start]).copy())
        except NewCorrelations as error:
            raise InputError(f"at {describe(names, points[start])}, {subject} {error}") from None
        except (Exception, SystemExit) as error:
            if stop - start == 1:
                raised[start] = _raised(error)
            else:
                middle = (start + stop) // 2
                spans += [(middle, stop), (start, middle)]
            continue
        if fault := _fault(result, (stop - start, size) if vectorized else (size,)):
            raise InputError(f"{subject} returned {fault}, at {describe(names, points[start])}")
        predictions[start:stop] = result
    seconds = (perf_counter() - began) / len(points)
    valid = np.isfinite(predictions) & (predictions >= 0) if counts else np.isfinite(predictions)
    if valid.all():
        return predictions, seconds, ""
    row, column = divmod(int(valid.argmin()), size)
    value = "NaN" if np.isnan(predictions[row, column]) else f"{predictions[row, column]:g}"
    event = raised.get(row, f"returned {value} for data point {column}")
    predictions[~valid.all(axis=1)] = np.nan
    return predictions, seconds, f"{subject} {event} at {describe(names, points[row])}"


def _raised(error: BaseException) -> str:
    return f"raised {type(error).__name__} ({error})"


def _fault(result: ArrayLike, shape: tuple[int, ...]) -> str:
    """What is wrong with the form of a result, if anything."""
    try:
        array = np.asarray(result)
    except ValueError:
        return "pieces of unequal length instead of one array"
    if array.dtype.kind not in "fiub":
        return f"{type(result).__name__} of {array.dtype} instead of real numbers"
    if array.shape == shape or (array.shape, shape) == ((), (1,)):
        return ""
    if array.ndim == len(shape) == 1:
        return f"{len(array)} values, but the covariance has {shape[0]} data points"
    return f"an array of shape {array.shape} instead of {shape}"
