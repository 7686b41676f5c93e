"""Weighted points that stand for a posterior, and averages over them with their errors."""

from dataclasses import dataclass

import numpy as np
import scipy

from fieldshift.dali.posterior import NoAnswer, ParameterPosterior
from fieldshift.statistics import jackknife_error

__all__ = ["Nodes", "estimate", "failure_note", "hellinger_squared", "normalized", "sobol"]


@dataclass(frozen=True, eq=False)
class Nodes:
    offsets: np.ndarray
    weights: np.ndarray
    """(1 + variants, points), rows of sum 1: the rule, then a coarser one or the jackknife's."""
    method: str
    note: str = ""

    @classmethod
    def of_groups(
        cls, offsets: np.ndarray, weights: np.ndarray, groups: np.ndarray, method: str
    ) -> "Nodes":
        """Samples in independent groups, whose variants are those of the jackknife."""
        count = int(groups.max()) + 1
        rows = weights * (groups != np.arange(-1, count)[:, None])
        totals = np.maximum(rows.sum(axis=1, keepdims=True), 1e-300)
        return cls(offsets, rows / totals, method)

    def average(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean of values (points, columns), and its standard error."""
        return estimate(self.weights @ values)

    @property
    def covariance(self) -> np.ndarray:
        centred = self.offsets - self.weights[0] @ self.offsets
        return centred.T * self.weights[0] @ centred

    @property
    def precision(self) -> float:
        """The largest error of a parameter's mean, in posterior standard deviations."""
        width = np.sqrt(np.diag(self.covariance))
        return float((self.average(self.offsets)[1] / width).max()) if width.all() else np.inf

    def resample(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Some of the points, and how often each is taken in ``count`` evenly spaced draws."""
        taken = np.diff(np.floor(count * np.cumsum(self.weights[0]) + 0.5), prepend=0)
        return self.offsets[taken > 0], taken[taken > 0]


def estimate(variants: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The value and the standard error of a result that has a row for each of ``Nodes.weights``."""
    if len(variants) <= 2:
        return variants[0], np.abs(variants[-1] - variants[0])
    return variants[0], jackknife_error(variants[1:])


def normalized(log_weights: np.ndarray) -> np.ndarray:
    """Weights of sum 1; zero where the logarithm is NaN."""
    log_weights = np.where(np.isnan(log_weights), -np.inf, log_weights)
    if not np.isfinite(log_weights).any():
        raise NoAnswer("no point that was tried is allowed; widen the bounds or the constraints")
    weights = np.exp(log_weights - log_weights.max())
    return weights / weights.sum()


def failure_note(posterior: ParameterPosterior, nodes: Nodes, failed: np.ndarray) -> str:
    """Points at which the model failed count as excluded, but only if they are far out."""
    if not len(failed):
        return ""
    centred = failed - nodes.average(nodes.offsets)[0]
    radii = np.linalg.solve(np.linalg.cholesky(nodes.covariance), centred.T) ** 2
    posterior.predict(failed[None, radii.sum(axis=0).argmin()])
    if radii.sum(axis=0).min() < scipy.special.chdtri(posterior.space.size, 1e-3):
        raise NoAnswer(f"{posterior.failure()}, inside the posterior; set bounds that exclude it")
    return f"{posterior.failure()}; such points, all far in the tails, count as excluded"


def hellinger_squared(
    one: tuple[ParameterPosterior, Nodes], other: tuple[ParameterPosterior, Nodes]
) -> float:
    """H² = 1 − ∫√(pq), from (∫√(pq))² = ⟨√(q/p)⟩_p ⟨√(p/q)⟩_q, in which normalizations cancel."""
    log_overlap = 0.0
    for (own, nodes), (far, _) in ((one, other), (other, one)):
        used = nodes.weights[0] > 0
        offsets = nodes.offsets[used]
        ratios = (far.log_density(offsets) - own.log_density(offsets)) / 2
        terms = np.nan_to_num(ratios, nan=-np.inf) + np.log(nodes.weights[0, used])
        log_overlap += np.logaddexp.reduce(terms) / 2
    return max(0.0, float(-np.expm1(log_overlap)))


def sobol(size: int, count: int, seed: int | np.random.Generator) -> np.ndarray:
    """At least ``count`` scrambled scipy.stats.qmc.Sobol points, strictly inside the unit cube."""
    exponent = int(np.ceil(np.log2(max(count, 1))))
    return scipy.stats.qmc.Sobol(size, seed=seed).random_base2(exponent) + 2.0**-32
