"""The maximum and the mean of one family of posteriors: the true model's, or its expansion's."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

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
    full_search: bool
    """Whether a best fit gets that search, and not only a brief look."""
    grid_dimensions: int
    """Integrals in more dimensions than this are sampled."""
    grid_tolerance: float
    """Of a mean from a grid, in standard deviations."""
    true: bool
    """Whether the model is the true one, whose means are more precise and may need a chain."""
    seed: int


class Solver:
    """Solves with no systematic or, once ``given`` one, at any amplitude. It remembers its work.

    ``expansion`` guides the refits, and the solver that ``guide`` makes hints at other maxima.
    """

    def __init__(
        self,
        unbiased: ParameterPosterior,
        expansion: Expansion,
        effort: Effort,
        guide: Callable[[], "Solver"],
    ) -> None:
        self.unbiased, self.expansion, self.effort = unbiased, expansion, effort
        self.guide = cache(guide)
        self.baseline = self
        self.mismatch: Callable[[float], np.ndarray] = lambda _: unbiased.mismatch
        self._branch = Branch(lambda part: part * unbiased.mismatch, expansion)
        self._known: dict[tuple[str, float], Any] = {}

    def given(
        self, mismatch: Callable[[float], np.ndarray], guide: Callable[[], "Solver"]
    ) -> "Solver":
        """The solver for a systematic, whose maxima start from this one's."""
        solver = Solver(self.unbiased, self.expansion, self.effort, guide)
        solver.mismatch = mismatch
        solver.baseline = self
        solver._branch = Branch(mismatch, self.expansion)
        return solver

    def posterior(self, amplitude: float, *, calls: float | None = None) -> ParameterPosterior:
        """With a budget of its own."""
        budget = Budget(self.effort.calls if calls is None else calls)
        return replace(self.unbiased, mismatch=self.mismatch(amplitude), budget=budget)

    def is_unbiased(self, amplitude: float) -> bool:
        return np.array_equal(self.mismatch(amplitude), self.unbiased.mismatch)

    def maximum(self, amplitude: float) -> Maximum:
        """The maximum that is continued from the one with no systematic."""
        return self._remembered("_maximum", amplitude)

    def others(self, amplitude: float, *, full: bool = False) -> list[Maximum]:
        """Other maxima, highest first: from the ``full`` search if it fits, or a brief look."""
        found = self._remembered("_search", amplitude) if full or self.effort.full_search else None
        return self._remembered("_glance", amplitude) if found is None else found

    def nodes(self, amplitude: float) -> Nodes:
        """Quadrature nodes where they converge, and samples elsewhere."""
        return self._remembered("_nodes", amplitude)

    def samples(self, amplitude: float) -> Nodes:
        """Those of the mean, or else enough for smooth contours, which takes fewer."""
        return self._remembered("_samples", amplitude)

    def _remembered(self, method: str, amplitude: float) -> Any:
        """A method's result or its ``NoAnswer``. What no systematic changes is the baseline's."""
        solver = self
        if self.is_unbiased(amplitude):
            solver, amplitude = self.baseline, 0
        if (method, amplitude) not in solver._known:
            if method in ("_nodes", "_samples"):  # they are large, so only the latest are kept
                solver._known = {key: x for key, x in solver._known.items() if key[0] != method}
            try:
                solver._known[method, amplitude] = getattr(solver, method)(amplitude)
            except NoAnswer as failure:
                solver._known[method, amplitude] = failure
        if isinstance(found := solver._known[method, amplitude], NoAnswer):
            raise found
        return found

    def _maximum(self, amplitude: float) -> Maximum:
        posterior, zero = self.posterior(amplitude), np.zeros(self.expansion.size)
        if self.baseline is not self:
            return self._branch.follow(posterior, amplitude, self.baseline.maximum(0).offset)
        if not posterior.mismatch.any():
            fisher = self.expansion.fisher * np.outer(posterior.sigma, posterior.sigma)
            return Maximum(zero, 0, fisher, zero[None])
        # Data owe nothing to the fiducial point, so their best fit is the highest that is found.
        found = self._known["_maximum", 0] = self._branch.follow(posterior, 1, zero)
        if self.effort.true and (others := self.others(0)) and others[0].chi2 < found.chi2 - 1e-3:
            self._known = {(how, 0): [found, *others[1:]] for how in ("_search", "_glance")}
            return others[0]
        return found

    def _search(self, amplitude: float) -> list[Maximum] | None:
        """From as many starts as the budget has room for. None if it has none."""
        main, posterior, effort = self.maximum(amplitude), self.posterior(amplitude), self.effort
        if (starts := int(min(effort.starts, effort.calls / (60 * (len(main.offset) + 1))))) > 3:
            with suppress(OverBudget):
                return search(posterior, self.expansion, main, starts=starts, seed=effort.seed)
        return None

    def _glance(self, amplitude: float) -> list[Maximum]:
        """At the first of the guide's maxima, and along the longest valley."""
        if not self.effort.true:
            return []
        main, hints = self.maximum(amplitude), []
        with suppress(NoAnswer):
            hints = self.guide().others(amplitude)
        calls = min(GLANCE * (len(main.offset) + 1), self.effort.calls)
        posterior = self.posterior(amplitude, calls=calls)
        starts = [hint.offset for hint in hints[:2] if hint.chi2 < main.chi2 + 4]
        starts += list(valley_starts(posterior, self.expansion, main))
        return refit_others(posterior, self.expansion, main, starts)

    def _nodes(self, amplitude: float) -> Nodes:
        posterior, effort = self.posterior(amplitude), self.effort
        maxima = [self.maximum(amplitude), *self.others(amplitude, full=True)]
        # High orders of the response feel the far tails of the unbiased DALI posterior.
        deep = self.baseline is self and not effort.true
        grid = partial(integrate, depth=50 if deep else 18)
        if posterior.space.size <= effort.grid_dimensions and (
            nodes := grid(posterior, maxima, tolerance=1e-6 if deep else effort.grid_tolerance)
        ):
            return nodes
        tolerance = 0.003 if effort.true else 0.02
        return _sampled(
            posterior, maxima, effort.seed, tolerance, 3000 if effort.true else 750, effort.true
        )

    def _samples(self, amplitude: float) -> Nodes:
        nodes = self._known.get(("_nodes", amplitude))
        if isinstance(nodes, Nodes) and nodes.method != "quadrature":
            return nodes
        maxima = [self.maximum(amplitude), *self.others(amplitude, full=True)]
        posterior = self.posterior(amplitude, calls=min(self.effort.calls, 500_000))
        return _sampled(posterior, maxima, self.effort.seed, 0.03, 4000, False)


def _sampled(*arguments: Any) -> Nodes:
    try:
        return sample(*arguments)
    except np.linalg.LinAlgError:
        raise NoAnswer(
            "the posterior has no end, or is too thin to sample; give the parameters bounds "
            "or priors"
        ) from None
