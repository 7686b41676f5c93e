"""The marginal likelihood around the point where its score was measured.

Short chains with the same random numbers give the change of the score from there, far more
precisely than the score itself. So the maximum rests on no assumed curvature.
"""

from contextlib import suppress
from math import sqrt

import numpy as np

from fieldshift.likelihood.averaging import correction, variances
from fieldshift.likelihood.marginal import Checkpoint, FitError, MarginalLikelihood
from fieldshift.statistics import chain_error

__all__ = ["Summit"]

# The steps that a short chain scores: at least so many, or this share of the measured samples.
FEWEST, SHARE = 48, 0.1
MOST_ITERATIONS = 6
# How far from the maximum its shape is probed, in σ, and the factor by which the slope may be off.
PROBE, SLOPE = 1.5, 3


class Summit:
    """``at`` holds the scores, measured at its values."""

    def __init__(self, marginal: MarginalLikelihood, at: Checkpoint) -> None:
        self._marginal, self._at = marginal, at
        self._count = max(FEWEST, int(SHARE * len(at.scores)))
        self._score = at.scores.mean(axis=0) + correction(at)
        self._short_scores = marginal.scores(at, at.values, self._count).scores

    def maximum(self, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
        """The values at which the scoring step is under ``tolerance`` σ, and their errors."""
        from scipy.optimize import NoConvergence, anderson

        marginal, at, free = self._marginal, self._at, self._marginal.space.is_free
        root = np.linalg.cholesky(marginal.covariance(at, at.values)[np.ix_(free, free)])
        tried = []

        def whitened_step(whitened: np.ndarray) -> np.ndarray:
            offset = np.zeros(len(free))
            offset[free] = root @ whitened
            values = marginal.space.moved(at.values, offset)
            step, error = self._step(values)
            # In the scaled parameters, where the steps from different values add up.
            scaled = step @ marginal.space.jacobian(values)
            here = np.linalg.solve(marginal.space.jacobian(at.values).T, scaled)
            result = np.linalg.solve(root, here[free])
            tried.append((np.linalg.norm(result), values, step, error))
            return result

        with suppress(NoConvergence), np.errstate(invalid="ignore"):  # SciPy has ∞/∞ at first
            options = {"f_tol": tolerance, "maxiter": MOST_ITERATIONS, "line_search": None}
            anderson(whitened_step, np.zeros(len(root)), alpha=0.8, **options)
        _, values, step, error = min(tried, key=lambda each: each[0])
        # The last step is taken on trust, and half of it counts as error.
        variance = variances(marginal, at, values).sum(axis=0) + error**2 + (step / 2) ** 2
        return marginal.space.moved(values, step), np.sqrt(variance)

    def require_gaussian(self, maximum: np.ndarray) -> None:
        """From both sides in α, a scoring step must lead about the whole way back."""
        marginal, at = self._marginal, self._at
        along = marginal.covariance(at, maximum)[0]
        sigma = sqrt(along[0])
        if 2 * sigma > maximum[0]:
            raise FitError(
                "the likelihood is far from Gaussian, as α is under 2σ from 0; it needs a larger "
                "box, a higher cutoff or priors"
            )
        for side in PROBE, -PROBE:
            values = marginal.space.moved(maximum, side * along / sigma)
            score = self._score + self._changes(values).mean(axis=0)
            slope = -marginal.step(at, values, score)[0] / (side * sigma)
            if not 1 / SLOPE < slope < SLOPE:
                # A straight probe climbs the wall of a curved valley. R there discounts that.
                there = marginal.with_fisher(at, values, accurate=False)
                pull = marginal.step(there, values, score)[0]
                slope = -pull / marginal.covariance(there, values)[0, 0] * sigma / side
            if not 1 / SLOPE < slope < SLOPE:
                raise FitError(
                    f"the likelihood is far from Gaussian: at {side:+g}σ in α its slope is "
                    f"{slope:.2g} times a Gaussian's"
                )

    def _step(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The scoring step from ``values``, and the error that the short chains add to it."""
        marginal, at, changes = self._marginal, self._at, self._changes(values)
        error = chain_error(changes @ marginal.response(at, values), self._count // 4)
        return marginal.step(at, values, self._score + changes.mean(axis=0)), error

    def _changes(self, values: np.ndarray) -> np.ndarray:
        """Samples of the score at ``values``, less that at the measured point."""
        if np.allclose(values, self._at.values, rtol=1e-12, atol=0):
            return np.zeros_like(self._short_scores)
        return self._marginal.scores(self._at, values, self._count).scores - self._short_scores
