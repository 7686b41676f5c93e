"""What the solvers know of the data: χ² = −2 ln L and its slope, for a whitened prediction μ.

Whitening makes the Fisher metric 1 at the fiducial point, where μ = 0. The truth is a point Δ in
the same coordinates. For Gaussian data of fixed covariance, χ² is then |r|² with r = Δ − μ.
"""

from collections.abc import Sequence

import numpy as np

from fieldshift.dali.covariance import Whitening, checked_covariance

__all__ = ["Counts", "Likelihood", "MovingGaussian"]


class Counts(Whitening):
    """Poisson counts. A mean count m is held as x = 2√m, whose Fisher metric is 1 everywhere."""

    def __init__(self, fiducial: np.ndarray, keep: np.ndarray) -> None:
        super().__init__(np.ones(len(fiducial)), keep=keep)
        self._fiducial = self(fiducial)

    def chi2(self, mismatch: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        """2 Σ (m − n + n ln n/m) for n counts, written so that large counts lose no digits."""
        truth = self._fiducial + mismatch
        excess = -residuals / np.where(truth > 0, truth, np.inf)
        logarithm = np.log1p(np.maximum(excess, -2 - excess))
        return (residuals**2 / 2 + truth**2 * (excess - logarithm)).sum(axis=-1)

    def score(self, mismatch: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        truth = self._fiducial + mismatch
        return residuals * (1 + truth / np.where(truth > 0, truth - residuals, 1)) / 2


class MovingGaussian:
    """A mean of ``size`` points, then the variances or the lower triangle of its covariance C."""

    def __init__(self, fiducial: np.ndarray, keep: np.ndarray) -> None:
        size = len(keep)
        self._kept = int(keep.sum())
        if dense := len(fiducial) > 2 * size:
            self._places = size + _unpacking(size)
            self._mean = Whitening(checked_covariance(fiducial[self._places]), keep=keep)
        else:
            self._places = size + np.flatnonzero(keep)
            self._mean = Whitening(fiducial[size:], keep=keep)
            self._variances = fiducial[self._places]
        # Variances are a stack of 1 × 1 matrices.
        self._shape = (1, self._kept) if dense else (self._kept, 1)
        self._lower = np.tril_indices(self._shape[1])
        self._full = _unpacking(self._shape[1])
        self._scale = np.where(np.equal(*self._lower), np.sqrt(0.5), 1)
        self.rows = self._kept + self._shape[0] * len(self._scale)
        self.flops = 5 * self._kept * self._shape[1] ** 2

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        mean = self._mean(vectors[..., : self._mean.size])
        entries = vectors[..., self._places]
        if self._places.ndim == 1:
            return self._packed(mean, (entries / self._variances)[..., None, None])
        return self._packed(mean, self._mean(self._mean(entries).mT)[..., None, :, :])

    def chi2(self, mismatch: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        """tr C⁻¹(T + rrᵀ) + ln det C − tr T, the mean over data of covariance T.

        Observed data have T = 0.
        """
        model, inverse, truth, miss = self._matrices(mismatch, residuals)
        sign, volume = np.linalg.slogdet(model)
        spread = (inverse * (truth + miss * miss.mT)).sum(axis=(-1, -2))
        total = spread + volume - np.einsum("...ii", truth)
        return np.where((sign > 0) & (spread >= 0), total, np.inf).sum(axis=-1)

    def score(self, mismatch: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        _, inverse, truth, miss = self._matrices(mismatch, residuals)
        pull = inverse @ miss
        mean = pull.reshape(*residuals.shape[:-1], -1)
        return self._packed(mean, inverse @ truth @ inverse + pull * pull.mT - inverse)

    def _packed(self, mean: np.ndarray, matrices: np.ndarray) -> np.ndarray:
        entries = matrices[..., *self._lower] * self._scale
        return np.concatenate([mean, entries.reshape(*mean.shape[:-1], -1)], axis=-1)

    def _matrices(self, mismatch: np.ndarray, residuals: np.ndarray) -> tuple[np.ndarray, ...]:
        """C, C⁻¹, T and r."""
        (count, side), kept = self._shape, self._kept
        model, truth = (
            np.eye(side)
            + (x[..., kept:].reshape(*x.shape[:-1], count, -1) / self._scale)[..., self._full]
            for x in (mismatch - residuals, mismatch)
        )
        miss = residuals[..., :kept].reshape(*model.shape[:-1], 1)
        return model, 1 / model if side == 1 else np.linalg.inv(model), truth, miss


class Likelihood:
    """The product of independent probes. Rows after theirs are squares, for the Gaussian priors.

    Args:
        parts: The columns of the models' output that each probe has, and its likelihood.
    """

    def __init__(self, parts: Sequence[tuple[slice, Whitening | MovingGaussian]]) -> None:
        self._parts = parts
        self.rows = 0
        self.flops = sum(part.flops for _, part in parts)
        self.others: list[tuple[slice, Counts | MovingGaussian]] = []
        """The rows that are no sum of squares, and what they are."""
        for _, part in parts:
            if isinstance(part, Counts | MovingGaussian):
                self.others.append((slice(self.rows, self.rows + part.rows), part))
            self.rows += part.rows

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        """Whiten changes of the models' output, along the last axis."""
        pieces = [part(vectors[..., columns]) for columns, part in self._parts]
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces, axis=-1)

    @np.errstate(all="ignore")
    def chi2(self, mismatch: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        """For ``residuals`` Δ − μ along the last axis."""
        total = np.zeros(residuals.shape[:-1])
        squared = residuals.copy() if self.others else residuals
        for rows, part in self.others:
            total += part.chi2(mismatch[rows], residuals[..., rows])
            squared[..., rows] = 0
        return total + np.einsum("...r,...r->...", squared, squared)

    @np.errstate(all="ignore")
    def score(self, mismatch: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        """∂ ln L/∂μ, which for a sum of squares is the residuals themselves."""
        scores = residuals.copy()
        for rows, part in self.others:
            scores[..., rows] = part.score(mismatch[rows], residuals[..., rows])
        return scores

    def curvature(
        self, mismatch: np.ndarray, residual: np.ndarray, slopes: np.ndarray
    ) -> np.ndarray:
        """The Hessian of χ²/2 in the directions ``slopes``. With no residual it is Fisher's."""
        if not self.others:
            return slopes @ slopes.T
        steps = 1e-5 / (np.linalg.norm(slopes, axis=1, keepdims=True) + 1e-100)
        ahead, behind = (self.score(mismatch, residual + k * steps * slopes) for k in (1, -1))
        return (ahead - behind) / (2 * steps) @ slopes.T


def _unpacking(size: int) -> np.ndarray:
    """The place of each entry of a symmetric matrix in its lower triangle, row by row."""
    low, high = np.sort(np.indices((size, size)), axis=0)
    return high * (high + 1) // 2 + low
