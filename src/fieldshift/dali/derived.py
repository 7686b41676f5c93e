"""All that is reported, from the free parameters: themselves, formulae, and what models derive."""

import numpy as np

from fieldshift.dali.derivatives.differentiate import Derivatives
from fieldshift.dali.expansion import Expansion
from fieldshift.dali.probes import Probes

__all__ = ["Reported"]


class Reported:
    """Maps offsets of the free parameters to those of all ``ParameterSpace.reported_names``."""

    def __init__(self, probes: Probes, derivatives: Derivatives, expansion: Expansion) -> None:
        self._probes, self._space, self._expansion = probes, probes.space, expansion
        self._computed = derivatives.prediction[None, probes.derived]
        self._change = Expansion(expansion.size, derivatives.packed[:, probes.derived])
        self._costs_calls = len(probes.derived) > 0
        self.fiducial = probes.space.reported(probes.space.centre[None], self._computed)[0]

    def __call__(self, offsets: np.ndarray, *, exact: bool = False) -> np.ndarray:
        """What a model derives comes from its expansion, unless it must be ``exact``."""
        space = self._space
        if len(self.fiducial) == space.size:
            return offsets
        computed = self._computed + self._change.predict(offsets)
        if exact and self._costs_calls and offsets.any():
            computed = self._probes(space.arguments(offsets))[:, self._probes.derived]
        derived = space.reported(space.arguments(offsets, clip=False), computed) - self.fiducial
        return np.hstack([offsets, derived[:, space.size :]])

    def over(self, offsets: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The values at a posterior's points, and the errors that they add to their means.

        What a model derives is corrected by a polynomial that is fitted to calls at some of them.
        """
        values, table = self(offsets), self._expansion.table
        if not self._costs_calls:
            return values, np.zeros(len(self.fiducial))
        chances = weights / weights.sum()
        orders = (1, 2, 3) if table.size <= 5 else (1, 2)
        count = 64 + 3 * table.rows[orders[-1]].stop
        rows = np.random.default_rng(0).choice(len(values), count, p=chances)
        z = (offsets - chances @ offsets) @ np.linalg.inv(self._expansion.root)
        terms = np.column_stack([np.ones(len(z)), *(z[:, table.axes[n]].prod(1) for n in orders)])
        misses = self(offsets[rows], exact=True) - values[rows]
        correction = terms @ (np.linalg.pinv(terms[rows]) @ misses)
        return values + correction, 2 * (misses - correction[rows]).std(axis=0) / np.sqrt(count)

    def gradients(self, offset: np.ndarray) -> np.ndarray:
        """At one point, with the shape (free parameters, names)."""
        exact = self._costs_calls and bool(offset.any())
        steps = np.diag(self._expansion.sigma * (0.02 if exact else 1e-4))
        limits = self._space.lower, self._space.upper
        above, below = np.clip(offset + steps, *limits), np.clip(offset - steps, *limits)
        changes = self(above, exact=exact) - self(below, exact=exact)
        return changes / np.diag(above - below)[:, None]
