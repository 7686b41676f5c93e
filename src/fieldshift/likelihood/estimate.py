"""The result of a fit to one field, and the coordinates in which fits move."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fieldshift.errors import InputError, unknown
from fieldshift.forward import Model

__all__ = ["Coordinates", "Estimate"]


@dataclass(frozen=True)
class Estimate:
    """The physical parameters that fit a field best. If there is a ``doubt``, all are NaN.

    Attributes:
        parameters: Their names: the model's, and then ``noise``, in (Mpc/h)³.
        values: Their values.
        errors: The numerical errors of those.
        covariance: Their statistical covariance, which is 0 for a fixed one.
        model: The modes of the fitted F.
        doubt: Why nothing can be quoted, or empty.
    """

    parameters: tuple[str, ...]
    values: np.ndarray
    errors: np.ndarray
    covariance: np.ndarray
    model: np.ndarray
    doubt: str = ""

    @property
    def sigma(self) -> np.ndarray:
        """The statistical errors, with the other parameters marginalized."""
        return np.sqrt(np.diag(self.covariance))

    @staticmethod
    def failed(parameters: tuple[str, ...], model: np.ndarray, doubt: str) -> "Estimate":
        nothing = np.full(len(parameters), np.nan)
        return Estimate(parameters, nothing, nothing, np.outer(nothing, nothing), model, doubt)


class Coordinates:
    """Physical parameters with Gaussian priors. Steps are straight in the model's scaled ones.

    Args:
        model: F.
        centres: The priors' centres, by name. α and b1 default to 1, and the others to 0.
        priors: Their σ, by name. 0 fixes a parameter.
        extra: The names of parameters after the model's, which do not scale with α.
    """

    def __init__(
        self,
        model: Model,
        centres: Mapping[str, float],
        priors: Mapping[str, float],
        extra: tuple[str, ...] = (),
    ) -> None:
        self.names, self.priors = (*model.parameters, *extra), dict(priors)
        for name in (*centres, *priors):
            if name not in self.names:
                raise InputError(unknown("parameter", name, self.names))
        centres = {"alpha": 1, "b1": 1, **centres}
        self.centres = np.array([centres.get(name, 0) for name in self.names], float)
        self.is_free = np.array([priors.get(name) != 0 for name in self.names])
        self.precision = np.array([(priors.get(name) or np.inf) ** -2 for name in self.names])
        self._powers = np.append(model.powers, np.zeros(len(extra)))

    def scaled(self, values: np.ndarray) -> np.ndarray:
        return values * values[0] ** self._powers

    def jacobian(self, values: np.ndarray) -> np.ndarray:
        """∂(scaled)/∂(physical), with a row for each physical parameter."""
        jacobian = np.diag(values[0] ** self._powers)
        jacobian[0] += self._powers * self.scaled(values) / values[0]
        return jacobian

    def moved(self, values: np.ndarray, step: np.ndarray) -> np.ndarray:
        scaled = self.scaled(values) + step @ self.jacobian(values)
        return np.where(self.is_free, scaled / scaled[0] ** self._powers, values)

    def pull(self, values: np.ndarray) -> np.ndarray:
        """The gradient of the log prior."""
        return self.precision * (self.centres - values)

    def covariance(self, fisher: np.ndarray, among: np.ndarray | bool = True) -> np.ndarray:
        """The inverse of the data's Fisher matrix plus the priors', with zeros where fixed."""
        free, inverse = np.ix_(*[self.is_free & among] * 2), np.zeros_like(fisher)
        inverse[free] = np.linalg.inv((fisher + np.diag(self.precision))[free])
        return inverse
