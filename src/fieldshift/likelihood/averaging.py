"""Near the maximum of the marginal likelihood, samples of the score are averaged."""

from dataclasses import replace

import numpy as np

from fieldshift.likelihood.marginal import Checkpoint, MarginalLikelihood
from fieldshift.statistics import chain_error

__all__ = ["correction", "lengths", "maximum", "variances", "with_scores"]

# The chains' bias goes as the square of their step, so it is this many times what halving removes.
EXTRAPOLATION = 4 / 3
# The share of each extrapolation that is counted as an error: to a step of 0, and to the maximum.
LEFT = 0.25
# The fewest samples whose scatter is trusted, in burn-ins.
FEWEST = 3


def with_scores(marginal: MarginalLikelihood, at: Checkpoint, scores: np.ndarray) -> Checkpoint:
    """With new samples from its values. Old ones from over 1σ away in α no longer count."""
    close = (at.places[:, 0] - at.values[0]) ** 2 <= marginal.covariance(at, at.values)[0, 0]
    places = np.vstack([at.places[close], [marginal.space.scaled(at.values)] * len(scores)])
    return replace(at, scores=np.vstack([at.scores[close], scores]), places=places)


def correction(at: Checkpoint) -> np.ndarray:
    """What takes the mean score to that of chains with a step of 0."""
    return EXTRAPOLATION * at.halvings.sum(axis=0) / max(len(at.halvings), 1)


def maximum(marginal: MarginalLikelihood, at: Checkpoint) -> Checkpoint:
    """With the values at which the samples put it."""
    for _ in range(3):  # the priors are not quadratic in the scaled parameters
        score = _scores_here(marginal, at).mean(axis=0) + correction(at)
        step = marginal.step(at, at.values, score)
        at = replace(at, values=marginal.space.moved(at.values, step))
    return at


def variances(marginal: MarginalLikelihood, at: Checkpoint) -> np.ndarray:
    """Those of the values, from the scores, the halvings, and each of the two extrapolations."""
    response, memory = marginal.response(at, at.values), at.burn_in // 2
    scores = _scores_here(marginal, at)
    errors = [
        chain_error(scores @ response, memory),
        chain_error(EXTRAPOLATION * at.halvings @ response, memory),
        LEFT * (correction(at) - at.halvings.mean(axis=0)) @ response,
        LEFT * (scores - at.scores).mean(axis=0) @ response,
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
    needed = (scatter / costs * (scatter * costs).sum(axis=0) / (0.9 - shares[2])).max(axis=1)
    steps, halved = np.ceil(np.minimum(needed - have, most)).astype(int).tolist()
    return max(steps, halved, 2 * at.burn_in), halved if halved > at.burn_in / 2 else 0


def _scores_here(marginal: MarginalLikelihood, at: Checkpoint) -> np.ndarray:
    """Each sample, moved to the checkpoint's values along the slope that R gives."""
    return at.scores + (at.places - marginal.space.scaled(at.values)) @ at.fisher
