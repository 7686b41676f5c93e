"""The jobs of a ``survey`` study: the stages of ``survey_forecast`` at one cutoff."""

from dataclasses import asdict, fields
from typing import Any

import numpy as np

from fieldshift.campaign.job import Context, Record
from fieldshift.forward import MODELS
from fieldshift.likelihood import Analysis, Likelihood, Sampler, tree_level_sigma, tune
from fieldshift.likelihood.forecast import Forecaster
from fieldshift.likelihood.goal import Goal
from fieldshift.likelihood.measurement import Measurement
from fieldshift.likelihood.noise import split_stochastic
from fieldshift.operators import Expression, build_operators
from fieldshift.studies.field_inputs import Inputs, lattice_of, spectrum_of

__all__ = ["forecast", "pilot", "share", "tree"]


def pilot(inputs: Inputs, context: Context) -> Record:
    """The sampler's settings, and the first mocks."""
    likelihood = _likelihood(inputs, context)
    sampler = tune(likelihood, seed=inputs["seed"], accuracy=inputs["accuracy"])
    forecaster = Forecaster(
        likelihood, _analysis(inputs), sampler, inputs["seed"], context.progress
    )
    return _record(asdict(sampler) | asdict(forecaster.pilot()))


def share(inputs: Inputs, context: Context) -> Record:
    """A share of the mocks that the pilot shows to be needed."""
    (record,) = context.needs.values()
    forecaster, measured, goal = _resume(inputs, context, record)
    wanted = forecaster.wanted(measured, goal)
    all_rows, one_row = forecaster.more(measured, wanted, inputs["share"], inputs["shares"])
    return {"all_rows": all_rows, "one_row": one_row}


def forecast(inputs: Inputs, context: Context) -> Record:
    """The errors and shifts, after any more mocks that the accuracy needs."""
    first, *shares = (context.needs[label] for label in inputs["stages"])
    forecaster, measured, goal = _resume(inputs, context, first)
    for record in shares:
        measured = measured.extended(record["all_rows"], record["one_row"])
    result = asdict(forecaster.finish(measured, goal))
    sampler = result.pop("sampler")
    return _record(result | sampler | {"modes": forecaster.likelihood.data.mode_count})


def tree(inputs: Inputs, context: Context) -> Record:
    """σ from the tree-level power spectrum and bispectrum, with a row for each cutoff."""
    arguments = _analysis(inputs), _operators(inputs, "operators"), spectrum_of(inputs)
    truth, lagrangian = dict(inputs["truth"]), inputs["model"] == "lagrangian"
    rows = [
        tree_level_sigma(*arguments, cutoff=cutoff, truth=truth, lagrangian=lagrangian)
        for cutoff in inputs["cutoff"]
    ]
    return {"sigma": np.array(rows)}


def _likelihood(inputs: Inputs, context: Context) -> Likelihood:
    linear, data = (
        lattice_of({**inputs, "box": inputs["simulation_box"], "cutoff": inputs[key]}, context.comm)
        for key in ("linear_cutoff", "cutoff")
    )
    kept, kept_noise = split_stochastic(_operators(inputs, "operators"))
    missing, missing_noise = split_stochastic(_operators(inputs, "missing"))
    model = MODELS[inputs["model"]](linear, data, kept, missing=missing, **inputs["options"])
    truth = dict(inputs["truth"])
    noise = truth.pop("noise")
    return Likelihood(
        model, spectrum_of(inputs), noise=noise, truth=truth, kept=kept_noise, missing=missing_noise
    )


def _operators(inputs: Inputs, key: str) -> dict[str, Expression]:
    return build_operators(inputs[key], inputs["define"], stochastic=True)


def _analysis(inputs: Inputs) -> Analysis:
    truth, coefficients = dict(inputs["truth"]), inputs.get("coefficients", {})
    missing = {name: coefficients.get(name, 1) for name in inputs.get("missing", ())}
    return Analysis(list(truth), inputs["box"] ** 3, missing, inputs["priors"], truth.get("f"))


def _resume(
    inputs: Inputs, context: Context, pilot: Record
) -> tuple[Forecaster, Measurement, Goal]:
    def values(kind: type) -> list[Any]:
        arrays = (np.asarray(pilot[field.name]) for field in fields(kind))
        return [array if array.ndim else array.item() for array in arrays]

    forecaster = Forecaster(
        _likelihood(inputs, context),
        _analysis(inputs),
        Sampler(*values(Sampler)),
        inputs["seed"],
        context.progress,
    )
    return (
        forecaster,
        Measurement(*values(Measurement)),
        Goal(inputs["accuracy"], inputs["threshold"]),
    )


def _record(values: dict[str, Any]) -> Record:
    return {name: np.asarray(value) for name, value in values.items()}
