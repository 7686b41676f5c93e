"""The leading-order shift of physical parameters, as a DALI forecast. This joins the two papers."""

from collections.abc import Sequence

import numpy as np

from fieldshift.dali import Forecast
from fieldshift.posterior.forward import Coefficients
from fieldshift.posterior.parameters import Parameters

__all__ = ["predict_shift"]


def predict_shift(
    fisher: np.ndarray, names: Sequence[str], truth: Coefficients, parameters: Parameters
) -> tuple[np.ndarray, np.ndarray]:
    """Inferred minus true value of each reported parameter, and its σ.

    The data are the true coefficients, the model is what ``parameters`` makes of them, and the
    systematic is the part of the truth that it lacks.

    Args:
        fisher: The inverse covariance of the data: the A of each order along the diagonal.
        names: The operators of its rows.
        truth: Their true coefficients.
        parameters: Those of the analysis, starting at their true values.
    """
    # A root of A, not its inverse: a missing operator may be a sum of kept ones.
    units = np.sqrt(np.diag(fisher))
    values, vectors = np.linalg.eigh(fisher / np.outer(units, units))
    root = (vectors * np.sqrt(np.maximum(values, 0))).T * units

    def whitened(coefficients: Coefficients) -> np.ndarray:
        return root @ [coefficients.get(name, float(name == "delta")) for name in names]

    def model(point: np.ndarray) -> np.ndarray:
        return whitened(parameters.coefficients(parameters.named(point)))

    origin = parameters.origin
    fiducial = {f"p{number}": value for number, value in enumerate(origin)}
    forecast = Forecast(model, fiducial, np.ones(len(names)))
    shift = forecast.bias(whitened(truth) - model(origin)).shift(compare=False).value
    (before, slopes), (after, _) = parameters.report(origin), parameters.report(origin + shift)
    sigma = np.sqrt(np.diag(slopes @ forecast.covariance @ slopes.T))
    return np.subtract(list(after.values()), list(before.values())), sigma
