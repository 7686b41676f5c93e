"""A user's model, and the one place where it is called: checked, counted, cached, in parallel."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, as_completed
from dataclasses import dataclass
from statistics import median
from time import perf_counter
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from fieldshift.dali.parameters import ParameterSpace
from fieldshift.errors import InputError

__all__ = ["Evaluator", "Model"]

SLOW = 2e-3
"""Seconds a call from which sharing calls among processes, and storing them, pays."""
BATCH = 0.2
"""Seconds of work between two looks at the cache and the progress."""


class Cache(Protocol):
    """A ``dict`` or a ``shelve`` file will do."""

    def get(self, key: str, /) -> np.ndarray | None: ...

    def __setitem__(self, key: str, values: np.ndarray, /) -> None: ...


@dataclass(frozen=True)
class Model:
    """``function(theta) -> prediction``, and how to call it. A bare function will do as well."""

    function: Callable[[np.ndarray], ArrayLike]
    vectorized: bool = False
    """Whether it takes points (k, parameters) and returns predictions (k, data)."""
    derivatives: Callable[[np.ndarray], tuple[ArrayLike, ArrayLike, ArrayLike]] | None = None
    """Exact derivatives at θ, of shapes (data, p), (data, p, p) and (data, p, p, p)."""
    executor: Executor | None = None
    """A pool that shares the calls of a slow model."""
    cache: Cache | None = None
    """Keeps the calls for derivatives, and every call of a slow model. It is for one function."""
    progress: Callable[[int, int], None] | None = None
    """Is told (done, total) during a batch of calls."""


@dataclass(frozen=True)
class _Batch:
    predictions: np.ndarray
    seconds: float
    failure: str


class Evaluator:
    """Calls a model at offsets from the fiducial point."""

    def __init__(
        self, model: Model, space: ParameterSpace, size: int, *, seconds: float | None = None
    ) -> None:
        self.model, self.space, self.size = model, space, size
        self.calls = 0
        """Predictions asked for, cached ones included."""
        self.failure = ""
        """What happened at the first point of the last batch that gave no prediction."""
        self._timings = deque([] if seconds is None else [seconds], maxlen=15)

    @property
    def seconds(self) -> float:
        """The measured cost of one prediction."""
        return median(self._timings) if self._timings else np.inf

    def __call__(
        self, offsets: np.ndarray, *, strict: bool = True, store: bool = True
    ) -> np.ndarray:
        """Predictions (k, data). Where the model fails: an error if ``strict``, or else NaN."""
        points = self.space.arguments(offsets)
        self.calls += len(points)
        predictions = np.empty((len(points), self.size))
        cache = self.model.cache if store else None
        missing = np.arange(len(points)) if cache is None else self._recall(points, predictions)
        done, failure = len(points) - len(missing), ""
        for rows, batch in self._run(points, missing):
            predictions[rows] = batch.predictions
            self._timings.append(batch.seconds)
            if cache is not None:
                for point, prediction in zip(points[rows], batch.predictions, strict=True):
                    if np.isfinite(prediction).all():
                        cache[point.tobytes().hex()] = np.append(batch.seconds, prediction)
            if batch.failure and not failure:
                self.failure = failure = batch.failure
                if strict:
                    raise InputError(failure)
            done += len(rows)
            if self.model.progress and len(points) * self.seconds > BATCH:
                self.model.progress(done, len(points))
        return predictions

    def _recall(self, points: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """Fill in the cached predictions, and return the rows of the others."""
        assert self.model.cache is not None
        missing = []
        for row, point in enumerate(points):
            stored = self.model.cache.get(point.tobytes().hex())
            if stored is None or len(stored) != self.size + 1:
                missing.append(row)
            else:
                self._timings.append(stored[0])
                predictions[row] = stored[1:]
        return np.array(missing, dtype=int)

    def _run(self, points: np.ndarray, rows: np.ndarray) -> Iterator[tuple[np.ndarray, _Batch]]:
        call = (self.model.function, self.model.vectorized, self.space.argument_names, self.size)
        while len(rows):
            count = max(1, int(BATCH / max(self.seconds, 1e-9)))
            if self.model.executor and self._timings and self.seconds > SLOW and len(rows) > 1:
                pieces = np.array_split(rows, max(min(len(rows), 8), len(rows) // count))
                submit = self.model.executor.submit
                futures = {submit(_predict, points[piece], *call): piece for piece in pieces}
                try:
                    for future in as_completed(futures):
                        yield futures[future], future.result()
                except BrokenExecutor:
                    where = _describe(points[futures[future][0]], self.space.argument_names)
                    raise InputError(
                        f"a process died while it ran the model, at or about {where}"
                    ) from None
                finally:
                    for future in futures:
                        future.cancel()
                return
            piece, rows = rows[:count], rows[count:]
            yield piece, _predict(points[piece], *call)


def _predict(
    points: np.ndarray, function: Callable, vectorized: bool, names: tuple[str, ...], size: int
) -> _Batch:
    predictions = np.full((len(points), size), np.nan)
    raised: dict[int, str] = {}

    def fill(start: int, stop: int) -> None:
        try:
            # A copy, since a model may write to its argument.
            result = function((points[start:stop] if vectorized else points[start]).copy())
        except (Exception, SystemExit) as error:
            if stop - start == 1:
                raised[start] = f"raised {type(error).__name__} ({error})"
            else:
                fill(start, (start + stop) // 2)
                fill((start + stop) // 2, stop)
            return
        shape = (stop - start, size) if vectorized else (size,)
        if fault := _fault(result, shape):
            raise InputError(f"the model {fault}, at {_describe(points[start], names)}")
        predictions[start:stop] = result

    began = perf_counter()
    with np.errstate(all="ignore"):
        stride = len(points) if vectorized else 1
        for start in range(0, len(points), stride):
            fill(start, start + stride)
    seconds = (perf_counter() - began) / len(points)
    if np.isfinite(predictions).all():
        return _Batch(predictions, seconds, "")
    failed = ~np.isfinite(predictions).all(axis=1)
    row = int(failed.argmax())
    column = np.isfinite(predictions[row]).argmin()
    value = "NaN" if np.isnan(predictions[row, column]) else "an infinity"
    event = raised.get(row, f"returned {value} for data point {column}")
    predictions[failed] = np.nan
    return _Batch(predictions, seconds, f"the model {event} at {_describe(points[row], names)}")


def _fault(result: ArrayLike, shape: tuple[int, ...]) -> str:
    """What is wrong with the form of a result, if anything."""
    try:
        array = np.asarray(result)
    except ValueError:
        return "returned pieces of unequal length instead of one array"
    if array.dtype.kind not in "fiu":
        return f"returned {type(result).__name__} of {array.dtype} instead of real numbers"
    if array.shape == shape or (array.shape, shape) == ((), (1,)):
        return ""
    if array.ndim == len(shape) == 1:
        return f"returned {len(array)} values, but the covariance has {shape[0]} data points"
    return f"returned an array of shape {array.shape} instead of {shape}"


def _describe(point: np.ndarray, names: tuple[str, ...]) -> str:
    return ", ".join(f"{name} = {value:.10g}" for name, value in zip(names, point, strict=True))
