"""From a job's inputs to the objects of ``fieldshift.dali``."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import fields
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
from fieldshift.studies.dali.hosting import function
from fieldshift.studies.dali.hosting.process import Stopped
from fieldshift.studies.dali.hosting.remote import Measured, Pool, Remote, begin, check

__all__ = ["forecast_of", "running", "space_of"]

Inputs = Mapping[str, Any]


@contextmanager
def running(inputs: Inputs, context: Context) -> Iterator[tuple[Model, Systematic | None]]:
    """The user's model, with its cache and its pool, and the job's systematic if it has one.

    Each function is checked before its first call, and again on leaving.
    """
    version, cache = inputs["model"].version, context.cache
    remotes: dict[str, Remote] = {}
    with ExitStack() as stack:

        def remote(given: Measured) -> Remote:
            made = stack.enter_context(closing(Remote(given.version, cache)))
            return remotes.setdefault(given.version.name, made)

        begin(version, cache)
        pool = Pool(version, cache, context.cores) if context.cores > 1 else None
        model = Model(
            function.call,
            vectorized=version.user.vectorized,
            derivatives=inputs["derivatives"] and remote(inputs["derivatives"]),
            executor=pool,
            cache=DiskCache(cache / version.name),
            progress=context.progress,
        )
        systematic = _systematic(inputs["systematic"], remote) if "systematic" in inputs else None
        try:
            with pool or nullcontext():
                yield model, systematic
        finally:
            # Also after an error, since an edit may be its cause and the calls are kept.
            if not isinstance(sys.exception(), Stopped):
                check(version, cache)
                for each in remotes.values():
                    each.check()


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


def _systematic(block: Inputs, remote: Callable[[Measured], Remote]) -> Systematic:
    if "sum" in block:
        return Sum([(weight, _systematic(part, remote)) for weight, part in block["sum"]])
    if "function" in block:
        return _remembered(remote(block["function"]))
    return Contaminated(block["contaminated"]) if "contaminated" in block else block["template"]


def _remembered(systematic: Remote) -> Callable[[float], np.ndarray]:
    cache = DiskCache(systematic.cache / systematic.version.name)

    def value(amplitude: float) -> np.ndarray:
        if (vector := cache.get(amplitude.hex())) is None:
            vector = systematic(amplitude)
            if vector.ndim == 1 and np.isfinite(vector).all():
                cache[amplitude.hex()] = vector
        return vector

    return value
