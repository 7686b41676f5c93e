"""The tasks of a ``dali`` study, and the job that runs some of them in turn."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from fieldshift.campaign.job import Context, Record
from fieldshift.dali import Bias, Estimate, Forecast, Model, NoAnswer, Sum
from fieldshift.dali.analysis import FLOPS
from fieldshift.dali.cuts import find_safe_cut
from fieldshift.dali.derivatives.differentiate import differentiate, plan_stencil
from fieldshift.dali.posterior import OverBudget
from fieldshift.dali.systematics import Systematic
from fieldshift.dali.yardsticks import Goal
from fieldshift.errors import InputError, about
from fieldshift.studies.dali.records import by_task, joined, label, pack, unpack
from fieldshift.studies.dali.setup import forecast_of, probes_of, running

__all__ = ["QUICK", "run"]

Inputs = Mapping[str, Any]
QUICK = 3e-4
"""Seconds a call, beyond the expansion's, up to which the figures alone sample the true model."""


@dataclass(frozen=True)
class _Given:
    """What a task works on, besides its inputs."""

    models: list[Model]
    systematic: Systematic | None
    context: Context

    def forecast(self, inputs: Inputs) -> Forecast:
        return forecast_of(
            [replace(each, progress=None) for each in self.models], inputs, self.context
        )


def run(inputs: Inputs, context: Context) -> Record:
    """Run ``inputs["tasks"]`` on one start of the model. Each can use those before it."""
    functions = {task.__name__: task for task in (stencil, derivatives, unbiased, shifts, chain)}
    needs, made = by_task(context.needs), {}
    with running(inputs, context) as (models, systematics):
        assert isinstance(systematics, Sum)
        for name, title, own, place in inputs["tasks"]:
            systematic = None if place is None else systematics.parts[place][1]
            given = _Given(models, systematic, replace(context, needs=needs))
            needs[title] = made[title] = functions[name]({**inputs, **own}, given)
    return joined(made)


def stencil(inputs: Inputs, given: _Given) -> Record:
    """Find the steps, or recall them, and put one share of the stencil's calls in the cache."""
    points, axes = plan_stencil(probes_of(given.models, inputs, inputs["covariances"]))
    if inputs["share"] is not None:
        axes.changes(points.offsets[inputs["share"] :: inputs["shares"]])
    return {"steps": points.steps}


def derivatives(inputs: Inputs, given: _Given) -> Record:
    """What every other task starts from."""
    found = differentiate(probes_of(given.models, inputs, inputs["covariances"]))
    fields = {name: np.asarray(value) for name, value in vars(found).items()}
    return fields | inputs["covariances"]


def unbiased(inputs: Inputs, given: _Given) -> Record:
    """What the systematics of one scale cut share: the errors, and the posterior without them."""
    try:
        forecast = given.forecast(inputs)
    except InputError as error:
        cut = "" if inputs["settings"]["keep"] is None else f"with the cut {inputs['cut']!r}, "
        raise InputError(f"{cut}{error}") from None
    fits, widths = [], {}
    for estimator in ["map", "mean"][: 1 + inputs["mean"]]:
        found = forecast.unbiased.shift(0, estimator=estimator, compare=False)
        fits.append({"estimator": estimator} | asdict(found.inferred) | {"note": found.note})
    if inputs["goal"]:
        with about("requirement"):
            (goal := Goal.of(*inputs["goal"])).columns(forecast)
        with suppress(NoAnswer):
            goal.spread(forecast)
        widths = {"spread": np.array(forecast.spreads[goal])} if forecast.spreads else {}
    drawn = _samples(forecast.unbiased, 0, inputs, "0") if inputs["samples"] else {}
    return {
        "fiducial": forecast.fiducial,
        "fisher": forecast.fisher,
        "covariance": forecast.covariance,
        "accuracy": np.array(list(forecast.accuracy.values())),
        "noise": np.array(forecast.noise),
        "points": forecast.kept.sum(),
        "budget": np.array(forecast.check_calls),
        "calls": np.array(forecast.checking_calls),
        **pack(fits=fits),
        **widths,
        **drawn,
    }


def shifts(inputs: Inputs, given: _Given) -> Record:
    """One systematic under one scale cut, at all its amplitudes."""
    checked, estimates, requirements, cuts = [], [], [], []
    drawn: dict[str, np.ndarray] = {}
    assert given.systematic is not None
    forecast = given.forecast(inputs)
    shared = given.context.needs[label("unbiased", inputs["cut"])]
    for fit in unpack(shared, "fits")[1:]:
        offset = fit["value"] - forecast.fiducial
        forecast.unbiased_mean = Estimate(offset, *(fit[k] for k in ("error", "method", "note")))
    bias, amplitudes = forecast.bias(given.systematic), sorted(inputs["amplitudes"], key=abs)
    for done, amplitude in enumerate(amplitudes):
        given.context.progress(done, len(amplitudes))
        for estimator in inputs["estimators"]:
            case = {"amplitude": amplitude, "estimator": estimator}
            shift = bias.shift(amplitude, estimator=estimator)
            kept = ("value", "error", "method", "note", "d_data", "chi2", "calls")
            own = {
                f"inferred_{key}": getattr(shift.inferred, key)
                for key in ("value", "error", "sigma")
            }
            checked.append(case | own | {key: getattr(shift, key) for key in kept})
            estimates += [
                case | {"method": method, "value": each.value, "error": each.error}
                for method, each in shift.approximations.items()
            ]
        if amplitude in inputs["samples"]:
            drawn |= _samples(bias, amplitude, inputs, repr(amplitude))
    if inputs["goal"]:
        goal, limit = Goal.of(*inputs["goal"]), inputs["max_amplitude"] or np.inf
        if "spread" in shared:
            forecast.spreads[goal] = shared["spread"][()]
        scale = max(map(abs, amplitudes)) or 1
        both = bias.requirement(
            goal.groups, fraction=goal.fraction, sigma=goal.sigma, scale=scale, limit=limit
        )
        for amplitude in inputs["cut_at"]:
            safe = find_safe_cut(bias, amplitude, inputs["scales"], inputs["sign"], goal)
            for cut in safe.scan:
                row = {key: value for key, value in vars(cut).items() if key != "level"}
                row |= {f"level_{key}": value for key, value in cut.level._asdict().items()}
                cuts.append(
                    row | {"amplitude": amplitude, "safe": cut is safe.cut, "verdict": safe.note}
                )
        for sign, found in zip(("negative", "positive"), both, strict=True):
            d_data = bias.d_data(found.amplitude) if found.parameter else np.nan
            requirements.append({"sign": sign, "d_data": d_data} | asdict(found))
    tables = pack(checked=checked, estimates=estimates, requirements=requirements, cuts=cuts)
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
    values = forecast.reported.over(found.samples, np.ones(len(found.samples)))[0]
    # A derived parameter mixes no more slowly than the slowest of the free ones.
    effective = np.pad(found.effective, (0, values.shape[1] - forecast.space.size), "minimum")
    thinned = found.offsets[:: 1 + len(values) // 60_000].reshape(-1, forecast.space.size)
    # A short chain underestimates its autocorrelation, which the walkers' own means then show.
    walkers = values.reshape(*found.offsets.shape[:2], -1).mean(axis=0)
    scatter = walkers.std(axis=0, ddof=1) / np.sqrt(len(walkers))
    return {
        "mean": values.mean(axis=0) - bias.displacement(inputs["amplitude"]),
        "error": np.maximum(values.std(axis=0) / np.sqrt(effective), scatter),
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
