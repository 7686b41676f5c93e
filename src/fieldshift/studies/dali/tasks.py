"""The tasks of a ``dali`` study, and the job that runs some of them in turn."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from fieldshift.campaign.job import Context, Record
from fieldshift.dali import Bias, Estimate, Forecast, Model, NoAnswer, Sum
from fieldshift.dali.analysis import FLOPS
from fieldshift.dali.covariance import Whitening
from fieldshift.dali.derivatives.differentiate import differentiate, plan_stencil
from fieldshift.dali.posterior import OverBudget
from fieldshift.dali.systematics import Systematic
from fieldshift.errors import InputError
from fieldshift.studies.dali.records import by_task, joined, label, pack, unpack
from fieldshift.studies.dali.setup import forecast_of, running, space_of

__all__ = ["QUICK", "run"]

Inputs = Mapping[str, Any]
QUICK = 3e-4
"""Seconds a call, beyond the expansion's, up to which the figures alone sample the true model."""


@dataclass(frozen=True)
class _Given:
    """What a task works on, besides its inputs."""

    model: Model
    systematic: Systematic | None
    context: Context

    def forecast(self, inputs: Inputs) -> Forecast:
        return forecast_of(replace(self.model, progress=None), inputs, self.context)


def run(inputs: Inputs, context: Context) -> Record:
    """Run ``inputs["tasks"]`` on one start of the model. Each can use those before it."""
    functions = {task.__name__: task for task in (stencil, derivatives, unbiased, shifts, chain)}
    needs, made = by_task(context.needs), {}
    with running(inputs, context) as (model, systematics):
        assert isinstance(systematics, Sum)
        for name, title, own, place in inputs["tasks"]:
            systematic = None if place is None else systematics.parts[place][1]
            given = _Given(model, systematic, replace(context, needs=needs))
            needs[title] = made[title] = functions[name]({**inputs, **own}, given)
    return joined(made)


def stencil(inputs: Inputs, given: _Given) -> Record:
    """Find the steps, or recall them, and put one share of the stencil's calls in the cache."""
    points, axes = plan_stencil(given.model, space_of(inputs), Whitening(inputs["covariance"]))
    if inputs["share"] is not None:
        axes.changes(points.offsets[inputs["share"] :: inputs["shares"]])
    return {"steps": points.steps}


def derivatives(inputs: Inputs, given: _Given) -> Record:
    """What every other task starts from."""
    found = differentiate(given.model, space_of(inputs), Whitening(inputs["covariance"]))
    fields = {name: np.asarray(value) for name, value in vars(found).items()}
    return fields | {"covariance": np.asarray(inputs["covariance"])}


def unbiased(inputs: Inputs, given: _Given) -> Record:
    """What the systematics of one scale cut share: the errors, and the posterior without them."""
    try:
        forecast = given.forecast(inputs)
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


def shifts(inputs: Inputs, given: _Given) -> Record:
    """One systematic under one scale cut, at all its amplitudes."""
    checked, estimates, requirements = [], [], []
    drawn: dict[str, np.ndarray] = {}
    assert given.systematic is not None
    forecast = given.forecast(inputs)
    for mean in unpack(given.context.needs[label("unbiased", inputs["cut"])], "mean"):
        forecast.unbiased_mean = Estimate(**mean)
    bias, amplitudes = forecast.bias(given.systematic), sorted(inputs["amplitudes"], key=abs)
    for done, amplitude in enumerate(amplitudes):
        given.context.progress(done, len(amplitudes))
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


def chain(inputs: Inputs, given: _Given) -> Record:
    """emcee on the true model, of which the first tenth is burn-in."""
    forecast = given.forecast(inputs)
    bias = forecast.unbiased if given.systematic is None else forecast.bias(given.systematic)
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
    forecast = bias.forecast
    extra = (forecast.whiten.flops - 2 * forecast.expansion.packed.size) / FLOPS
    affordable = inputs["mean"] or forecast.derivatives.seconds + extra < QUICK
    for true in (True, False) if affordable else (False,):
        try:
            values, weights = bias.samples(amplitude, true=true)
        except NoAnswer as failure:
            if true and isinstance(failure, OverBudget):
                continue
            return {f"failure {key}": np.array(str(failure))}
        source = np.array("true" if true else "dali")
        return {f"samples {key}": values, f"weights {key}": weights, f"source {key}": source}
    return {}
