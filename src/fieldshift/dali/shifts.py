"""What a forecast returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

__all__ = [
    "RELIABLE",
    "Approximation",
    "Estimate",
    "Shift",
    "fisher_distance",
    "fractional_error",
    "joined",
]

RELIABLE = 0.1
"""An approximation is reliable within this many σ of the checked answer, in every parameter."""


@dataclass(frozen=True)
class Estimate:
    """A result for the free, then the derived parameters. NaN if there is none: see ``note``."""

    value: np.ndarray
    error: np.ndarray
    """The numerical standard error; NaN for a closed form."""
    method: str = ""
    note: str = ""
    sigma: np.ndarray | float = np.nan
    """The Fisher error at a best fit, or the posterior's standard deviation about a mean."""
    chi2: float = np.nan

    @classmethod
    def missing(cls, size: int, note: str) -> "Estimate":
        nothing = np.full(size, np.nan)
        return cls(nothing, nothing, "", note, nothing)

    def __sub__(self, other: "Estimate") -> "Estimate":
        error = np.hypot(self.error, other.error)
        return Estimate(self.value - other.value, error, self.method, self.note or other.note)


@dataclass(frozen=True)
class Approximation:
    value: np.ndarray
    error: np.ndarray
    distance: float
    """From the checked answer, in σ, for the parameter that is furthest off."""
    fisher_distance: float
    """From the checked answer, Eq. 30."""

    @classmethod
    def of(
        cls, estimate: Estimate, checked: np.ndarray, sigma: np.ndarray, fisher: np.ndarray
    ) -> "Approximation":
        miss = estimate.value - checked
        with np.errstate(over="ignore", invalid="ignore"):
            joint = fisher_distance(miss[: len(fisher)], fisher)
        return cls(estimate.value, estimate.error, float(np.abs(miss / sigma).max()), float(joint))

    @property
    def reliable(self) -> bool:
        return bool(self.distance <= RELIABLE)


@dataclass(frozen=True)
class Shift:
    """The checked shift of one estimator, for each of ``names``."""

    names: tuple[str, ...]
    value: np.ndarray
    """NaN where the check could not succeed, and then ``note`` says why."""
    error: np.ndarray
    sigma: np.ndarray
    """The marginal Fisher errors at the fiducial point."""
    method: str
    note: str
    d_data: float
    """The size of the mismatch, √(ΔmᵀC⁻¹Δm)."""
    chi2: float
    """What is left of d_data² at the maximum, priors included."""
    calls: int
    """The model calls that this check added."""
    inferred: Estimate
    """The values themselves."""
    approximations: Mapping[str, Approximation] = field(default_factory=dict)

    @property
    def in_sigma(self) -> np.ndarray:
        return self.value / self.sigma

    def __getitem__(self, name: str) -> float:
        return float(dict(zip(self.names, self.value, strict=True))[name])

    def __str__(self) -> str:
        width = max(map(len, self.names))
        rows = zip(self.names, self.value, self.error, self.in_sigma, strict=True)
        lines = [f"{n:<{width}}  {v:+.5g} ± {e:.1g}  ({s:+.3f}σ)" for n, v, e, s in rows]
        return "\n".join([*(lines if self.method else []), self.note]).strip()


def joined(*notes: str) -> str:
    """One note, which says each part once."""
    return "; ".join(dict.fromkeys(part for note in notes for part in note.split("; ") if part))


def fisher_distance(difference: np.ndarray, fisher: np.ndarray) -> np.ndarray:
    """√(δᵀFδ) along the last axis, Eq. 30."""
    return np.sqrt(np.abs(np.einsum("...a,ab,...b->...", difference, fisher, difference)))


def fractional_error(predicted: np.ndarray, exact: np.ndarray) -> np.ndarray:
    """|predicted − exact| / |exact|, Eq. 31; NaN where the exact shift is zero."""
    return np.abs(predicted - exact) / np.where(exact == 0, np.nan, np.abs(exact))
