"""Independent data sets that share parameters, and their models' output as one vector."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fieldshift.dali.covariance import Whitening, checked_covariance, covariance_entries
from fieldshift.dali.likelihood import Counts, Likelihood, MovingGaussian
from fieldshift.dali.model import Evaluator, Model, checked_vector
from fieldshift.dali.parameters import ParameterSpace
from fieldshift.errors import InputError

__all__ = ["Probe", "Probes"]


@dataclass(frozen=True)
class Probe:
    """One data set, whose noise is independent of the others'."""

    model: Model | Callable[..., ArrayLike]
    covariance: Any
    """A matrix or variances; a function of the parameters that gives either; or ``"poisson"``."""
    data: ArrayLike | None = None
    """The observed vector. Without one, the likelihood is averaged over the data."""
    simulations: int | None = None
    """How many a fixed covariance was estimated from, for the Hartlap factor."""
    derived: Sequence[str] = ()
    """The names of derived parameters that the model returns after its data points."""
    name: str = ""


class Probes:
    """Calls the models. The output has each probe's points, then any entries of its covariance."""

    def __init__(self, probes: Sequence[Probe], space: ParameterSpace) -> None:
        self.space = space
        self.evaluators: list[Evaluator] = []
        self.calls = 0
        self.failure = ""
        """What happened at the latest point that gave no prediction."""
        self._parts: list[tuple[Probe, int, slice]] = []
        self._whole: Likelihood | None = None
        roles: list[str] = []
        observed = []
        for given in probes:
            start = len(roles)
            probe, size, entries = self._add(given, alone=len(probes) == 1)
            roles += ["count" if isinstance(probe.covariance, str) else "mean"] * size
            roles += ["derived"] * len(probe.derived)
            # Observed data have no true covariance to be averaged over.
            roles += ["covariance" if probe.data is None else "unused"] * entries
            self._parts.append((probe, size, slice(start, len(roles))))
            if probe.data is None:
                observed.append(np.full(size, np.nan))
            else:
                observed.append(checked_vector(probe.data, size, "the data"))
        self.points = np.flatnonzero(np.isin(roles, ["mean", "count"]))
        """The columns of the output that are data points. Likewise the next three."""
        self.counts, self.derived, self._unused = (
            np.flatnonzero(np.isin(roles, role)) for role in ("count", "derived", "unused")
        )
        self.observed = np.concatenate(observed)
        """NaN for a probe that has no data."""
        self.vectorized = all(each.model.vectorized for each in self.evaluators)

    @property
    def seconds(self) -> float:
        return sum(each.seconds for each in self.evaluators)

    def __call__(self, points: np.ndarray, *, store: bool = True) -> np.ndarray:
        """The output at values (k, parameters), fixed ones included; NaN where a model fails."""
        self.calls += len(points)
        pieces = [evaluate(points, store=store) for evaluate in self.evaluators]
        self.failure = next((e.failure for e in self.evaluators if e.failure), self.failure)
        outputs = pieces[0] if len(pieces) == 1 else np.hstack(pieces)
        if len(pieces) > 1:
            outputs[np.isnan(outputs).any(axis=1)] = np.nan
        outputs[:, self.counts] = 2 * np.sqrt(outputs[:, self.counts])
        return outputs

    def at(self, point: np.ndarray) -> np.ndarray:
        """The output at one point, where no model may fail."""
        if np.isnan(output := self(point[None])[0]).any():
            raise InputError(self.failure)
        return output

    def likelihood(self, fiducial: np.ndarray, keep: np.ndarray | None = None) -> Likelihood:
        """About the ``fiducial`` output: on all data, or with Hartlap's factor on those kept."""
        whole = keep is None or (keep.all() and not any(p.simulations for p, *_ in self._parts))
        if whole and self._whole:
            return self._whole
        parts: list[tuple[slice, Whitening | MovingGaussian]] = []
        rest = np.ones(len(self.points), dtype=bool) if keep is None else keep
        for probe, size, columns in self._parts:
            kept, rest = rest[:size], rest[size:]
            if kept.any() and isinstance(probe.covariance, np.ndarray):
                count = None if whole else probe.simulations
                own = slice(columns.start, columns.start + size)
                parts.append((own, Whitening(probe.covariance, keep=kept, simulations=count)))
            elif kept.any():
                kind = Counts if isinstance(probe.covariance, str) else MovingGaussian
                parts.append((columns, kind(fiducial[columns], kept)))
        likelihood = Likelihood(parts)
        if whole:
            self._whole = likelihood
        return likelihood

    def data(self, output: np.ndarray) -> np.ndarray:
        """The data vector that an output predicts."""
        values = output.copy()
        values[self.counts] = values[self.counts] ** 2 / 4
        return values[self.points]

    def truth(
        self, fiducial: np.ndarray, output: np.ndarray, added: np.ndarray, kept: np.ndarray
    ) -> np.ndarray:
        """The change from the ``fiducial`` output, if that is ``output`` and data are ``added``."""
        change = output - fiducial
        predicted = self.data(fiducial)
        noise = np.nan_to_num(self.observed - predicted)
        change[self.points] = kept * (self.data(output) - predicted + noise + added)
        change[self._unused] = -fiducial[self._unused]
        roots = fiducial[self.counts]
        counts = roots**2 / 4 + change[self.counts]
        impossible = (counts < -1e-12 * roots**2) | ((counts > 0) & (roots == 0))
        if impossible.any():
            wrong = impossible.argmax()
            raise InputError(
                f"data point {np.searchsorted(self.points, self.counts[wrong])} would have "
                f"{counts[wrong]:.3g} counts, which is impossible where the model expects "
                f"{roots[wrong] ** 2 / 4:.3g}"
            )
        change[self.counts] = 2 * np.sqrt(counts.clip(0)) - roots
        return change

    def _add(self, probe: Probe, *, alone: bool) -> tuple[Probe, int, int]:
        """Make its evaluators, and count its data points and the entries of its covariance."""
        space, covariance = self.space, probe.covariance
        whose = f" of {probe.name}" if probe.name else ""
        evaluator = partial(Evaluator, names=space.argument_names, alone=alone)
        moves = callable(covariance) or isinstance(covariance, Model)
        counted = isinstance(covariance, str)
        if counted and covariance != "poisson":
            raise InputError(f"the covariance{whose} is {covariance!r}; did you mean 'poisson'?")
        model = evaluator(probe.model, subject=f"the model{whose}", counts=counted)
        self.evaluators.append(model)
        if not (moves or counted):
            matrix = checked_covariance(covariance, factorize=False)
            model.size = len(matrix) + len(probe.derived)
            return replace(probe, covariance=matrix), len(matrix), 0
        if probe.simulations or probe.derived:
            raise InputError(f"simulations and derived parameters need a fixed covariance{whose}")
        model.size = size = np.size(model.result(space.centre))
        if counted:
            return probe, size, 0
        spread = evaluator(covariance, subject=f"the covariance{whose}")
        # Correlations that vanish at the fiducial point still show next to it.
        inward = np.where(space.upper > 0, 1, -1) * (1e-9 * np.abs(space.fiducial) + 1e-30)
        dense = int(np.count_nonzero(spread.result(space.arguments(inward[None])[0]))) > size
        spread.function = partial(covariance_entries, spread.function, size, dense)
        spread.size = size * (size + 1) // 2 if dense else size
        self.evaluators.append(spread)
        return probe, size, spread.size
