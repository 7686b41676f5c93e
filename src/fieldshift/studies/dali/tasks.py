"""The jobs of a ``dali`` study."""

import shutil
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from fieldshift.campaign.job import Context, Record
from fieldshift.dali import Bias, Estimate, NoAnswer
from fieldshift.dali.covariance import Whitening
from fieldshift.dali.derivatives.differentiate import differentiate, plan_stencil
from fieldshift.dali.forecast import FLOPS
from fieldshift.errors import InputError
from fieldshift.studies.dali.records import label, pack, unpack
from fieldshift.studies.dali.setup import forecast_of, running, space_of

__all__ = ["chain", "derivatives", "shifts", "stencil", "unbiased"]

Inputs = Mapping[str, Any]
CHEAP = 3e-4
"""Seconds a call, beyond the expansion's, up to which the figures alone sample the true model."""


def stencil(inputs: Inputs, context: Context) -> Record:
    """Find the steps, or recall them, and put one share of the stencil's calls in the cache."""
    with running(inputs, context) as (model, _):
        points, _, probe = plan_stencil(model, space_of(inputs), Whitening(inputs["covariance"]))
        if inputs["share"] is not None:
            probe(points.offsets[inputs["share"] :: inputs["shares"]])
    return {"steps": points.steps}


def derivatives(inputs: Inputs, context: Context) -> Record:
    with running(inputs, context) as (model, _):
        found = differentiate(model, space_of(inputs), Whitening(inputs["covariance"]))
    for folder in context.cache.glob("model-*"):
        if folder.name != f"model-{inputs['model']['digest']}":
            shutil.rmtree(folder, ignore_errors=True)
    return vars(found) | {"covariance": inputs["covariance"]}


def unbiased(inputs: Inputs, context: Context) -> Record:
    """What the systematics of one scale cut share: the errors, and the posterior without them."""
    with running(inputs, context) as (model, _):
        try:
            forecast = forecast_of(replace(model, progress=None), inputs, context)
        except InputError as error:
            cut = "" if inputs["settings"]["keep"] is None else f"with the cut {inputs['cut']!r}, "
            raise InputError(f"{cut}{error}") from None
        means = [asdict(forecast.unbiased_mean)] if inputs["mean"] else []
        drawn = _samples(forecast.unbiased, 0, inputs, "0") if inputs["samples"] else {}
    return {
        "fiducial": forecast.space.reported_fiducial,
        "fisher": forecast.fisher,
        "covariance": forecast.covariance,
        "accuracy": np.array(list(forecast.accuracy.values())),
        "noise": np.array(forecast.noise),
        "points": np.array(forecast.whiten.rows),
        "budget": np.array(forecast.check_calls),
        "calls": np.array(forecast.checking_calls),
        **pack(mean=means),
        **drawn,
    }


def shifts(inputs: Inputs, context: Context) -> Record:
    """One systematic under one scale cut, at all its amplitudes."""
    checked, estimates, requirements = [], [], []
    drawn: dict[str, np.ndarray] = {}
    with running(inputs, context) as (model, systematic):
        assert systematic is not None
        forecast = forecast_of(replace(model, progress=None), inputs, context)
        for mean in unpack(context.needs[label("unbiased", inputs["cut"])], "mean"):
            forecast.unbiased_mean = Estimate(**mean)
        bias, amplitudes = forecast.bias(systematic), sorted(inputs["amplitudes"], key=abs)
        for done, amplitude in enumerate(amplitudes):
            context.progress(done, len(amplitudes))
            for estimator in inputs["estimators"]:
                case = {"amplitude": amplitude, "estimator": estimator}
                shift = bias.shift(amplitude, estimator=estimator)
                kept = ("value", "error", "method", "note", "d_data", "chi2", "calls")
                checked.append(case | {key: getattr(shift, key) for key in kept})
                estimates += [
                    case | {"method": method, "value": each.value, "error": each.error}
                    for method, each in shift.approximations.items()
                ]
            if amplitude in inputs["samples"]:
                drawn |= _samples(bias, amplitude, inputs, repr(amplitude))
        if wanted := inputs["requirement"]:
            both = bias.requirement(
                wanted["parameters"],
                fraction=wanted["fraction"],
                scale=max(map(abs, amplitudes)) or 1,
                limit=wanted["max_amplitude"] or np.inf,
            )
            for sign, found in zip(("negative", "positive"), both, strict=True):
                d_data = bias.d_data(found.amplitude) if found.parameter else np.nan
                requirements.append({"sign": sign, "d_data": d_data} | asdict(found))
    tables = pack(checked=checked, estimates=estimates, requirements=requirements)
    return tables | drawn | {"calls": np.array(forecast.checking_calls)}


def chain(inputs: Inputs, context: Context) -> Record:
    """emcee on the true model, of which the first tenth is burn-in."""
    with running(inputs, context) as (model, systematic):
        forecast = forecast_of(replace(model, progress=None), inputs, context)
        bias = forecast.unbiased if systematic is None else forecast.bias(systematic)
        steps, burn_in = inputs["steps"], inputs["steps"] // 10
        try:
            found = bias.chain(
                inputs["amplitude"],
                walkers=inputs["walkers"],
                steps=steps,
                burn_in=burn_in,
                seed=forecast.seed,
            )
        except NoAnswer as failure:
            raise InputError(f"mcmc: {failure}") from None
    values = forecast.space.reported(found.samples)
    # A derived parameter mixes no more slowly than the slowest of the free ones.
    effective = np.pad(found.effective, (0, values.shape[1] - forecast.space.size), "minimum")
    thinned = found.offsets[:: 1 + len(values) // 60_000].reshape(-1, forecast.space.size)
    return {
        "mean": values.mean(axis=0),
        "error": values.std(axis=0) / np.sqrt(effective),
        "effective": effective,
        "length": (steps - burn_in) / found.autocorrelation,
        "samples": forecast.space.fiducial + thinned,
    }


def _samples(bias: Bias, amplitude: float, inputs: Inputs, key: str) -> dict[str, np.ndarray]:
    """Of the true posterior where that is affordable, or else of the expansion's."""
    expanded = 2 * bias.forecast.expansion.packed.size / FLOPS
    affordable = inputs["mean"] or bias.forecast.seconds_per_call < CHEAP + expanded
    for true in (True, False) if affordable else (False,):
        try:
            values, weights = bias.samples(amplitude, true=true)
        except NoAnswer:
            continue
        source = np.array("true" if true else "dali")
        return {f"samples {key}": values, f"weights {key}": weights, f"source {key}": source}
    return {}
