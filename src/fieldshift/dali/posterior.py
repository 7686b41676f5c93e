"""A posterior as a sum of squares, whether of the true model or of its expansion."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fieldshift.dali.parameters import ParameterSpace

__all__ = ["Budget", "NoAnswer", "Posterior"]


class NoAnswer(Exception):
    """A calculation that can't be trusted. The message gives the cause and the remedy."""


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
            raise NoAnswer(
                f"the check needs more than its budget of {self.limit:,.0f} model calls; "
                "raise check_calls"
            )
        self.spent += calls


@dataclass(frozen=True, eq=False)
class Posterior:
    """exp(−½|Δ − μ(δ)|²) inside the bounds and constraints. Points are offsets (k, parameters)."""

    space: ParameterSpace
    predict: Callable[[np.ndarray], np.ndarray]
    """μ, whitened and with the priors' rows; NaN where the model fails."""
    mismatch: np.ndarray
    covariance: np.ndarray
    """The inverse Fisher matrix at the fiducial point, which sets every scale."""
    steps: np.ndarray
    noise: float
    """The standard deviation of the numerical noise in one row of μ."""
    budget: Budget
    failure: Callable[[], str] = str
    """Describes the model's latest failure."""

    @property
    def sigma(self) -> np.ndarray:
        return np.sqrt(np.diag(self.covariance))

    def given(self, mismatch: np.ndarray) -> "Posterior":
        return replace(self, mismatch=mismatch)

    def residuals(self, offsets: np.ndarray) -> np.ndarray:
        self.budget.spend(len(offsets))
        return self.mismatch - self.predict(offsets)

    def log_density(self, offsets: np.ndarray) -> np.ndarray:
        """−χ²/2: −∞ where a point is not allowed, and NaN where the model fails."""
        values = np.full(len(offsets), -np.inf)
        allowed = np.flatnonzero(self.space.allows(offsets))
        stride = min(max(2_000_000 // len(self.mismatch), 256), 16_384)
        for start in range(0, len(allowed), stride):
            rows = allowed[start : start + stride]
            residuals = self.residuals(offsets[rows])
            with np.errstate(over="ignore"):
                values[rows] = -np.einsum("kr,kr->k", residuals, residuals) / 2
        return values
