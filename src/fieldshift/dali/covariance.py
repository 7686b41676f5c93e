"""Covariance matrices: their checks, and the whitening that turns χ² into a sum of squares."""

from collections.abc import Callable

import numpy as np
import scipy  # loads scipy.linalg when it is first used, which variances alone never do
from numpy.typing import ArrayLike

from fieldshift.errors import InputError

__all__ = [
    "NewCorrelations",
    "Whitening",
    "checked_covariance",
    "covariance_entries",
    "hartlap_factor",
    "inverted",
    "kept_points",
]

ASYMMETRY = 1e-5
"""In the correlation matrix: more than single precision or six printed digits can explain."""


class NewCorrelations(InputError):
    """Unlike a covariance's other faults, this is no reason to exclude the point."""


def checked_covariance(values: ArrayLike, *, factorize: bool = True) -> np.ndarray:
    """A vector of positive variances or a symmetric positive definite matrix, or an error.

    Without ``factorize``, definiteness is left to ``Whitening``, which needs the factor anyway.
    """
    covariance = np.atleast_1d(np.asarray(values, dtype=float))
    if covariance.ndim > 2 or len(set(covariance.shape)) > 1 or not covariance.size:
        raise InputError(f"the covariance has the shape {covariance.shape}, which is not square")
    if not np.isfinite(covariance).all():
        raise InputError("the covariance holds a NaN or an infinity")
    variances = covariance if covariance.ndim == 1 else np.diag(covariance)
    if variances.min() <= 0:
        row = variances.argmin()
        raise InputError(
            f"the covariance is not positive definite: variance {row + 1} is {variances[row]:g}"
        )
    if covariance.ndim == 1 or np.count_nonzero(covariance) == len(covariance):
        return variances.copy()
    scale = np.sqrt(variances)
    if not (symmetric := scipy.linalg.issymmetric(covariance)):
        _refuse_asymmetry(covariance, scale)
    if factorize:
        _correlation_factor(covariance, scale)
    if not symmetric:
        covariance = covariance + covariance.T
        covariance /= 2
    return covariance


def inverted(values: ArrayLike, *, may_be_singular: bool = False) -> np.ndarray:
    """The covariance whose inverse is ``values``: a matrix, or a vector of inverse variances.

    A Fisher matrix ``may_be_singular``. A direction that it leaves free gets a σ that is 10⁵ times
    that of the parameters in it with all others fixed.
    """
    inverse = checked_covariance(values, factorize=False)
    if inverse.ndim == 1:
        return 1 / inverse
    scale = np.sqrt(np.diag(inverse))
    if not may_be_singular:
        root = scipy.linalg.lapack.dtrtri(_correlation_factor(inverse, scale), lower=1)[0] / scale
        return root.T @ root
    weights, directions = np.linalg.eigh(inverse / np.outer(scale, scale))
    if weights[0] < -ASYMMETRY * len(weights):
        raise InputError("the Fisher matrix has a negative eigenvalue; save it with more digits")
    root = directions.T / np.sqrt(np.maximum(weights, 1e-10))[:, None] / scale
    return root.T @ root


def hartlap_factor(simulations: int, covariance: np.ndarray) -> float:
    """(N − n − 2)/(N − 1), which unbiases the inverse of an n × n covariance from N simulations.

    Variances alone are inverted one by one, so for a vector of them n is 1.
    """
    size = 1 if covariance.ndim == 1 else len(covariance)
    if simulations <= size + 2:
        raise InputError(
            f"this covariance needs more than {size + 2} simulations, not {simulations}"
        )
    return (simulations - size - 2) / (simulations - 1)


def kept_points(keep: ArrayLike | None, size: int) -> np.ndarray:
    """The mask of a scale cut that is given as one, or as indices."""
    kept = np.zeros(size, dtype=bool)
    try:
        kept[slice(None) if keep is None else np.asarray(keep)] = True
    except IndexError as error:
        raise InputError(f"keep needs indices of data points, or a mask: {error}") from None
    if not kept.any():
        raise InputError("keep leaves no data point")
    return kept


