"""The maximum and the mean of one family of posteriors: the true model's, or its expansion's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fieldshift.dali.expansion import Expansion
from fieldshift.dali.integrating.grid import integrate
from fieldshift.dali.integrating.nodes import Nodes
from fieldshift.dali.integrating.sampling import sample
from fieldshift.dali.maximizing.maxima import Branch, refit_others, search, valley_starts
from fieldshift.dali.maximizing.refit import Maximum
from fieldshift.dali.posterior import Budget, NoAnswer, OverBudget, ParameterPosterior

__all__ = ["Effort", "Solver"]

GLANCE = 30
"""The calls, for each parameter, of a brief look for other maxima."""


@dataclass(frozen=True)
class Effort:
    calls: float
    """The budget of each refit, search and integral."""
    starts: int
    """The most that a search for other maxima uses."""
    grid_dimensions: int
    """Integrals in more dimensions than this are sampled."""
    grid_tolerance: float
    """Of a mean from a grid, in standard deviations."""
    tolerance: float
    """Of a sampled mean, in standard deviations."""
    chains: bool
    """Whether a Markov chain may take over from importance sampling, for a mean."""
    seed: int


class Solver:
    """Solves for one systematic at any amplitude, and remembers the maxima.

    ``expansion`` guides the refits. The closer it is to the model, the fewer calls they take.
    """

    def __init__(
        self,
        unbiased: ParameterPosterior,
        mismatch: Callable[[float], np.ndarray],
        expansion: Expansion,
        effort: Effort,
    ) -> None:
        self.unbiased, self.mismatch = unbiased, mismatch
        self.expansion, self.effort = expansion, effort
        self._branch = Branch(mismatch, expansion)
        self._maxima: dict[float, Maximum | NoAnswer] = {}
        self._others: dict[float, list[Maximum] | None] = {}
        self._sampled: dict[float, Nodes] = {}

    def posterior(self, amplitude: float, *, calls: float | None = None) -> ParameterPosterior:
        """With a budget of its own."""
        budget = Budget(self.effort.calls if calls is None else calls)
        return replace(self.unbiased, mismatch=self.mismatch(amplitude), budget=budget)

    def maximum(self, amplitude: float) -> Maximum:
        """The maximum that is continued from the fiducial point."""
        if amplitude not in self._maxima:
            posterior = self.posterior(amplitude)
            zero, sigma = 0 * posterior.sigma, posterior.sigma
            try:
                self._maxima[amplitude] = (
                    self._branch.follow(posterior, amplitude)
                    if posterior.mismatch.any()
                    else Maximum(
                        zero, 0, self.expansion.fisher * np.outer(sigma, sigma), zero[None]
                    )
                )
            except NoAnswer as failure:
                self._maxima[amplitude] = failure
        if isinstance(found := self._maxima[amplitude], NoAnswer):
            raise found
        return found

    def others(self, amplitude: float) -> list[Maximum] | None:
        """Other maxima, from as many starts as the budget has room for. None if it has none."""
        if amplitude not in self._others:
            main, posterior = self.maximum(amplitude), self.posterior(amplitude)
            starts = int(min(self.effort.starts, self.effort.calls / (60 * (len(main.offset) + 1))))
            try:
                self._others[amplitude] = (
                    search(posterior, self.expansion, main, starts=starts, seed=self.effort.seed)
                    if starts > 3
                    else None
                )
            except OverBudget:
                self._others[amplitude] = None
        return self._others[amplitude]

    def others_near(self, amplitude: float, hints: Sequence[Maximum]) -> list[Maximum]:
        """A brief look for other maxima: at the first ``hints``, and along the longest valley."""
        main = self.maximum(amplitude)
        calls = min(GLANCE * (len(main.offset) + 1), self.effort.calls)
        posterior = self.posterior(amplitude, calls=calls)
        starts = [hint.offset for hint in hints[:2] if hint.chi2 < main.chi2 + 4]
        starts += list(valley_starts(posterior, self.expansion, main))
        return refit_others(posterior, self.expansion, main, starts)

    def nodes(self, amplitude: float, **grid: float) -> Nodes:
        """Quadrature nodes where they converge, and samples elsewhere."""
        posterior, effort = self.posterior(amplitude), self.effort
        if posterior.space.size <= effort.grid_dimensions:
            options = {"tolerance": effort.grid_tolerance} | grid
            if (nodes := integrate(posterior, self._all(amplitude), **options)) is not None:
                return nodes
        independent = 0.3 / effort.tolerance**2
        nodes = self._sample(amplitude, posterior, effort.tolerance, independent, effort.chains)
        self._sampled = {amplitude: nodes}
        return nodes

    def samples(self, amplitude: float) -> Nodes:
        """Those of the mean, or else enough for smooth contours, which takes fewer."""
        if amplitude in self._sampled:
            return self._sampled[amplitude]
        posterior = self.posterior(amplitude, calls=min(self.effort.calls, 500_000))
        return self._sample(amplitude, posterior, 0.03, 4000, chains=False)

    def _all(self, amplitude: float) -> list[Maximum]:
        return [self.maximum(amplitude), *(self.others(amplitude) or ())]

    def _sample(
        self,
        amplitude: float,
        posterior: ParameterPosterior,
        tolerance: float,
        independent: float,
        chains: bool,
    ) -> Nodes:
        aims = {"tolerance": tolerance, "independent": independent}
        try:
            with np.errstate(all="ignore"):
                maxima = self._all(amplitude)
                return sample(posterior, maxima, seed=self.effort.seed, fall_back=chains, **aims)
        except np.linalg.LinAlgError:
            raise NoAnswer(
                "the posterior has no end, or is too thin to sample; give the parameters bounds "
                "or priors"
            ) from None
