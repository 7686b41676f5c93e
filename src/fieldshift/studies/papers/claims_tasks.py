"""The job that tests three claims of the paper beyond A b = Y. It needs double precision."""

import numpy as np

from fieldshift.campaign.job import Context, Record
from fieldshift.posterior import ForwardModel, Posterior, mean_curvature
from fieldshift.posterior.forward import Coefficients
from fieldshift.studies.field_inputs import Inputs
from fieldshift.studies.mocks.tasks import model_of, over_draws

__all__ = ["further_claims", "inverse_residuals", "linear_bias_shifts", "own_order_information"]


def further_claims(inputs: Inputs, context: Context) -> Record:
    """The inverse's residual and the information at two amplitudes, and b1 at NLO."""
    models = [model_of(inputs, context, factor) for factor in (1, 0.5)]
    truth, seed = inputs["truth"], inputs["seed"]

    def draw(number: int) -> dict:
        which = {"seed": seed, "realization": number}
        return {
            "residual": [
                inverse_residuals(model, truth, model.linear_field(seed, number))
                for model in models
            ],
            "information": [
                [own_order_information(model, truth, m, **which) for m in (1, 2, 3)]
                for model in models
            ],
            "b1_shift": linear_bias_shifts(models[0], truth, **which),
        }

    return over_draws(draw, context)


def inverse_residuals(model: ForwardModel, truth: Coefficients, linear: np.ndarray) -> np.ndarray:
    """The rms of δ_g − f(δ̂), for δ̂ through orders 1, 2 and 3 (Eqs. 2.10–2.14)."""
    galaxies = model(linear, truth)
    inverses = (model.inverse(galaxies, truth, order=order) for order in (1, 2, 3))
    residuals = np.array([galaxies - model(inverse, truth) for inverse in inverses])
    return np.sqrt(np.diag(model.lattice.gram(residuals, residuals)))


def linear_bias_shifts(
    model: ForwardModel, truth: Coefficients, *, seed: int, realization: int
) -> np.ndarray:
    """Inferred minus true b1 in third-order mocks, from a second- and from a third-order model.

    Each is one Newton step from the truth for the pair δ, −δ, less the linear field's own scatter.
    The third number is what section 4.1 expects of the first: the mean of P₁₃/(b1 P).
    """
    linear, first_order = model.linear_field(seed, realization), model.below(2, truth)
    lattice, reciprocal = model.lattice, model.at(truth).reciprocal

    def score(galaxies: np.ndarray, coefficients: Coefficients) -> float:
        posterior = Posterior(model, galaxies, probes=1, seed=seed, realization=realization)
        return posterior.gradient(coefficients, ["delta"])[0]

    pair, scatter = model.at(truth).pair(linear), score(model(linear, first_order), first_order)
    scores = [
        sum(score(galaxies, coefficients) for galaxies in pair) / 2 - scatter
        for coefficients in (model.below(3, truth), truth)
    ]
    cubic = model.terms[3]
    response = cubic.weights(truth) @ cubic.responses(model.amplitude**2)
    scores.append(2 * lattice.sum_over_modes(response * reciprocal**2))
    return np.array(scores) / (2 * lattice.sum_over_modes(reciprocal**2))


def own_order_information(
    model: ForwardModel, truth: Coefficients, order: int, *, seed: int, realization: int
) -> float:
    """The exact Fisher information on an order's first operator, in a model that ends there."""
    truth, names = model.below(order + 1, truth), model.of_order(order)[:1]
    return mean_curvature(model, truth, names, seed=seed, realization=realization).item()
