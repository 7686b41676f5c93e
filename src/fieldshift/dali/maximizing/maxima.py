"""A posterior's maxima: the one that grows out of the fiducial point, and any others."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from fieldshift.dali.integrating.nodes import sobol
from fieldshift.dali.maximizing.ascent import climb
from fieldshift.dali.maximizing.newton import Maximum, polish
from fieldshift.dali.posterior import NoAnswer, Posterior

__all__ = ["Branch", "scattered_starts", "search"]

APART = 0.1
"""Maxima closer than this many σ in every parameter are one."""


class Branch:
    """The maximum that leaves the fiducial point as a systematic's amplitude grows from zero."""

    def __init__(self, mismatch: Callable[[float], np.ndarray], first: np.ndarray) -> None:
        self.mismatch = mismatch
        self._estimator = np.linalg.pinv(first / np.linalg.norm(first, axis=1)[:, None]).T
        self._estimator /= np.linalg.norm(first, axis=1)[:, None]
        self._reached = {0.0: np.zeros(len(first))}

    def follow(self, posterior: Posterior, amplitude: float) -> np.ndarray:
        """A point near the maximum, reached in strides over which it moves predictably."""
        now = max((a for a in self._reached if 0 <= a * amplitude <= amplitude**2), key=abs)
        offset, sigma = self._reached[now], posterior.sigma
        stride, velocity = amplitude - now, None
        while now != amplitude:
            goal = amplitude if abs(stride) >= 0.99 * abs(amplitude - now) else now + stride
            stride = goal - now
            push = self.mismatch(goal) - self.mismatch(now)
            linear = self._estimator @ push / sigma
            expected = linear if velocity is None else velocity * stride
            small = np.abs(linear).max() < 0.05 or abs(stride) < 1e-4 * abs(amplitude)
            if velocity is None and np.abs(linear).max() > 1 and not small:
                stride /= 2
                continue
            ends, chi2 = climb(posterior.given(self.mismatch(goal)), offset[None], tolerance=3e-3)
            if not np.isfinite(chi2[0]):
                raise NoAnswer(f"{posterior.failure()}; set bounds that exclude that point")
            moved = (ends[0] - offset) / sigma
            surprise = np.abs(moved - expected).max() / (0.3 + 0.1 * np.abs(expected).max())
            # A surprise that no shorter stride removes is a jump: the maximum has ceased to exist.
            if surprise > 1 and not small:
                stride /= 2
                continue
            now, offset, velocity = goal, ends[0], moved / stride if surprise < 1 else 0 * moved
            self._reached[now] = offset
            stride *= 3 if surprise < 0.1 else 1.5
        return offset


def search(
    posterior: Posterior, known: Maximum, *, starts: int, seed: int, within: float = 25
) -> tuple[list[Maximum], int]:
    """Other maxima with χ² under the known one's plus ``within``, highest first.

    Also returns the number of starts at which the model gave a prediction.
    """
    sigma = posterior.sigma
    ends, chi2 = climb(posterior, scattered_starts(posterior, known, starts, seed), iterations=60)
    seen, found = [known.offset], [known]
    for row in np.argsort(chi2):
        if not chi2[row] < known.chi2 + within or len(seen) > 12:
            break
        if np.abs((ends[row] - seen) / sigma).max(axis=1).min() < APART:
            continue
        seen.append(ends[row])
        try:
            other = polish(posterior, ends[row])
        except NoAnswer:
            if chi2[row] > known.chi2 - 1e-2:
                continue
            # A higher point must be told, even if it can't be made precise.
            other = replace(known, offset=ends[row], chi2=chi2[row], walls=())
        if not any(_same(other, each, sigma) for each in found):
            found.append(other)
            seen.append(other.offset)
    return sorted(found[1:], key=lambda each: each.chi2), int(np.isfinite(chi2).sum())


def _same(one: Maximum, other: Maximum, sigma: np.ndarray) -> bool:
    doubt = 3 * np.sqrt(np.diag(one.scatter + other.scatter))
    return bool((np.abs(one.offset - other.offset) < APART * sigma + doubt).all())


def scattered_starts(posterior: Posterior, known: Maximum, count: int, seed: int) -> np.ndarray:
    """Half along the Fisher ellipsoid, out to several σ, and half all over the bounds."""
    space, sigma = posterior.space, posterior.sigma
    uniform = sobol(space.size, 4 * count, seed)[: 4 * count]
    along = known.offset + 3 * ndtri(uniform) @ np.linalg.cholesky(posterior.covariance).T
    reach = np.maximum(5 * sigma, np.abs(space.fiducial))
    bounded = np.isfinite(space.upper - space.lower)
    lower = np.where(bounded, space.lower, np.maximum(space.lower, known.offset - reach))
    upper = np.where(bounded, space.upper, np.minimum(space.upper, known.offset + reach))
    half = np.arange(len(uniform))[:, None] // 2 % 2 == 0
    points = np.where(half, along, lower + uniform * (upper - lower))
    for _ in range(30):
        outside = ~space.allows(points)
        points[outside] *= 0.8
    return points[space.allows(points)][:count]
