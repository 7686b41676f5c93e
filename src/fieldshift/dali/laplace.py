"""The offset of a posterior's mean from its maximum, by Laplace's method."""

from typing import NamedTuple

import numpy as np

from fieldshift.dali.expansion import Expansion

__all__ = ["Laplace", "laplace"]


class Laplace(NamedTuple):
    """NaN where the point is no maximum."""

    offset: np.ndarray
    covariance: np.ndarray


def laplace(
    expansion: Expansion, mismatch: np.ndarray, peak: np.ndarray, *, fifth: bool = False
) -> Laplace:
    """−½ C³_ijk Gⁱᵃ Gʲᵏ with G = (C²)⁻¹, where Cⁿ are the derivatives of χ²/2 at ``peak``.

    ``fifth`` adds the C⁵ term, as Eq. 17 does. It is one of several terms of its order that nearly
    cancel, so on its own it makes the mean worse.
    """
    table, packed, size = expansion.table, expansion.packed, expansion.size
    pairs = table.index[2] - size
    residual = mismatch - expansion.predict(peak[None])[0]
    first, second = expansion.derivatives_at(peak)
    try:
        root = np.linalg.inv(np.linalg.cholesky(first @ first.T - (second @ residual)[pairs]))
    except np.linalg.LinAlgError:
        return Laplace(np.full(size, np.nan), np.full((size, size), np.nan))
    covariance = root.T @ root

    def crossed(vectors: np.ndarray) -> np.ndarray:
        """μ_ij · Gʲᵏ v_k."""
        return np.einsum("ijj->i", (second @ (covariance @ vectors).T)[pairs])

    trace = table.pack(covariance)[table.rows[2]] @ second
    third_trace = table.contraction(1, covariance) @ packed
    force = (2 * crossed(first) + first @ trace - third_trace @ residual) / 2
    if fifth:
        # The ten ways to split five indices between μ_ij and μ_klm fall into three kinds.
        raised = np.einsum("jk,jlr,lm->kmr", covariance, second[pairs], covariance, optimize=True)
        mixed = np.array([np.vdot(raised, packed[index]) for index in table.index[3]])
        force += (4 * crossed(third_trace) + 2 * third_trace @ trace + 4 * mixed) / 8
    return Laplace(-covariance @ force, covariance)
