"""Measures of how far apart two shifts, or two posteriors, are."""

import numpy as np

from fieldshift.dali.integrating.nodes import Nodes
from fieldshift.dali.posterior import ParameterPosterior

__all__ = ["fisher_distance", "fractional_error", "hellinger_squared", "joint_shift"]


def fisher_distance(difference: np.ndarray, fisher: np.ndarray) -> np.ndarray:
    """√(δᵀFδ) along the last axis, Eq. 30."""
    return np.sqrt(np.abs(np.einsum("...a,ab,...b->...", difference, fisher, difference)))


def fractional_error(predicted: np.ndarray, exact: np.ndarray) -> np.ndarray:
    """|predicted − exact| / |exact|, Eq. 31; NaN where the exact shift is zero."""
    return np.abs(predicted - exact) / np.where(exact == 0, np.nan, np.abs(exact))


def joint_shift(shift: np.ndarray, covariance: np.ndarray) -> float:
    """√(δᵀΣ⁻¹δ) for some parameters, with Σ their covariance marginalized over the others."""
    sigma = np.sqrt(np.diag(covariance))
    scaled = shift / sigma
    return float(np.sqrt(scaled @ np.linalg.solve(covariance / np.outer(sigma, sigma), scaled)))


def hellinger_squared(
    one: tuple[ParameterPosterior, Nodes], other: tuple[ParameterPosterior, Nodes]
) -> float:
    """H² = 1 − ∫√(pq), from (∫√(pq))² = ⟨√(q/p)⟩_p ⟨√(p/q)⟩_q, in which normalizations cancel."""
    log_overlap = 0.0
    for (own, nodes), (far, _) in ((one, other), (other, one)):
        used = nodes.weights[0] > 0
        offsets = nodes.offsets[used]
        ratios = (far.log_density(offsets) - own.log_density(offsets)) / 2
        terms = np.nan_to_num(ratios, nan=-np.inf) + np.log(nodes.weights[0, used])
        log_overlap += np.logaddexp.reduce(terms) / 2
    return max(0.0, float(-np.expm1(log_overlap)))
