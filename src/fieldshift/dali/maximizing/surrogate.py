"""A stand-in for the model that costs no call: its expansion, corrected by the calls so far."""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from fieldshift.dali.expansion import Expansion
from fieldshift.dali.posterior import ParameterPosterior

__all__ = ["Surrogate"]


@dataclass(frozen=True, eq=False)
class Surrogate:
    """The expansion plus a quadratic about ``anchor`` for the remainder, the model less it.

    The quadratic's value and slopes are measured. Its curvature is learnt on the way, by secants.
    """

    expansion: Expansion
    anchor: np.ndarray
    value: np.ndarray
    slopes: np.ndarray
    """(parameters, rows)."""
    curvature: np.ndarray
    """(parameters, parameters, rows)."""

    @classmethod
    def of(cls, expansion: Expansion) -> "Surrogate":
        """With no remainder, as at the fiducial point."""
        size, rows = expansion.first.shape
        zeros = (np.zeros(shape) for shape in (size, rows, (size, rows), (size, size, rows)))
        return cls(expansion, *zeros)

    def remainder(self, offsets: np.ndarray) -> np.ndarray:
        """At points (k, parameters)."""
        moves = offsets - self.anchor
        bent = np.einsum("kb,kbr->kr", moves, np.tensordot(moves, self.curvature, 1))
        return self.value + moves @ self.slopes + bent / 2

    def predict(self, offsets: np.ndarray) -> np.ndarray:
        return self.expansion.predict(offsets) + self.remainder(offsets)

    def bent(self, duals: np.ndarray, terms: np.ndarray) -> "Surrogate":
        """With Σₖ ``terms``ₖ (``duals``ₖ · move)² added, for a move from the anchor."""
        change = np.tensordot(duals[:, :, None] * duals[:, None], 2 * terms, axes=(0, 0))
        return replace(self, curvature=self.curvature + change)

    def through(self, offset: np.ndarray, miss: np.ndarray) -> "Surrogate":
        """Bent so as to make up for a ``miss`` at ``offset``."""
        return self.bent(self._dual(offset - self.anchor)[None], miss[None])

    def moved(
        self, offset: np.ndarray, miss: np.ndarray, slope_miss: np.ndarray, *, learn: bool
    ) -> "Surrogate":
        """Anchored at ``offset``, given what it misses there of the value and of the slopes.

        With ``learn``, these misses are put down to the curvature on the way.
        """
        move, curvature = offset - self.anchor, self.curvature
        slopes = self.slopes + np.tensordot(move, curvature, 1) + slope_miss
        value = self.remainder(offset[None])[0] + miss
        if learn:
            # Powell's symmetric secant, and along the move the cubic through both ends' values.
            dual = self._dual(move)
            crossed = dual[:, None, None] * slope_miss
            along = np.outer(dual, dual)[..., None] * (2 * move @ slope_miss - 6 * miss)
            curvature = curvature + crossed + crossed.swapaxes(0, 1) + along
        return Surrogate(self.expansion, offset, value, slopes, curvature)

    def derivatives(self, offset: np.ndarray, score: np.ndarray) -> tuple[np.ndarray, ...]:
        """∂μ, (parameters, rows), and ``score`` · ∂²μ."""
        first, second = self.expansion.derivatives_at(offset)
        first = first + self.slopes + np.tensordot(offset - self.anchor, self.curvature, 1)
        pairs = self.expansion.table.index[2] - len(offset)
        return first, (second @ score)[pairs] + self.curvature @ score

    def maximum(
        self,
        posterior: ParameterPosterior,
        start: np.ndarray,
        radius: float,
        held: int | None = None,
    ) -> np.ndarray:
        """SciPy's SLSQP from ``start``, moving no parameter by over ``radius`` σ, nor ``held``."""
        space, sigma, root = posterior.space, posterior.sigma, self.expansion.root
        if held is not None:
            root = np.linalg.svd(root[:, [held]])[0].T[1:] @ root * (np.arange(space.size) != held)
        if not len(root):
            return start

        def half_chi2(z: np.ndarray) -> tuple[float, np.ndarray]:
            offset = start + z @ root
            residual = posterior.mismatch - self.predict(offset[None])[0]
            if not (chi2 := float(posterior.chi2(residual))) < 1e30:
                return 1e30, 0 * z
            slope, bend, skew = self.expansion.bias_tensors(score := posterior.score(residual))
            pull = slope + (bend + skew @ offset / 2) @ offset + self.slopes @ score
            pull += self.curvature @ score @ (offset - self.anchor)
            return chi2 / 2, -root @ pull

        low = np.maximum((space.lower - start) / sigma, -radius)
        high = np.minimum((space.upper - start) / sigma, radius)
        box = scipy.optimize.LinearConstraint((root / sigma).T, low - 1e-12, high + 1e-12)
        units = np.abs(space.excess(start + root / 10) - space.excess(start[None])).max(axis=0)
        units = np.where(units > 0, units, 1)
        edges = scipy.optimize.NonlinearConstraint(
            lambda z: space.excess((start + z @ root)[None])[0] / units, -np.inf, 0, jac="3-point"
        )
        allowed = [box, edges] if space.constraints else [box]
        with np.errstate(all="ignore"):
            found = scipy.optimize.minimize(
                half_chi2,
                np.zeros(len(root)),
                jac=True,
                method="SLSQP",
                constraints=allowed,
                tol=1e-14,
            )
        end = np.clip(
            start + (found.x @ root).clip(low * sigma, high * sigma), space.lower, space.upper
        )
        return (
            end if found.fun < 1e30 and (space.excess(end[None]) <= 1e-5 * units).all() else start
        )

    def _dual(self, move: np.ndarray) -> np.ndarray:
        """The u with u · move = 1 that is shortest in the Fisher metric."""
        change = move @ self.expansion.first
        return self.expansion.first @ change / (change @ change)
