"""Shifts from the derivatives alone, with no further model call."""

import numpy as np

from fieldshift.dali.analysis import Analysis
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


def closed_form(analysis: Analysis, mismatch: np.ndarray, method: str, order: int) -> Estimate:
    """``fisher``, ``gaussian``, ``series``, or ``laplace`` and ``eq17`` about that series."""
    expansion, reported = analysis.expansion, analysis.space.reported
    if method == "fisher":
        value = fisher_shift(expansion, mismatch) @ analysis.gradients
    elif method == "gaussian":
        value = reported(gaussian_shift(expansion, mismatch)[None])[0]
    elif method == "series":
        value = reported(series_terms(expansion, mismatch, order=order).sum(axis=0)[None])[0]
    else:
        biased, unbiased = (
            _laplace_mean(analysis, each, order, fifth=method == "eq17")
            for each in (mismatch, 0 * mismatch)
        )
        value = biased - unbiased
    return Estimate(value, np.full(len(value), np.nan), method)


def response(analysis: Analysis, mismatch: np.ndarray, order: int) -> Estimate:
    """Eq. 19 to any order, on the one set of nodes of the unbiased DALI posterior."""
    nodes = analysis.reference_nodes
    values = analysis.space.reported(nodes.offsets)
    terms = response_terms(analysis.expansion, mismatch, nodes, values, order=order)
    return Estimate(*nodes.estimate(terms.sum(axis=1)), "response")


def _laplace_mean(
    analysis: Analysis, mismatch: np.ndarray, order: int, *, fifth: bool
) -> np.ndarray:
    space = analysis.space
    peak = series_terms(analysis.expansion, mismatch, order=order).sum(axis=0)
    local = laplace(analysis.expansion, mismatch, peak, fifth=fifth)
    mean = space.reported((peak + local.offset)[None])[0]
    if len(mean) > space.size and np.isfinite(local.offset).all():
        # A derived parameter's own curvature adds ½ tr(G ∇²f).
        axes = 0.01 * np.linalg.cholesky(local.covariance).T
        around = space.reported(np.vstack([peak + axes, peak - axes])) - space.reported(peak[None])
        mean[space.size :] += around.sum(axis=0)[space.size :] / (2 * 0.01**2)
    return mean
