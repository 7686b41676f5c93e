"""From a job's inputs to the objects of ``fieldshift.dali``."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import fields
from multiprocessing import get_context, parent_process
from os import _exit
from threading import Thread
from typing import Any

import numpy as np

from fieldshift.campaign.job import Context
from fieldshift.dali import (
    Contaminated,
    Derivatives,
    Forecast,
    GaussianPrior,
    Model,
    Parameter,
    Sum,
)
from fieldshift.dali.parameters import ParameterSpace
from fieldshift.dali.systematics import Systematic
from fieldshift.studies.dali.cache import DiskCache
from fieldshift.studies.dali.source import UserFunction, user_code

__all__ = ["forecast_of", "running", "space_of"]

Inputs = Mapping[str, Any]


@contextmanager
def running(inputs: Inputs, context: Context) -> Iterator[tuple[Model, Systematic | None]]:
    """The user's model, with its cache and its pool, and the job's systematic if it has one."""
    functions = [UserFunction(**inputs["model"])]
    exact = None
    if inputs["derivatives"]:
        functions.append(exact := UserFunction(**inputs["derivatives"]))
    systematic = None
    if "systematic" in inputs:
        systematic = _systematic(inputs["systematic"], functions, context)
    with user_code(functions), ExitStack() as stack:
        pool = None
        if context.cores > 1:
            # Its processes start with the first slow batch. Forking would hang a model with OpenMP.
            pool = ProcessPoolExecutor(context.cores, get_context("spawn"), _end_with_parent)
            stack.callback(pool.shutdown, cancel_futures=True)
        model = Model(
            functions[0],
            vectorized=inputs["vectorized"],
            derivatives=exact,
            executor=pool,
            cache=DiskCache(context.cache / f"model-{functions[0].digest}"),
            progress=context.progress,
        )
        yield model, systematic


def space_of(inputs: Inputs) -> ParameterSpace:
    return ParameterSpace(**_space(inputs))


def forecast_of(model: Model, inputs: Inputs, context: Context, **changes: Any) -> Forecast:
    """On the stored derivatives, unless ``changes`` to the arguments say otherwise."""
    record = context.needs["derivatives"]
    stored: dict[str, Any] = {field.name: record[field.name][()] for field in fields(Derivatives)}
    arguments = _space(inputs) | inputs["settings"] | {"derivatives": Derivatives(**stored)}
    return Forecast(model, covariance=record["covariance"], **arguments | changes)


def _space(inputs: Inputs) -> dict[str, Any]:
    return {
        "parameters": {name: Parameter(**block) for name, block in inputs["parameters"].items()},
        "priors": [GaussianPrior(*prior) for prior in inputs["priors"]],
        "constraints": inputs["constraints"],
        "derived": inputs["derived"],
    }


def _systematic(block: Inputs, functions: list[UserFunction], context: Context) -> Systematic:
    if "sum" in block:
        return Sum([(w, _systematic(part, functions, context)) for w, part in block["sum"]])
    if "function" in block:
        functions.append(function := UserFunction(**block["function"]))
        return _remembered(function, DiskCache(context.cache / f"systematic-{function.digest}"))
    return Contaminated(block["contaminated"]) if "contaminated" in block else block["template"]


def _remembered(function: UserFunction, cache: DiskCache) -> Callable[[float], np.ndarray]:
    def value(amplitude: float) -> np.ndarray:
        if (vector := cache.get(amplitude.hex())) is None:
            vector = np.asarray(function(amplitude), dtype=float)
            if vector.ndim == 1 and np.isfinite(vector).all():
                cache[amplitude.hex()] = vector
        return vector

    return value


def _end_with_parent() -> None:
    """A killed job can't stop its pool."""

    def watch() -> None:
        if parent := parent_process():
            parent.join()
            _exit(1)

    Thread(target=watch, daemon=True).start()
