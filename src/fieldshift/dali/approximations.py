"""Shifts from the derivatives alone, with no further model call."""

import numpy as np

from fieldshift.dali.analysis import Analysis
from fieldshift.dali.integrating.nodes import estimate
from fieldshift.dali.laplace import laplace
from fieldshift.dali.response import response_terms
from fieldshift.dali.series import fisher_shift, gaussian_shift, series_terms
from fieldshift.dali.shifts import Estimate

__all__ = ["METHODS", "closed_form", "response"]

METHODS = {
    "map": ("fisher", "gaussian", "series", "dali"),
    "mean": ("fisher", "laplace", "response", "dali"),
}
"""What is compared with each checked answer."""


def closed_form(analysis: Analysis, mismatch: np.ndarray, method: str, order: int) -> np.ndarray:
    """``fisher``, ``gaussian``, ``series``, or ``laplace`` and ``eq17`` about that series."""
    expansion, reported, size = analysis.expansion, analysis.reported, analysis.space.size
    if method == "fisher":
        return (
            fisher_shift(expansion, analysis.whiten.score(mismatch, mismatch)) @ analysis.gradients
        )
    if method == "gaussian":
        return reported(gaussian_shift(expansion, mismatch)[None])[0]
    peak = series_terms(expansion, mismatch, order=order).sum(axis=0)
    if method == "series":
        return reported(peak[None])[0]
    local = laplace(expansion, mismatch, peak, fifth=method == "eq17")
    mean = reported((peak + local.offset)[None])[0]
    if len(mean) > size and np.isfinite(local.offset).all():
        # A derived parameter's own curvature adds ½ tr(G ∇²f).
        axes = 0.01 * np.linalg.cholesky(local.covariance).T
        around = reported(np.vstack([peak + axes, peak - axes])) - reported(peak[None])
        mean[size:] += around.sum(axis=0)[size:] / (2 * 0.01**2)
    return mean


def response(analysis: Analysis, mismatch: np.ndarray, order: int) -> Estimate:
    """Eq. 19 to any order, on the one set of nodes of the unbiased DALI posterior."""
    nodes = analysis.solver(None, "triplet").nodes(0)
    values = analysis.reported(nodes.offsets)
    terms = response_terms(analysis.expansion, mismatch, nodes, values, order=order)
    return Estimate(*estimate(terms.sum(axis=1)), "response")
