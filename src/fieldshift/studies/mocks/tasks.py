"""The jobs of a ``mocks`` study. Each takes ``FieldStudy.inputs`` and the ``truth``."""

from collections.abc import Callable

import numpy as np

from fieldshift.campaign.job import Context, Record
from fieldshift.posterior import (
    ForwardModel,
    LeadingOrder,
    NoMaximum,
    NotSingleValued,
    Posterior,
    fit_coefficients,
    fit_physical,
    mean_curvature,
    measure_shift,
    physical_parameters,
)
from fieldshift.studies.field_inputs import Inputs, lattice_of, operators_of, spectrum_of

__all__ = ["alpha_shift", "curvature", "fits", "model_of", "over_draws", "relation", "sweep"]


def relation(inputs: Inputs, context: Context) -> Record:
    """Y and A of every operator of one order, and a control: Y with nothing ``missing``."""
    model, truth, seed = model_of(inputs, context), inputs["truth"], inputs["seed"]
    truths = {"": truth}
    if inputs["missing"]:
        truths["control_"] = truth | dict.fromkeys(inputs["missing"], 0)
    analyses = {key: LeadingOrder(model, each, inputs["order"]) for key, each in truths.items()}

    def draw(number: int) -> dict:
        data_term, fisher = analyses[""].fisher(seed, number)
        row = {"data_term": data_term, "fisher": fisher, "epsilon": model.epsilon}
        ys = analyses[""].paired_ys(seed, number, list(truths.values()))
        for (key, analysis), y in zip(analyses.items(), ys, strict=True):
            row[f"{key}y"] = y
            if analysis.order == 1:
                row[f"{key}map"] = analysis.paired_linear_map(seed, number, inputs["kept"])
        return row

    return over_draws(draw, context)


def sweep(inputs: Inputs, context: Context) -> Record:
    """Y with the field multiplied by each of ``factors``; NaN where the inverse has none."""
    models = [model_of(inputs, context, factor) for factor in inputs["factors"]]
    leading = [LeadingOrder(model, inputs["truth"], inputs["order"]) for model in models]

    def y(each: LeadingOrder, number: int) -> np.ndarray:
        try:
            return each.paired_y(inputs["seed"], number)
        except NotSingleValued:
            return np.full(len(each.names), np.nan)

    return over_draws(lambda number: {"y": [y(each, number) for each in leading]}, context)


def curvature(inputs: Inputs, context: Context) -> Record:
    model, truth, kept = model_of(inputs, context), inputs["truth"], inputs["kept"]

    def draw(number: int) -> dict:
        found = mean_curvature(model, truth, kept, seed=inputs["seed"], realization=number)
        return {"curvature": found}

    return over_draws(draw, context)


def fits(inputs: Inputs, context: Context) -> Record:
    """The maximum in each mock, or NaN and the reason that there is none."""
    model, truth, seed = model_of(inputs, context), inputs["truth"], inputs["seed"]
    blank = np.full(inputs["parameters"], np.nan)

    def draw(number: int) -> dict:
        try:
            mock = model.at(truth).mock(model.linear_field(seed, number))
            posterior = Posterior(
                model, mock, probes=inputs["probes"], seed=seed, realization=number
            )
            if inputs["physical"]:
                fit = fit_physical(posterior, inputs["modelled"])
            else:
                kept = inputs["kept"]
                fixed = {n: truth[n] for n in inputs["modelled"] if n not in kept}
                fit = fit_coefficients(posterior, kept, fixed=fixed)
        except (NotSingleValued, NoMaximum) as failure:
            return {"value": blank, "sigma": blank, "error": blank, "note": str(failure)}
        return {"value": fit.value, "sigma": fit.sigma, "error": fit.error, "note": ""}

    return over_draws(draw, context)


def alpha_shift(inputs: Inputs, context: Context) -> Record:
    model, truth = model_of(inputs, context), inputs["truth"]
    orders = {name: model.orders[name] for name in inputs["modelled"]}
    found = measure_shift(
        model,
        truth,
        physical_parameters(orders, truth),
        realizations=inputs["pairs"],
        seed=inputs["seed"],
    )
    return {key: getattr(found, key) for key in ("shift", "error", "sigma", "sigma_error")}


def model_of(inputs: Inputs, context: Context, factor: float = 1) -> ForwardModel:
    """The study's model, with the linear field multiplied by ``factor``."""
    return ForwardModel(
        lattice_of(inputs, context.comm),
        operators_of(inputs),
        spectrum_of(inputs).grown(factor),
        subtract=inputs["subtract"],
    )


def over_draws(draw: Callable[[int], dict], context: Context) -> Record:
    """The record with one row from ``draw`` for each draw of this batch."""
    rows = [draw(number) for number in context.each_draw()]
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}
