"""From a job's inputs to the objects of ``fieldshift.dali``."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import fields
from functools import partial
from typing import Any

import numpy as np

from fieldshift.campaign.job import Context
from fieldshift.dali import (
    Contaminated,
    Derivatives,
    Displaced,
    Forecast,
    GaussianPrior,
    Model,
    Parameter,
    Probe,
    Sum,
    Within,
)
from fieldshift.dali.parameters import ParameterSpace
from fieldshift.dali.probes import Probes
from fieldshift.dali.systematics import Systematic
from fieldshift.studies.dali.cache import DiskCache
from fieldshift.studies.dali.hosting import function
from fieldshift.studies.dali.hosting.process import Stopped
from fieldshift.studies.dali.hosting.remote import Measured, Pool, Remote, begin, check

__all__ = ["forecast_of", "probes_of", "running", "space_of"]

Inputs = Mapping[str, Any]


@contextmanager
def running(inputs: Inputs, context: Context) -> Iterator[tuple[list[Model], Systematic | None]]:
    """The parts of the user's model, with their cache and pool, and any systematic of the job.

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
        models = [
            Model(
                partial(function.call, part=place),
                vectorized=part.vectorized,
                derivatives=inputs["derivatives"] and remote(inputs["derivatives"]),
                executor=pool,
                cache=DiskCache(cache / version.name, f"{place} "),
                progress=context.progress,
                parameters=part.parameters,
            )
            for place, part in enumerate(version.user.parts)
        ]
        systematic = _systematic(inputs["systematic"], remote) if "systematic" in inputs else None
        try:
            with pool or nullcontext():
                yield models, systematic
        finally:
            # Also after an error, since an edit may be its cause and the calls are kept.
            if not isinstance(sys.exception(), Stopped):
                check(version, cache)
                for each in remotes.values():
                    each.check()


def space_of(inputs: Inputs) -> ParameterSpace:
    parameters = {name: Parameter(**block) for name, block in inputs["parameters"].items()}
    priors = [GaussianPrior(*prior) for prior in inputs["priors"]]
    rest = (inputs[key] for key in ("constraints", "derived", "computed"))
    return ParameterSpace(parameters, priors, *rest)


def probes_of(models: list[Model], inputs: Inputs, covariances: Inputs) -> Probes:
    """``covariances`` holds the fixed ones, as ``covariance <place of the probe>``."""
    parts, probes = iter(models), []
    for place, block in enumerate(inputs["probes"]):
        model, fixed = next(parts), covariances.get(f"covariance {place}")
        covariance = "poisson" if block["counts"] else next(parts) if fixed is None else fixed
        own = inputs["observed"][place] if "observed" in inputs else {}
        probes.append(Probe(model, covariance, derived=block["derived"], name=block["name"], **own))
    return Probes(probes, space_of(inputs))


def forecast_of(models: list[Model], inputs: Inputs, context: Context, **changes: Any) -> Forecast:
    """On the stored derivatives, unless ``changes`` to the arguments say otherwise."""
    record = context.needs["derivatives"]
    stored: dict[str, Any] = {field.name: record[field.name][()] for field in fields(Derivatives)}
    arguments = inputs["settings"] | {"derivatives": Derivatives(**stored)} | changes
    return Forecast(probes_of(models, inputs, record), {}, **arguments)


def _systematic(block: Inputs, remote: Callable[[Measured], Remote]) -> Systematic:
    if "sum" in block:
        return Sum([(weight, _systematic(part, remote)) for weight, part in block["sum"]])
    if "parameter" in block:
        return Displaced(block["parameter"])
    if "function" in block:
        return Within(slice(*block["points"]), _remembered(remote(block["function"])))
    form = block["template"] if "template" in block else Contaminated(block["contaminated"])
    return Within(slice(*block["points"]), form)


def _remembered(systematic: Remote) -> Callable[[float], np.ndarray]:
    cache = DiskCache(systematic.cache / systematic.version.name)

    def value(amplitude: float) -> np.ndarray:
        if (vector := cache.get(amplitude.hex())) is None:
            vector = systematic(amplitude)
            if vector.ndim == 1 and np.isfinite(vector).all():
                cache[amplitude.hex()] = vector
        return vector

    return value
