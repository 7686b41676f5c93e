"""The response of the posterior mean to a mismatch, as a series about the unbiased posterior."""

import numpy as np

from fieldshift.dali.expansion import Expansion
from fieldshift.dali.integrating.nodes import Nodes

__all__ = ["response_terms"]


def response_terms(
    expansion: Expansion, mismatch: np.ndarray, nodes: Nodes, values: np.ndarray, *, order: int = 6
) -> np.ndarray:
    """Terms 1 to ``order`` of the shift in the mean of ``values`` (nodes, columns).

    A mismatch multiplies the unbiased posterior by exp B, so the mean of x becomes
    ⟨x e^{λB}⟩/⟨e^{λB}⟩. Dividing these two power series gives the joint cumulants of x and B, of
    which Eq. 19 writes out three. The shape is (variants of the nodes, order, columns).
    """
    tilt = expansion.projected(mismatch).predict(nodes.offsets)[:, 0]
    tilt -= nodes.weights[0] @ tilt
    columns = np.column_stack([np.ones(len(tilt)), values - nodes.weights[0] @ values])
    weights = nodes.weights.copy()
    moments = np.empty((order + 1, len(weights), columns.shape[1]))
    for k in range(order + 1):
        moments[k] = weights @ columns
        weights *= tilt / (k + 1)
    terms = moments[:, :, 1:].copy()
    for k in range(1, order + 1):
        terms[k] -= (moments[k:0:-1, :, :1] * terms[:k]).sum(axis=0)
    return terms[1:].transpose(1, 0, 2)