def covariance_entries(function: Callable, size: int, dense: bool, theta: np.ndarray) -> np.ndarray:
    """The lower triangle if ``dense``, or the variances, of the covariance ``function(theta)``."""
    matrix = np.array(function(theta), dtype=float, ndmin=1)
    if matrix.shape not in ((size,), (size, size)):
        raise InputError(f"it has the shape {matrix.shape}, for {size} data points")
    if not dense and matrix.ndim == 1 and matrix.min() > 0:
        return matrix
    matrix = checked_covariance(matrix)
    if not dense and matrix.ndim == 2:
        raise NewCorrelations(
            "has correlations, but none next to the fiducial point, so it was taken to be "
            "diagonal; give it one of 1e-12 everywhere"
        )
    full = np.diag(matrix) if dense and matrix.ndim == 1 else matrix
    return full[np.tril_indices(size)] if dense else matrix


class Whitening:
    """The linear map W with WᵀW = C⁻¹, on the data points that a scale cut keeps."""

    def __init__(
        self,
        covariance: np.ndarray,
        *,
        keep: ArrayLike | None = None,
        simulations: int | None = None,
    ) -> None:
        self.size, kept = len(covariance), kept_points(keep, len(covariance))
        self._kept = slice(None) if kept.all() else kept
        covariance = covariance if kept.all() else covariance[np.ix_(*[kept] * covariance.ndim)]
        self.rows = len(covariance)
        factor = 1 if simulations is None else hartlap_factor(simulations, covariance)
        scale = np.sqrt(covariance if covariance.ndim == 1 else np.diag(covariance))
        self._weights = np.sqrt(factor) / scale
        self._mixing = None
        if covariance.ndim == 2:
            self._mixing = scipy.linalg.lapack.dtrtri(
                _correlation_factor(covariance, scale), lower=1
            )[0]
        self.flops = self.rows**covariance.ndim
        """The cost of whitening one vector."""

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        """Whiten along the last axis."""
        scaled = vectors[..., self._kept] * self._weights
        if self._mixing is None or not scaled.size:
            return scaled
        columns = scaled.reshape(-1, self.rows).T
        mixed = scipy.linalg.blas.dtrmm(1, self._mixing, columns, lower=1, overwrite_b=1)
        return mixed.T.reshape(scaled.shape)


def _refuse_asymmetry(covariance: np.ndarray, scale: np.ndarray) -> None:
    """Mirrored entries may differ by one in their last printed digit, if that is little."""
    far = [
        row - covariance[:, i] > ASYMMETRY * scale[i] * scale for i, row in enumerate(covariance)
    ]
    rows, columns = np.nonzero(far)
    pairs = np.array([covariance[rows, columns], covariance[columns, rows]])
    digit = 10 ** np.round(np.log10(pairs[0] - pairs[1]))
    counts = pairs / digit
    printed = (np.abs(counts - np.round(counts[1]) - [[1], [0]]) < 1e-6).all(axis=0)
    wrong = np.flatnonzero(~printed | (digit > 2e-3 * scale[rows] * scale[columns]))
    if len(wrong):
        i, j = rows[wrong[0]], columns[wrong[0]]
        raise InputError(
            f"the covariance is not symmetric: row {i + 1}, column {j + 1} is "
            f"{covariance[i, j]:g}, but row {j + 1}, column {i + 1} is {covariance[j, i]:g}"
        )


def _correlation_factor(covariance: np.ndarray, scale: np.ndarray) -> np.ndarray:
    correlation = covariance / scale
    correlation /= scale[:, None]
    # Products of tiny correlations underflow, which makes the arithmetic many times slower.
    for row in correlation:
        row[np.abs(row) < 1e-30] = 0
    factor, failed_row = scipy.linalg.lapack.dpotrf(correlation.T, lower=1, clean=1, overwrite_a=1)
    # A singular matrix can pass by rounding alone.
    if not failed_row and np.diag(factor).min() < 3e-7:
        failed_row = np.diag(factor).argmin() + 1
    if failed_row:
        raise InputError(
            f"the covariance is not positive definite: given the rows before it, row {failed_row} "
            "has no variance left"
        )
    return factor
