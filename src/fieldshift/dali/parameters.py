"""The parameters of a forecast, and all that is known of them before the data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fieldshift.dali.covariance import Whitening, checked_covariance
from fieldshift.dali.formulas import Formula, parse_constraint, parse_formula
from fieldshift.dali.keywords import describe
from fieldshift.errors import InputError

__all__ = ["MAX_PARAMETERS", "GaussianPrior", "Parameter", "ParameterSpace"]

MAX_PARAMETERS = 50
"""Free parameters. The third derivatives of 50 take 45,000 model calls."""


@dataclass(frozen=True)
class Parameter:
    """One argument of the model. ``prior_sigma`` is the width of a Gaussian prior."""

    fiducial: float
    bounds: tuple[float | None, float | None] = (None, None)
    prior_sigma: float | None = None
    step: float | None = None
    """Of the finite differences; by default it is chosen from the model's curvature and noise."""
    fixed: bool = False
    prior_mean: float | None = None
    """By default the fiducial value."""

    @property
    def limits(self) -> tuple[float, float]:
        lower, upper = self.bounds
        return -np.inf if lower is None else lower, np.inf if upper is None else upper


@dataclass(frozen=True)
class GaussianPrior:
    """A correlated prior, such as Planck's.

    It is marginalized over names that the forecast lacks, and conditioned on fixed parameters.
    """

    names: Sequence[str]
    covariance: ArrayLike
    mean: Mapping[str, Any] | None = None
    """By name, where it is not the fiducial value."""


