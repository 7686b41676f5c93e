"""The maximum and the mean of one family of posteriors: the true model's, or its expansion's."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fieldshift.dali.integrating.grid import integrate
from fieldshift.dali.integrating.nodes import Nodes
from fieldshift.dali.integrating.sampling import sample
from fieldshift.dali.maximizing.maxima import Branch, search
from fieldshift.dali.maximizing.newton import Maximum, polish
from fieldshift.dali.posterior import Budget, NoAnswer, Posterior

__all__ = ["Effort", "Solver", "Survey"]


@dataclass(frozen=True)
class Effort:
    calls: float
    """The budget of each refit with its search, and of each integral."""
    starts: int
    """The most that a search for other maxima uses."""
    grid_dimensions: int
    """Integrals in more dimensions than this are sampled."""
    tolerance: float
    """Of a sampled mean, in standard deviations."""
    chains: bool
    """Whether a Markov chain may take over from importance sampling."""
    seed: int


@dataclass(frozen=True)
class Survey:
    """What a search found."""

    main: Maximum
    others: tuple[Maximum, ...]
    starts: int


class Solver:
    """Solves for one systematic at any amplitude, and remembers the maxima."""

    def __init__(
        self,
        unbiased: Posterior,
        mismatch: Callable[[float], np.ndarray],
        first: np.ndarray,
        effort: Effort,
    ) -> None:
        self.unbiased, self.mismatch, self.effort = unbiased, mismatch, effort
        self._branch = Branch(mismatch, first)
        self._fisher = first @ first.T * np.outer(unbiased.sigma, unbiased.sigma)
        self._maxima: dict[float, Maximum | NoAnswer] = {}
        self._surveys: dict[float, Survey] = {}
        self._refit_calls: dict[float, int] = {}

    def posterior(self, amplitude: float, *, calls: float | None = None) -> Posterior:
        """With a budget of its own."""
        budget = Budget(self.effort.calls if calls is None else calls)
        return replace(self.unbiased, mismatch=self.mismatch(amplitude), budget=budget)

    def maximum(self, amplitude: float) -> Maximum:
        """The maximum that is continued from the fiducial point."""
        if amplitude not in self._maxima:
            posterior = self.posterior(amplitude)
            try:
                self._maxima[amplitude] = self._refit(posterior, amplitude)
            except NoAnswer as failure:
                self._maxima[amplitude] = failure
            self._refit_calls[amplitude] = posterior.budget.spent
        if isinstance(found := self._maxima[amplitude], NoAnswer):
            raise found
        return found

    def survey(self, amplitude: float) -> Survey:
        """That maximum and any others, from as many starts as the budget has room for."""
        if amplitude not in self._surveys:
            main = self.maximum(amplitude)
            left = self.effort.calls - self._refit_calls[amplitude]
            starts = int(min(self.effort.starts, left / (60 * (len(main.offset) + 1))))
            try:
                posterior, seed = self.posterior(amplitude, calls=left), self.effort.seed
                found = search(posterior, main, starts=starts, seed=seed) if starts > 3 else ([], 0)
            except NoAnswer:
                found = [], 0
            self._surveys[amplitude] = Survey(main, tuple(found[0]), found[1])
        return self._surveys[amplitude]

    def nodes(self, amplitude: float, **grid: float) -> Nodes:
        """Quadrature nodes where they converge, and samples elsewhere."""
        survey, posterior = self.survey(amplitude), self.posterior(amplitude)
        if posterior.space.size <= self.effort.grid_dimensions:
            nodes = integrate(posterior, [survey.main, *survey.others], **grid)
            if nodes is not None:
                return nodes
        tolerance = self.effort.tolerance
        return self._sample(amplitude, posterior, tolerance, 0.3 / tolerance**2)

    def samples(self, amplitude: float) -> Nodes:
        """Enough for smooth contours, which needs no precise mean."""
        return self._sample(amplitude, self.posterior(amplitude), 0.03, 4000)

    def _sample(
        self, amplitude: float, posterior: Posterior, tolerance: float, independent: float
    ) -> Nodes:
        survey = self.survey(amplitude)
        return sample(
            posterior,
            [survey.main, *survey.others],
            seed=self.effort.seed,
            tolerance=tolerance,
            independent=independent,
            fall_back=self.effort.chains,
        )

    def _refit(self, posterior: Posterior, amplitude: float) -> Maximum:
        if not posterior.mismatch.any():
            return Maximum(0 * posterior.sigma, 0, self._fisher, 0 * self._fisher)
        return polish(posterior, self._branch.follow(posterior, amplitude))
