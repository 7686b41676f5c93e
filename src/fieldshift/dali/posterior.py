"""A posterior, whether of the true model or of its expansion."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fieldshift.dali.likelihood import Likelihood
from fieldshift.dali.parameters import ParameterSpace

__all__ = ["Budget", "NoAnswer", "OverBudget", "ParameterPosterior", "noise_variance"]


class NoAnswer(Exception):
    """A calculation that can't be trusted. The message gives the cause and the remedy."""


class OverBudget(NoAnswer):
    """A calculation that would take more model calls than it may."""


@dataclass
class Budget:
    """The model calls that one check may make."""

    limit: float = np.inf
    spent: int = 0

    @property
    def left(self) -> float:
        return self.limit - self.spent

    def spend(self, calls: int) -> None:
        if calls > self.left:
            raise OverBudget(
                f"the check needs more than its budget of {self.limit:,.0f} model calls; "
                "raise check_calls"
            )
        self.spent += calls


@dataclass(frozen=True, eq=False)
class ParameterPosterior:
    """exp(−χ²/2) inside the bounds and constraints. Points are offsets (k, parameters)."""

    space: ParameterSpace
    likelihood: Likelihood
    predict: Callable[[np.ndarray], np.ndarray]
    """μ, whitened and with the priors' rows; NaN where the model fails."""
    mismatch: np.ndarray
    root: np.ndarray
    """Of the inverse Fisher matrix at the fiducial point, which sets every scale."""
    steps: np.ndarray
    """For slopes by finite differences along the parameters' axes."""
    noise: np.ndarray
    """Samples of the numerical noise in μ, (samples, rows)."""
    bending: float
    """The size of the model's quadratic term one σ away."""
    budget: Budget
    failure: Callable[[], str] = str
    """Describes the model's latest failure."""

    @property
    def sigma(self) -> np.ndarray:
        return np.linalg.norm(self.root, axis=0)

    @property
    def noise_size(self) -> float:
        """The typical length of the noise."""
        return float(np.sqrt((self.noise**2).sum(axis=1).mean()))

    @property
    def nearly_linear(self) -> bool:
        return self.bending < 0.1 + self.noise_size

    def given(self, mismatch: np.ndarray) -> "ParameterPosterior":
        return replace(self, mismatch=mismatch)

    def residuals(self, offsets: np.ndarray) -> np.ndarray:
        self.budget.spend(len(offsets))
        return self.mismatch - self.predict(offsets)

    def chi2(self, residuals: np.ndarray) -> np.ndarray:
        return self.likelihood.chi2(self.mismatch, residuals)

    def score(self, residuals: np.ndarray) -> np.ndarray:
        return self.likelihood.score(self.mismatch, residuals)

    def log_density(self, offsets: np.ndarray) -> np.ndarray:
        """−χ²/2: −∞ where a point is not allowed, and NaN where the model fails."""
        values = np.full(len(offsets), -np.inf)
        allowed = np.flatnonzero(self.space.allows(offsets))
        stride = min(max(2_000_000 // len(self.mismatch), 64), 16_384)
        for start in range(0, len(allowed), stride):
            rows = allowed[start : start + stride]
            values[rows] = -self.chi2(self.residuals(offsets[rows])) / 2
        return values


def noise_variance(noise: np.ndarray, vector: np.ndarray) -> float:
    """The variance of the noise's product with ``vector``.

    A code's jumps move many data points together, which the samples show. They are few, so white
    noise of their size is added.
    """
    return float(np.mean((noise @ vector) ** 2) + np.mean(noise**2) * (vector @ vector))
