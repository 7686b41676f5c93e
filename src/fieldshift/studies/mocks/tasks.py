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
    claims,
    fit_coefficients,
    fit_physical,
    mean_curvature,
    measure_shift,
    physical_parameters,
)
from fieldshift.studies.field_inputs import Inputs, lattice_of, operators_of, spectrum_of

__all__ = ["alpha_shift", "curvature", "fits", "further_claims", "relation", "sweep"]


def relation(inputs: Inputs, context: Context) -> Record:
    """Y and A of every operator of one order."""
    leading = LeadingOrder(_model(inputs, context), inputs["truth"], inputs["order"])

    def draw(number: int) -> dict:
        data_term, fisher = leading.fisher(inputs["seed"], number)
        matrices = {"data_term": data_term, "fisher": fisher, "epsilon": leading.model.epsilon}
        return _estimates(leading, inputs, number) | matrices

    return _ensemble(draw, context)


def sweep(inputs: Inputs, context: Context) -> Record:
    """Y with the field multiplied by each of ``factors``; NaN where the inverse has none."""
    models = [_model(inputs, context, factor) for factor in inputs["factors"]]
    leading = [LeadingOrder(model, inputs["truth"], inputs["order"]) for model in models]

    def y(each: LeadingOrder, number: int) -> np.ndarray:
        try:
            return each.paired_y(inputs["seed"], number)
        except NotSingleValued:
            return np.full(len(each.names), np.nan)

    return _ensemble(lambda number: {"y": [y(each, number) for each in leading]}, context)


def curvature(inputs: Inputs, context: Context) -> Record:
    model, truth, kept = _model(inputs, context), inputs["truth"], inputs["kept"]

    def draw(number: int) -> dict:
        found = mean_curvature(model, truth, kept, seed=inputs["seed"], realization=number)
        return {"curvature": found}

    return _ensemble(draw, context)


def fits(inputs: Inputs, context: Context) -> Record:
    """The maximum in each mock, or NaN and the reason that there is none."""
    model, truth, seed = _model(inputs, context), inputs["truth"], inputs["seed"]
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

    return _ensemble(draw, context)


def alpha_shift(inputs: Inputs, context: Context) -> Record:
    model, truth = _model(inputs, context), inputs["truth"]
    orders = {name: model.orders[name] for name in inputs["modelled"]}
    found = measure_shift(
        model,
        truth,
        physical_parameters(orders, truth),
        realizations=inputs["pairs"],
        seed=inputs["seed"],
    )
    return {"shift": found.shift, "error": found.error, "sigma": found.sigma}


def further_claims(inputs: Inputs, context: Context) -> Record:
    """The inverse's residual and the information at two amplitudes, and b1 at NLO."""
    models = [_model(inputs, context, factor) for factor in (1, 0.5)]
    truth, seed = inputs["truth"], inputs["seed"]

    def draw(number: int) -> dict:
        which = {"seed": seed, "realization": number}
        return {
            "residual": [
                claims.inverse_residuals(model, truth, model.linear_field(seed, number))
                for model in models
            ],
            "information": [
                [claims.own_order_information(model, truth, m, **which) for m in (1, 2, 3)]
                for model in models
            ],
            "b1_shift": claims.linear_bias_shifts(models[0], truth, **which),
        }

    return _ensemble(draw, context)


def _estimates(leading: LeadingOrder, inputs: Inputs, number: int) -> dict:
    found = {"y": leading.paired_y(inputs["seed"], number)}
    if leading.order == 1:
        found["map"] = leading.paired_linear_map(inputs["seed"], number, inputs["kept"])
    return found


def _model(inputs: Inputs, context: Context, factor: float = 1) -> ForwardModel:
    return ForwardModel(
        lattice_of(inputs, context.comm),
        operators_of(inputs),
        spectrum_of(inputs).grown(factor),
        subtract=inputs["subtract"],
    )


def _ensemble(draw: Callable[[int], dict], context: Context) -> Record:
    rows = [draw(number) for number in context.each_draw()]
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}
