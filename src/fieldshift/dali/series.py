"""Closed forms for the shift of the maximum. Each takes a whitened mismatch Δ."""

import numpy as np

from fieldshift.dali.expansion import Expansion

__all__ = ["fisher_shift", "gaussian_shift", "series_terms"]


def fisher_shift(expansion: Expansion, mismatch: np.ndarray) -> np.ndarray:
    """F⁻¹b, Eq. 2."""
    return expansion.root @ expansion.first @ mismatch @ expansion.root


def gaussian_shift(expansion: Expansion, mismatch: np.ndarray) -> np.ndarray:
    """(F − b_ab)⁻¹b, Eq. 4."""
    slope, curvature, _ = expansion.bias_tensors(mismatch)
    sigma = expansion.sigma
    scaled = (expansion.fisher - curvature) * np.outer(sigma, sigma)
    try:
        return sigma * np.linalg.solve(scaled, sigma * slope)
    except np.linalg.LinAlgError:
        return np.full(expansion.size, np.nan)


def series_terms(expansion: Expansion, mismatch: np.ndarray, *, order: int = 5) -> np.ndarray:
    """The terms δ₁ … δₙ of the maximum in powers of the mismatch, (order, parameters).

    Their sum is Eq. 10. With δ(λ) = Σ λᵏδₖ and r(λ) = λΔ − μ(δ(λ)), the maximum solves
    r · ∂μ(δ(λ)) = 0. At order k, δₖ enters only as −Fδₖ, and the rest is known.
    """
    table, size = expansion.table, expansion.size
    # Coefficients of λᵏ: in δ, in δ⊗δ, and in the three tensors r·∂ⁿμ at the fiducial point.
    terms = np.zeros((order + 1, size))
    squares = np.zeros((order + 1, size, size))
    curvatures = np.zeros((order + 1, size, size))
    skews = np.zeros((order + 1, size, size * size))
    for k in range(1, order + 1):
        squares[k] = terms[1:k].T @ terms[k - 1 : 0 : -1]
        cube = np.tensordot(terms[1:k], squares[k - 1 : 0 : -1], axes=(0, 0))
        curved = (table.pack(squares[k]) / 2 + table.pack(cube) / 6) @ expansion.packed
        residual = mismatch if k == 1 else -curved
        gradient = expansion.first @ residual
        for j in range(1, k):
            gradient += curvatures[j] @ terms[k - j] + skews[j] @ squares[k - j].ravel() / 2
        terms[k] = expansion.covariance @ gradient
        _, curvatures[k], skew = expansion.bias_tensors(residual - terms[k] @ expansion.first)
        skews[k] = skew.reshape(size, -1)
    return terms[1:]