class ParameterSpace:
    """Names, bounds, priors and constraints. Points in it are offsets δ = θ − θ₀, one a row."""

    def __init__(
        self,
        parameters: Mapping[str, Parameter | float],
        priors: Sequence[GaussianPrior] = (),
        constraints: Sequence[str] = (),
        derived: Mapping[str, str] | None = None,
        computed: Sequence[str] = (),
    ) -> None:
        every = {k: v if isinstance(v, Parameter) else Parameter(v) for k, v in parameters.items()}
        for name, parameter in every.items():
            _check(name, parameter)
        free = {name: parameter for name, parameter in every.items() if not parameter.fixed}
        if not 0 < len(free) <= MAX_PARAMETERS:
            raise InputError(
                f"a forecast takes 1 to {MAX_PARAMETERS} free parameters, not {len(free)}"
            )
        self.argument_names = tuple(every)
        self.names = tuple(free)
        self.size = len(free)
        self._is_free = np.array([name in free for name in every])
        self.centre = np.array([parameter.fiducial for parameter in every.values()], dtype=float)
        self._limits = np.array([parameter.limits for parameter in every.values()], dtype=float).T
        self.fiducial = self.centre[self._is_free]
        self.lower, self.upper = self._limits[:, self._is_free] - self.fiducial
        self.steps = np.array([parameter.step or np.nan for parameter in free.values()])

        derived = dict(derived or {})
        known = [*every, *computed]
        if both := [name for name in (*computed, *derived) if [*known, *derived].count(name) > 1]:
            raise InputError(f"{both[0]!r} is both a parameter and a derived parameter")
        self.reported_names = (*free, *computed, *derived)
        """The free parameters, the derived ones that a model has ``computed``, and the formulae."""
        self._derived: list[Formula] = []
        self._unknown = np.full(len(computed), np.nan)
        for name, text in derived.items():
            self._derived.append(parse_formula(text, known))
            known.append(name)
        pairs = [(text, part) for text in constraints for part in parse_constraint(text, known)]
        self.constraints = tuple(text for text, _ in pairs)
        self._excesses = [excess for _, excess in pairs]
        self._check_fiducial()

        singles = [
            GaussianPrior([name], [parameter.prior_sigma**2], {name: parameter.prior_mean})
            for name, parameter in free.items()
            if parameter.prior_sigma
        ]
        rows = [self._prior_rows(prior) for prior in (*singles, *priors)]
        joined = np.concatenate([np.zeros((self.size + 1, 0)), *rows], axis=1)
        self.prior, self.prior_offset = joined[:-1], joined[-1]
        """P of shape (parameters, rows), and c: the Gaussian priors add |c − δP|² to χ²."""

    def arguments(self, offsets: np.ndarray, *, clip: bool = True) -> np.ndarray:
        """What the model is called with: fixed values included, and inside the bounds."""
        points = np.tile(self.centre, (len(offsets), 1))
        points[:, self._is_free] += offsets
        return np.clip(points, *self._limits, out=points) if clip else points

    def displaced(self, change: np.ndarray) -> np.ndarray:
        """True values. They may be beyond a fit's bounds, but not those of a fixed parameter."""
        point = self.centre + change
        outside = ~self._is_free & (point != point.clip(*self._limits))
        if outside.any():
            name = self.argument_names[outside.argmax()]
            raise InputError(f"the true {name} would be outside its bounds")
        return point

    def padded(self, whitened: np.ndarray) -> np.ndarray:
        """Whitened data, along the last axis, followed by zeros in the priors' rows."""
        if not self.prior.size:
            return whitened
        return np.concatenate([whitened, np.zeros((*whitened.shape[:-1], len(self.prior.T)))], -1)

    def with_priors(self, whitened: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """Whitened predictions at ``offsets``, followed by the priors' rows."""
        return np.hstack([whitened, offsets @ self.prior]) if self.prior.size else whitened

    def reported(self, points: np.ndarray, computed: np.ndarray) -> np.ndarray:
        """The values of ``reported_names``, from the models' arguments and what they computed."""
        return np.delete(self._values(points, computed), np.flatnonzero(~self._is_free), axis=1)

    def excess(self, offsets: np.ndarray) -> np.ndarray:
        """By how much each point breaks each constraint; negative where it holds."""
        if not self._excesses:
            return np.zeros((len(offsets), 0))
        values = self._values(self.arguments(offsets, clip=False), self._unknown)
        with np.errstate(all="ignore"):
            return np.column_stack([excess(values) for excess in self._excesses])

    def allows(self, offsets: np.ndarray) -> np.ndarray:
        inside = ((offsets >= self.lower) & (offsets <= self.upper)).all(axis=1)
        return inside & (self.excess(offsets) <= 0).all(axis=1)

    def boundaries(self, offset: np.ndarray, reach: np.ndarray) -> tuple[str, ...]:
        """The bounds and constraints that a move of one parameter by its ``reach`` would cross."""
        names = [
            f"the {side} bound of {name}" for side in ("lower", "upper") for name in self.names
        ]
        names += [f"the edge of {text}" for text in self.constraints]
        excess = self.excess(offset + np.vstack([np.diag(reach), -np.diag(reach)])).max(axis=0)
        crossed = [*(offset - reach < self.lower), *(offset + reach > self.upper), *(excess > 0)]
        return tuple(compress(names, crossed))

    def describe(self, offset: np.ndarray, *, digits: int = 4) -> str:
        return describe(self.names, self.fiducial + offset, digits)

    @np.errstate(all="ignore")
    def _values(self, points: np.ndarray, computed: np.ndarray) -> np.ndarray:
        values = np.hstack([points, computed + np.zeros((len(points), 1))])
        for formula in self._derived:
            values = np.column_stack([values, formula(values)])
        return values

    def _check_fiducial(self) -> None:
        values = self.reported(self.centre[None], self._unknown)[0]
        for name, value in zip(self.reported_names, values, strict=True):
            if not np.isfinite(value) and not len(self._unknown):
                raise InputError(f"{name} is {value} at the fiducial point")
        excesses = self.excess(np.zeros((1, self.size)))[0]
        for text, excess in zip(self.constraints, excesses, strict=True):
            if np.isnan(excess) and len(self._unknown):
                raise InputError(f"the constraint {text} may not use what a model derives")
            if not excess <= 0:
                raise InputError(f"the fiducial point breaks the constraint {text}")

    def _prior_rows(self, prior: GaussianPrior) -> np.ndarray:
        covariance, names = checked_covariance(prior.covariance), list(prior.names)
        if not len(set(names)) == len(names) == len(covariance):
            raise InputError(f"a prior of {len(covariance)} rows needs as many different names")
        if derived := set(names) & set(self.reported_names[self.size :]):
            raise InputError(
                f"a prior names the derived parameter {derived.pop()}; make it a free parameter"
            )
        if not set(names) & set(self.names):
            raise InputError(f"the prior on {', '.join(names)} names no free parameter")
        if stray := set(means := prior.mean or {}) - set(names):
            raise InputError(f"the prior on {', '.join(names)} has a mean for {stray.pop()!r}")
        centre = dict(zip(self.argument_names, self.centre, strict=True))
        rows = [[float(name == free) for name in names] for free in self.names]
        rows.append([0 if means.get(n) is None else means[n] - centre.get(n, 0) for n in names])
        return Whitening(covariance, keep=[name in centre for name in names])(np.array(rows))


def _check(name: str, parameter: Parameter) -> None:
    lower, upper = parameter.limits
    if not (np.isfinite(parameter.fiducial) and lower <= parameter.fiducial <= upper):
        raise InputError(
            f"the fiducial {name} = {parameter.fiducial:g} is not within [{lower:g}, {upper:g}]"
        )
    if lower == upper and not parameter.fixed:
        raise InputError(f"the bounds of {name} leave it no room; make it a fixed parameter")
    for key, value in (("prior_sigma", parameter.prior_sigma), ("step", parameter.step)):
        if value is not None and not 0 < value < np.inf:
            raise InputError(f"the {key} of {name} must be positive, not {value:g}")
    if parameter.prior_mean is not None and not parameter.prior_sigma:
        raise InputError(f"the prior_mean of {name} needs a prior_sigma")
    if parameter.step and 8 * parameter.step > upper - lower:
        raise InputError(f"the step of {name} must be at most 1/8 of the width of its bounds")
