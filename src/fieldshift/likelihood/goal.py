"""Judges whether a measurement is good enough, and how many mocks it lacks."""

from dataclasses import dataclass

import numpy as np

from fieldshift.likelihood.analysis import Analysis
from fieldshift.likelihood.measurement import Measurement
from fieldshift.likelihood.tuning import ACCURACY

__all__ = ["Goal"]

# Limits on the mocks with all rows and with one, at the default accuracy.
FEWEST = np.array([4, 16])
MOST = np.array([32, 320])
# The standard errors by which the halves of the chains may differ.
DRIFT = 4


@dataclass(frozen=True)
class Goal:
    """When there are enough mocks.

    Attributes:
        accuracy: The relative numerical error of σ(α), and half that of its shifts.
        threshold: The shift that matters, in σ. A shift is measured as if it were at least a third
            of the largest, or the nearest to that between one and four thresholds.
    """

    accuracy: float = ACCURACY
    threshold: float = 0.5

    def tolerance(self, result: np.ndarray) -> np.ndarray:
        """The errors allowed for the first column of a ``Measurement.result``."""
        sigma, shifts = result[0, 0], np.abs(result[1:-1, 0])
        # No number of mocks gives a vanishing shift to a fixed share of itself.
        matters = self.threshold * sigma
        floor = np.clip(shifts.max(initial=0) / 3, matters, 4 * matters)
        each = 2 * np.maximum(shifts, floor)
        return self.accuracy * np.array([sigma, *each, max(each.sum(), 2 * matters)])

    def is_met(self, measured: Measurement, analysis: Analysis) -> np.ndarray:
        """For σ, and for each shift."""
        result, variances = measured.result(analysis)
        return variances.sum(axis=0)[:, 0] <= self.tolerance(result) ** 2

    def is_drifting(self, measured: Measurement, analysis: Analysis) -> bool:
        """Whether the halves of the chains differ, both clearly and by enough to matter."""
        drift, error = (each[:, 0] for each in measured.drift(analysis))
        tolerance = self.tolerance(measured.result(analysis)[0])
        return bool((np.abs(drift) > np.maximum(DRIFT * error, tolerance)).any())

    def mocks_needed(self, measured: Measurement, analysis: Analysis) -> np.ndarray:
        """The cheapest numbers of each kind that should meet it, up to a limit."""
        result, variances = measured.result(analysis)
        excess = variances[..., 0] / self.tolerance(result) ** 2
        scatter = np.sqrt(measured.mocks[:, None] * excess)
        costs = np.sqrt([[1 + len(analysis.fitted)], [2]])
        needed = (scatter / costs * (scatter * costs).sum(axis=0)).max(axis=1)
        if self.is_met(measured, analysis).all():
            needed = measured.mocks
        elif np.isnan(needed).any():
            needed = 2 * measured.mocks
        finer = ACCURACY / self.accuracy
        # Few mocks misjudge their own scatter, so their number rises in stages.
        most = np.minimum(MOST, 6 * measured.mocks) * max(finer, 1) ** 2
        fewest = FEWEST * min(finer, 1)
        return np.maximum(measured.mocks, np.ceil(np.clip(needed, fewest, most))).astype(int)
