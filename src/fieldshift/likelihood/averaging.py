"""The mean score at one point near the maximum: its errors, and the samples that it still needs."""

import numpy as np

from fieldshift.likelihood.marginal import Checkpoint, MarginalLikelihood
from fieldshift.statistics import chain_error

__all__ = ["correction", "lengths", "variances"]

# The chains' bias goes as the square of their step, so it is this many times what halving removes.
EXTRAPOLATION = 4 / 3
# The share of the half steps' own bias that is counted as an error.
LEFT = 0.25
# The fewest samples whose scatter is trusted, in burn-ins.
FEWEST = 3


def correction(at: Checkpoint) -> np.ndarray:
    """What takes the mean score to that of chains with a step of 0."""
    return EXTRAPOLATION * at.halvings.sum(axis=0) / max(len(at.halvings), 1)


def variances(marginal: MarginalLikelihood, at: Checkpoint, values: np.ndarray) -> np.ndarray:
    """Those of a maximum at ``values``: from the scores, the halvings and the extrapolation."""
    response, memory = marginal.response(at, values), at.burn_in // 2
    errors = [
        chain_error(at.scores @ response, memory),
        chain_error(EXTRAPOLATION * at.halvings @ response, memory),
        LEFT * (correction(at) - at.halvings.mean(axis=0)) @ response,
    ]
    return np.array(errors) ** 2


def lengths(at: Checkpoint, shares: np.ndarray, *, most: int) -> tuple[int, int]:
    """The steps that the next run should score, and how many of them with half steps too.

    Args:
        at: The samples so far.
        shares: Their ``variances``, over the sum that is allowed.
        most: A limit on both numbers.
    """
    have, first = np.array([len(at.scores), len(at.halvings)]), FEWEST * at.burn_in
    if not have.all():
        return first, 0 if have[1] else first // 2
    # The cheapest numbers that bring every parameter under its limit. A halving costs two scores.
    scatter, costs = np.sqrt(have[:, None] * shares[:2]), np.sqrt([[1], [2]])
    needed = (scatter / costs * (scatter * costs).sum(axis=0) / (0.95 - shares[2])).max(axis=1)
    steps, halved = np.ceil(np.minimum(needed - have, most)).astype(int).tolist()
    return max(steps, halved, 2 * at.burn_in), halved if halved > at.burn_in / 2 else 0
