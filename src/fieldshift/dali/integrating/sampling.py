"""Adaptive importance sampling of a posterior, in any number of dimensions.

The proposal is refitted to each round's weighted points. A tenth of it always stays on broad,
heavy-tailed components at every maximum, so that no round can lose one of them. Another
share stays along the valleys that lead away from them.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fieldshift.dali.integrating.chains import converged_chain
from fieldshift.dali.integrating.grid import local_covariance
from fieldshift.dali.integrating.mixture import Mixture, fit_mixture
from fieldshift.dali.integrating.nodes import Nodes, failure_note, normalized, sobol
from fieldshift.dali.integrating.valleys import trace_valleys
from fieldshift.dali.maximizing.refit import Maximum
from fieldshift.dali.posterior import NoAnswer, ParameterPosterior

__all__ = ["sample"]

GROUPS = 16
LARGEST_ROUND = 2**17
ACCEPTABLE = 0.03
"""The error, in standard deviations, that will do when the budget runs out."""


@np.errstate(all="ignore")
def sample(
    posterior: ParameterPosterior,
    maxima: Sequence[Maximum],
    seed: int,
    tolerance: float,
    independent: float,
    fall_back: bool,
) -> Nodes:
    """Weighted samples whose mean is good to ``tolerance`` posterior standard deviations.

    They are also worth at least ``independent`` independent ones, if the budget allows.
    Two successive rounds must agree, since a proposal that is still spreading looks converged in
    each round alone. Where the weights stay uneven, ``fall_back`` runs a Markov chain instead.
    """
    size, sigma = posterior.space.size, posterior.sigma
    generator, freedom = np.random.default_rng(seed), 6 + size
    peaks = np.array([maximum.offset for maximum in maxima]) / sigma
    shapes = np.array([local_covariance(posterior, each) for each in maxima])
    shapes /= np.outer(sigma, sigma)
    core, broad = Mixture.of(peaks, shapes, freedom), Mixture.of(peaks, 2 * shapes, 3)
    guard = broad
    count = 2 ** int(np.ceil(np.log2(max(512, 2 * size**2))))
    posterior.budget.spend(0 if 2 * count <= posterior.budget.left else 2 * count)
    previous, best, largest = None, None, 0
    history: list[tuple[np.ndarray, np.ndarray]] = []
    valleys = trace_valleys(posterior, maxima[0], core.joined(broad, 0.1), seed)
    for step in range(24):
        proposal = core.joined(guard, 0.1)
        if valleys is not None:
            proposal = proposal.joined(valleys, 0.5 if step < 2 else 0.2)
        uniform = [sobol(size + 2, count // GROUPS, generator) for _ in range(GROUPS)]
        points = proposal.draw(np.vstack(uniform))
        density = posterior.log_density(points * sigma)
        log_weights = density - proposal.log_density(points)
        weights = normalized(log_weights)
        effective, held = 1 / (weights @ weights), weights > 0
        groups = np.arange(count) * GROUPS // count
        nodes = Nodes.of_groups(points[held] * sigma, weights[held], groups[held], "sampling")
        steady = previous is not None and effective > 200 and _agree(nodes, previous)
        best = (nodes, points[np.isnan(density)] * sigma) if steady else None
        if steady and nodes.precision < tolerance and effective > independent:
            break
        previous = nodes if effective > 100 else None

        history = [*history[-1:], (points, log_weights)]
        pooled, shares = _pool(history, size)
        if effective < 0.5 * count:
            components = int(np.clip(1 / (shares @ shares) / (4 * size + size**2), 1, 24))
            core = fit_mixture(
                pooled, shares, components=components, freedom=freedom, generator=generator
            )
            overall = fit_mixture(pooled, shares, components=1, freedom=3, generator=generator)
            guard = broad.joined(replace(overall, roots=1.4 * overall.roots), 0.5)
        count = min(count * (4 if effective > 0.5 * count else 2), LARGEST_ROUND)
        while count > posterior.budget.left:
            count //= 2
        largest += len(points) == LARGEST_ROUND
        good_enough = largest and steady and nodes.precision < ACCEPTABLE
        hopeless = largest > 5 or (largest > 1 and effective < 2e-3 * len(points))
        if count < len(points) or good_enough or hopeless:
            break
    if best is not None and best[0].precision < ACCEPTABLE:
        return replace(best[0], note=failure_note(posterior, *best))
    if not fall_back or posterior.budget.left < 100 * len(points):
        raise NoAnswer(
            f"the samples had not converged after {posterior.budget.spent:,} calls, as when the "
            "posterior has no end; narrow it with bounds or priors, or raise check_calls"
        )
    pooled, shares = _pool([(points, log_weights)], size)
    starts = generator.choice(len(pooled), max(128, 4 * size), replace=False, p=shares)
    return converged_chain(posterior, pooled[starts] * sigma, seed=seed, tolerance=ACCEPTABLE)


def _agree(one: Nodes, other: Nodes) -> bool:
    (mean, error), (last, last_error) = one.average(one.offsets), other.average(other.offsets)
    width, last_width = (np.sqrt(np.diag(nodes.covariance)) for nodes in (one, other))
    close = np.abs(mean - last) < 4 * np.hypot(error, last_error)
    return bool((close & (np.abs(width / last_width - 1) < 0.2)).all())


def _pool(rounds: list[tuple[np.ndarray, np.ndarray]], size: int) -> tuple[np.ndarray, np.ndarray]:
    """Points to fit a proposal to, with weights tempered until enough of them count."""
    points, shares = [], []
    for drawn, log_weights in rounds:
        weights = normalized(log_weights)
        for power in 0.7 ** np.arange(1, 30):
            if 1 / (weights @ weights) > min(10 * size + size**2, 0.1 * len(drawn)):
                break
            weights = normalized(power * log_weights)
        points.append(drawn)
        shares.append(weights * len(drawn))
    cumulative = np.cumsum(np.concatenate(shares))
    taken = np.diff(np.floor(cumulative / cumulative[-1] * (4000 + 20 * size**2)), prepend=0)
    if np.count_nonzero(taken) < 2 * size + 2:
        raise NoAnswer("too few of the points that were tried are allowed; widen the bounds")
    return np.vstack(points)[taken > 0], taken[taken > 0] / taken.sum()
