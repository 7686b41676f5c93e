"""From R of a small box to the errors and shifts of a survey."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from fieldshift.errors import InputError, unknown

__all__ = ["ALL", "Analysis"]

ALL = "all"


@dataclass(frozen=True)
class Analysis:
    """What a survey fits, and what it leaves out.

    Attributes:
        parameters: The names of the physical parameters, as in ``Likelihood.parameters``.
        volume: The survey's, in (Mpc/h)³.
        missing: The true coefficient of each missing operator, in the likelihood's order.
        priors: The σ of a Gaussian prior about the truth, by parameter. 0 fixes the parameter.
        growth_rate: The true f, in redshift space. It adds ``f_alpha`` to what is reported.
    """

    parameters: Sequence[str]
    volume: float
    missing: Mapping[str, float] = field(default_factory=dict)
    priors: Mapping[str, float] = field(default_factory=dict)
    growth_rate: float | None = None

    def __post_init__(self) -> None:
        for name in self.priors:
            if name not in self.parameters:
                raise InputError(f"priors: {unknown('fitted parameter', name, self.parameters)}")
        if not self.fitted:
            raise InputError("priors: every parameter is fixed, so there is nothing to forecast")

    @cached_property
    def fitted(self) -> list[str]:
        """The parameters that are not fixed. The accuracy is that of the first, which is α."""
        return [name for name in self.parameters if self.priors.get(name) != 0]

    @cached_property
    def places(self) -> list[int]:
        """Where those are among ``parameters``."""
        return [list(self.parameters).index(name) for name in self.fitted]

    @cached_property
    def precision(self) -> np.ndarray:
        """The priors' part of the Fisher matrix of the fitted parameters."""
        return np.diag([self.priors.get(name, np.inf) ** -2 for name in self.fitted])

    @cached_property
    def reported(self) -> dict[str, np.ndarray]:
        """The gradient of each reported quantity in the fitted parameters."""
        unit = dict(zip(self.fitted, np.eye(len(self.fitted)), strict=True))
        if self.growth_rate is not None:
            product = unit.get("f", 0) + self.growth_rate * unit.get("alpha", 0)
            if np.any(product):
                unit["f_alpha"] = np.asarray(product)
        return unit

    def sigma(self, fisher: np.ndarray) -> np.ndarray:
        """The marginal error of each reported quantity, or NaN where there is none.

        Args:
            fisher: Of the whole survey's data, for the fitted parameters.
        """
        outputs = np.array(list(self.reported.values()))
        variances = np.diag(outputs @ _solve(fisher + self.precision, outputs.T))
        return np.sqrt(np.where(variances > 0, variances, np.nan))

    def shifts(self, fisher: np.ndarray, pulls: np.ndarray) -> np.ndarray:
        """Inferred minus true, with a row for each missing operator and a last one for all.

        Args:
            fisher: As for ``sigma``.
            pulls: The survey's R, with a column for a unit of each missing operator.
        """
        outputs = np.array(list(self.reported.values()))
        each = (outputs @ _solve(fisher + self.precision, pulls * [*self.missing.values()])).T
        return np.vstack([each, each.sum(axis=0)])

    def weakest_direction(self, fisher: np.ndarray) -> np.ndarray:
        """A unit of the first fitted parameter, with the others moved to make up for it."""
        total = (fisher + fisher.T) / 2 + self.precision
        return np.append(1, -_solve(total[1:, 1:], total[1:, :1]))


def _solve(matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    try:
        return np.linalg.solve(matrix, right)
    except np.linalg.LinAlgError:
        return np.full(right.shape, np.nan)
