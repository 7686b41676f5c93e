"""A posterior's maxima: the one that grows out of a known one, and any others."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from fieldshift.dali.expansion import Expansion
from fieldshift.dali.maximizing.ascent import climb, scattered_starts
from fieldshift.dali.maximizing.differences import LocalModel
from fieldshift.dali.maximizing.refit import Maximum, refit
from fieldshift.dali.maximizing.surrogate import Surrogate
from fieldshift.dali.posterior import NoAnswer, OverBudget, ParameterPosterior

__all__ = ["Branch", "refit_others", "search", "valley_starts"]

APART = 0.1
"""Maxima closer than this many σ in every parameter are one."""
DEPTH = 25
"""The Δχ² within which other maxima count."""


class Branch:
    """The maximum, as a systematic's amplitude grows from zero."""

    def __init__(self, mismatch: Callable[[float], np.ndarray], expansion: Expansion) -> None:
        self.mismatch, self.expansion = mismatch, expansion
        self._reached: dict[float, tuple[np.ndarray, Surrogate]] = {}

    def follow(self, posterior: ParameterPosterior, amplitude: float, start: np.ndarray) -> Maximum:
        """Follow it from ``start`` on the surrogate, as far as that holds, then measure again."""
        if not self._reached:
            self._reached[0] = start, Surrogate.of(self.expansion)
            if start.any():
                self._reached[0] = start, _anchored(posterior, self.expansion, start).surrogate
        now = max((a for a in self._reached if 0 <= a * amplitude <= amplitude**2), key=abs)
        offset, surrogate = self._reached[now]
        local, shortest = LocalModel(posterior, surrogate), abs(amplitude) / 20
        while True:
            path = self._path(local, offset, now, amplitude)
            before = local.surrogate.predict(offset[None])[0]
            while len(path):
                goal, end = path[-1]
                miss = local.miss(end[None])[0]
                change = local.surrogate.predict(end[None])[0] - before
                if np.linalg.norm(miss) < 1 + 0.2 * np.linalg.norm(change):
                    break
                path = path[: len(path) // 2]
            else:
                # The maximum has ceased to exist, so the fit falls into the next one.
                goal, end, miss = amplitude, offset, local.miss(offset[None])[0]
            local.move(end, miss)
            if goal == amplitude or abs(goal - now) < shortest:
                break
            now, offset = goal, end
        found = refit(local)
        assert found
        # The curvature is large, so only a few are kept.
        self._reached = dict([*self._reached.items()][:1] + [*self._reached.items()][1:][-7:])
        self._reached[amplitude] = found.offset, local.surrogate
        return found

    def _path(
        self, local: LocalModel, offset: np.ndarray, now: float, amplitude: float
    ) -> list[tuple[float, np.ndarray]]:
        """The surrogate's maximum at amplitudes so close that it moves little between them."""
        push = self.mismatch(amplitude) - self.mismatch(now)
        distance = np.linalg.norm(self.expansion.root @ (self.expansion.first @ push))
        count, path = int(np.clip(np.ceil(distance / 0.3), 1, 16)), []
        for goal in np.linspace(now, amplitude, count + 1)[1:].tolist():
            posterior = local.posterior.given(self.mismatch(goal))
            offset = local.surrogate.maximum(posterior, offset, 0.5 + 2 * distance / count)
            path.append((goal, offset))
        return path


def search(
    posterior: ParameterPosterior, expansion: Expansion, known: Maximum, *, starts: int, seed: int
) -> list[Maximum]:
    """Other maxima, highest first, by climbing from ``starts`` points all over the posterior."""
    ends, chi2 = climb(posterior, scattered_starts(posterior, known.offset, starts, seed))
    distinct = [known.offset]
    for end in ends[np.argsort(chi2)][: np.count_nonzero(chi2 < known.chi2 + DEPTH)]:
        if np.abs((end - distinct) / posterior.sigma).max(axis=1).min() > APART:
            distinct.append(end)
    return refit_others(posterior, expansion, known, distinct[1:13])


def valley_starts(
    posterior: ParameterPosterior, expansion: Expansion, known: Maximum
) -> np.ndarray:
    """Points 2σ either way along the weakest direction, if the model bends there."""
    weakest = np.linalg.eigh(known.fisher)[1][:, 0]
    rays = np.outer([2, -2], weakest * posterior.sigma / np.abs(weakest).max())
    starts = np.clip(known.offset + rays, posterior.space.lower, posterior.space.upper)
    bend = expansion.predict(rays) - rays @ expansion.first
    return starts[posterior.space.allows(starts) & (np.linalg.norm(bend, axis=1) > 1)]


def refit_others(
    posterior: ParameterPosterior,
    expansion: Expansion,
    known: Maximum,
    starts: Iterable[np.ndarray],
) -> list[Maximum]:
    """The maxima other than ``known`` that refits reach within the budget, highest first."""
    found = [known]
    for start in starts:
        local = None
        try:
            local = _anchored(posterior, expansion, start)
            other = refit(local, rival=known.offset)
        except (NoAnswer, np.linalg.LinAlgError) as failure:
            other = _higher_point(local, known) if local else None
            if isinstance(failure, OverBudget) and not other:
                break
        if other and other.chi2 < known.chi2 + DEPTH:
            found += [] if any(_same(other, each, posterior.sigma) for each in found) else [other]
    return sorted(found[1:], key=lambda each: each.chi2)


def _anchored(posterior: ParameterPosterior, expansion: Expansion, start: np.ndarray) -> LocalModel:
    """Far out the expansion is worse than none, and then only its slopes are used."""
    value = posterior.mismatch - posterior.residuals(start[None])[0]
    if not np.abs(value).max() < 1e50:
        raise NoAnswer(posterior.failure())
    guides = expansion, expansion.truncated(1)
    misses = [value - each.predict(start[None])[0] for each in guides]
    far = int(np.linalg.norm(misses[0]) > 0.5 * np.linalg.norm(misses[1]))
    local = LocalModel(posterior, replace(Surrogate.of(guides[far]), anchor=start))
    local.move(start, misses[far])
    return local


def _higher_point(local: LocalModel, known: Maximum) -> Maximum | None:
    """A point above the known maximum must be told, even if it can't be made precise."""
    anchor = local.surrogate.anchor
    chi2 = local.chi2(anchor)
    higher = local.surrogate.value.any() and chi2 < known.chi2 - 1e-2
    return replace(known, offset=anchor, chi2=chi2, boundaries=()) if higher else None


def _same(one: Maximum, other: Maximum, sigma: np.ndarray) -> bool:
    doubt = 3 * np.linalg.norm(np.vstack([one.errors, other.errors]), axis=0)
    return bool((np.abs(one.offset - other.offset) < APART * sigma + doubt).all())
