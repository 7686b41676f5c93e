"""A requirement's measure of a shift: Fisher's σ, or the posterior's own where the two differ."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fieldshift.dali.analysis import Analysis
from fieldshift.dali.formulas import find_name
from fieldshift.dali.integrating.nodes import Nodes, estimate, normalized
from fieldshift.dali.posterior import NoAnswer
from fieldshift.dali.shifts import Estimate, Shift
from fieldshift.dali.solver import Solver
from fieldshift.errors import InputError

__all__ = ["Goal", "Level"]

DIFFERENT = 0.2
"""The relative difference beyond which Fisher's σ does not stand for the posterior's width."""
PRECISION = 0.015
"""Of a width that is used, relative. Twice this will do after the most calls."""
UNEVEN = 0.1
"""The relative variance of the weights up to which they may correct an expansion's width."""


class Level(NamedTuple):
    """The largest shift of a requirement's parameters and pairs."""

    size: float
    error: float
    parameter: str
    against: str
    """Whose σ it is in: ``fisher`` or ``posterior``."""
    width: float
    """That σ. For a pair, the geometric mean of its ellipse's semi-axes."""


@dataclass(frozen=True)
class Goal:
    """No group, which is a parameter or a pair, may shift by more than ``fraction`` of its σ."""

    groups: tuple[tuple[str, ...], ...]
    fraction: float
    sigma: str

    @classmethod
    def of(cls, names: Sequence[str | Sequence[str]], fraction: float, sigma: str) -> "Goal":
        find_name(sigma, ("auto", "fisher", "posterior"), "sigma")
        if not fraction > 0:
            raise InputError(f"the fraction of σ must be positive, not {fraction}")
        names = [names] if isinstance(names, str) else names
        return cls(tuple((n,) if isinstance(n, str) else tuple(n) for n in names), fraction, sigma)

    def columns(self, forecast: Analysis) -> list[list[int]]:
        """The place of each group among the forecast's names."""
        found = [[find_name(name, forecast.names) for name in group] for group in self.groups]
        correlation = forecast.covariance / np.outer(forecast.sigma, forecast.sigma)
        for group, columns in zip(self.groups, found, strict=True):
            if np.linalg.eigvalsh(correlation[np.ix_(columns, columns)])[0] < 1e-12:
                raise InputError(f"{' and '.join(group)} depend on each other, so are no pair")
        return found

    def level(self, forecast: Analysis, shift: Estimate | Shift) -> Level:
        """√(δᵀΣ⁻¹δ) of the group that shifts most, with Σ its marginal covariance."""
        levels, spread = [], self.spread(forecast)
        for columns in self.columns(forecast):
            apart = np.abs(1 / _ratios(forecast, spread, columns)[0] - 1).max() > DIFFERENT
            own = apart or self.sigma == "posterior"
            group = [forecast.names[i] for i in columns]
            matrices = (spread if own else forecast.covariance[None])[:, *np.ix_(columns, columns)]
            pulls = np.linalg.solve(matrices, shift.value[columns])
            size, doubt = estimate(np.sqrt(pulls @ shift.value[columns]))
            error = np.hypot(doubt, np.abs(pulls[0]) @ shift.error[columns] / (size + 1e-300))
            width = np.linalg.det(matrices[0]) ** (0.5 / len(group))
            against = "posterior" if own else "fisher"
            levels.append(Level(float(size), float(error), ", ".join(group), against, float(width)))
        return max(levels)

    def spread(self, forecast: Analysis) -> np.ndarray:
        """The posterior's covariance with no systematic, as variants that show its error."""
        if self.sigma == "fisher":
            return forecast.covariance[None]
        if self not in forecast.spreads:
            try:
                forecast.spreads[self] = self._measured(forecast)
            except NoAnswer as failure:
                forecast.spreads[self] = f"the posterior's width is unknown, since {failure}"
        if isinstance(found := forecast.spreads[self], str):
            raise NoAnswer(f"{found}; or ask for `sigma: fisher`")
        return found

    def _measured(self, forecast: Analysis) -> np.ndarray:
        """The expansion's, if a few calls of the model show that it is good; or the model's own."""
        true, vectorized = forecast.solver(None, "true"), forecast.probes.vectorized
        with suppress(NoAnswer):
            if not (vectorized or true.others(0)):
                return self._reweighted(forecast, true)
        nodes = true.nodes(0) if vectorized else true.samples(0)
        return _covariances(forecast.reported.over(nodes.offsets, nodes.weights[0])[0], nodes)

    def _reweighted(self, forecast: Analysis, solver: Solver) -> np.ndarray:
        """Uneven weights give no answer, since the true posterior may then reach elsewhere."""
        nodes, true = solver.guide().samples(0), solver.posterior(0)
        dali = solver.guide().posterior(0)
        values = forecast.reported.over(nodes.offsets, nodes.weights[0])[0]
        # Far points count most in a width, and an expansion is worst there.
        reach = 1 + ((nodes.offsets - nodes.average(nodes.offsets)[0]) ** 2 / true.sigma**2).max(1)
        chances = nodes.weights[0] * reach / (nodes.weights[0] @ reach)
        ratios = np.empty(0)
        drawn = np.random.default_rng(forecast.seed).choice(len(reach), 512, p=chances)
        for count in (64, 128, 256, 512):
            rows, fresh = drawn[:count], nodes.offsets[drawn[len(ratios) : count]]
            ratios = np.append(ratios, true.log_density(fresh) - dali.log_density(fresh))
            weights, shares = normalized(ratios), normalized(-np.log(reach[rows]))
            uneven = shares @ weights**2 / (shares @ weights) ** 2 - 1
            if uneven > 3 * UNEVEN:
                break
            groups = np.arange(count) % (len(nodes.weights) - 1)
            after, before = (
                _covariances(values[rows], Nodes.of_groups(rows, w * shares, groups, ""))
                for w in (weights, 1)
            )
            spread = _covariances(values, nodes) + after - before
            found = [estimate(_ratios(forecast, spread, each)) for each in self.columns(forecast)]
            ratio, error = np.hstack(found)
            alike = (np.abs(1 / ratio - 1) + 3 * error + uneven / 2 < DIFFERENT).all()
            allowed = 2 * PRECISION if count == 512 else PRECISION
            precise = uneven < UNEVEN and (error < allowed * ratio).all()
            if precise or (alike and self.sigma == "auto"):
                return spread
        raise NoAnswer("the expansion is not good enough")


def _ratios(forecast: Analysis, spread: np.ndarray, columns: list[int]) -> np.ndarray:
    """A group's widths over Fisher's, along the directions where that is least and most."""
    block = np.ix_(columns, columns)
    if not np.isfinite(spread[:, *block]).all():
        raise NoAnswer("a derived parameter is undefined in part of the posterior; set bounds")
    inverse = np.linalg.inv(np.linalg.cholesky(forecast.covariance[block]))
    return np.sqrt(np.linalg.eigvalsh(inverse @ spread[:, *block] @ inverse.T).clip(1e-30))


def _covariances(values: np.ndarray, nodes: Nodes) -> np.ndarray:
    return np.array([np.atleast_2d(np.cov(values.T, aweights=w, ddof=0)) for w in nodes.weights])
