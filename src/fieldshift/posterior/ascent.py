"""Newton's method from gradients alone: the probes' ln det J has no exact antiderivative."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fieldshift.errors import InputError
from fieldshift.posterior.forward import NotSingleValued

__all__ = ["Ascent", "NoMaximum"]

Score = Callable[[np.ndarray], np.ndarray]

MOST_STEPS = 40
MOST_HALVINGS = 6
MOST_BLOCKED = 3
FLATTEST = 1e-7
"""The least curvature that steps trust, relative to the largest."""


class NoMaximum(InputError):
    """The posterior has no maximum within reach."""


@dataclass
class Ascent:
    """A point, the gradient there, and a positive estimate of the curvature."""

    point: np.ndarray
    gradient: np.ndarray
    curvature: np.ndarray
    difference: float
    """The step of the finite differences, in σ."""
    blocked: int = 0
    """How many steps the edge of the single-valued regime has cut short."""

    def __post_init__(self) -> None:
        units = np.sqrt(np.diag(self.curvature))
        if not (
            units.all()
            and np.linalg.eigvalsh(self.curvature / np.outer(units, units))[0] > FLATTEST
        ):
            raise NoMaximum("the parameters are degenerate: no field can tell them apart")

    @property
    def step(self) -> np.ndarray:
        return np.linalg.solve(self.curvature, self.gradient)

    @property
    def distance(self) -> float:
        """To the maximum, in σ."""
        return float(self.gradient @ self.step) ** 0.5

    def differences(self, score: Score, here: np.ndarray) -> np.ndarray:
        """The curvature of ``score``, whose value at this point is ``here``, over leading axes."""
        root = np.linalg.cholesky(self.curvature)
        # Along the last curvature's own axes, the strong directions cannot swamp the weak ones.
        steps = self.difference * np.linalg.inv(root)
        changes = np.stack([here - score(self.point + step) for step in steps], axis=-2)
        return root @ changes / self.difference

    def adopt(self, curvature: np.ndarray) -> bool:
        """Take a measured curvature. If it is not positive, flip it and return False."""
        root = np.linalg.cholesky(self.curvature)
        axes = np.linalg.inv(root)
        whitened = axes @ curvature @ axes.T
        values, vectors = np.linalg.eigh((whitened + whitened.T) / 2)
        vectors = root @ vectors
        sizes = np.maximum(np.abs(values), FLATTEST * np.abs(values).max())
        self.curvature = (vectors * sizes) @ vectors.T
        return bool((values == sizes).all())

    def climb(self, score: Score, tolerance: float) -> None:
        """Go to within ``tolerance`` σ of the maximum, updating the curvature by BFGS."""
        for _ in range(MOST_STEPS):
            if self.distance <= tolerance:
                return
            step, gradient = self._safe_step(score)
            change, expected = self.gradient - gradient, self.curvature @ step
            # Powell's damping keeps the curvature positive where the posterior is convex.
            if (ratio := (step @ change) / (step @ expected)) < 0.2:
                change = expected + 0.8 / (1 - ratio) * (change - expected)
            self.curvature = self.curvature + np.outer(change, change) / (step @ change)
            self.curvature -= np.outer(expected, expected) / (step @ expected)
            self.point, self.gradient = self.point + step, gradient
        raise NoMaximum(f"no maximum was reached in {MOST_STEPS} steps")

    def _safe_step(self, score: Score) -> tuple[np.ndarray, np.ndarray]:
        """The Newton step, halved while it leaves the single-valued regime or far overshoots."""
        step, blocked_before = self.step, self.blocked
        for _ in range(MOST_HALVINGS):
            try:
                gradient = score(self.point + step)
                if gradient @ step > -self.gradient @ step:
                    return step, gradient
            except NotSingleValued:
                self.blocked = blocked_before + 1
                if self.blocked > MOST_BLOCKED:
                    raise
            step = step / 2
        return step, score(self.point + step)
