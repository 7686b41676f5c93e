"""One field's likelihood with the linear field marginalized: its score and its Fisher matrix."""

from dataclasses import dataclass, replace
from math import sqrt
from typing import Literal

import numpy as np

from fieldshift.errors import InputError
from fieldshift.forward import Model
from fieldshift.forward.terms import Terms
from fieldshift.inference import PowerSpectrum
from fieldshift.lattice import Lattice
from fieldshift.likelihood.analysis import Analysis
from fieldshift.likelihood.estimate import Coordinates
from fieldshift.likelihood.forecast import Forecaster
from fieldshift.likelihood.goal import Goal
from fieldshift.likelihood.posterior import Likelihood
from fieldshift.likelihood.score import FRICTION, Run, ScoreChains
from fieldshift.likelihood.tuning import Dynamics, simulation_box, tune, tune_dynamics
from fieldshift.measurement import grid_from_modes, modes_from_grid
from fieldshift.operators import SECOND_ORDER, build_operators

__all__ = ["Checkpoint", "FitError", "MarginalLikelihood"]

# The mocks, with all rows and with one, of a Fisher matrix that only guides the steps.
ROUGH = np.array([1, 2])
# The volume, in small boxes, from which an accurate R costs less than a few runs of the chains.
LARGE = 10
# Far from any realization that made the data.
FIRST_REALIZATION = 2**24
UNSETTLED = "the chains do not converge; lower the cutoff"


class FitError(ArithmeticError):
    """Nothing can be quoted. The message says why."""


@dataclass(frozen=True)
class Checkpoint(Dynamics):
    """All that a fit needs to carry on, with its chains' settings.

    Attributes:
        values: The physical parameters.
        linear: The whitened linear field, on a grid.
        residual: The last run's mean residual, on a grid; empty before the first.
        scores: Samples of the score at those values, in the scaled parameters, one a row.
        halvings: Samples of how much half the Langevin step changes the score.
        fisher: R, in the scaled parameters.
        fisher_at: The α at which R was measured.
        is_accurate: Whether R is that of the maximum, to the fit's accuracy.
        is_near: Whether the climb is over.
        runs: How many runs of the chains there have been.
    """

    values: np.ndarray
    linear: np.ndarray
    residual: np.ndarray
    scores: np.ndarray
    halvings: np.ndarray
    fisher: np.ndarray
    fisher_at: float = 1
    is_accurate: bool = False
    is_near: bool = False
    runs: int = 0


class MarginalLikelihood:
    """The arguments are those of ``fit_unknown``."""

    def __init__(
        self,
        model: Model,
        data: np.ndarray,
        power: PowerSpectrum,
        space: Coordinates,
        accuracy: float,
        seed: int,
    ) -> None:
        self.space, self._accuracy = space, accuracy
        self._model, self._data, self._power, self._seed = model, data, power, seed
        self._small = _small_model(model)
        self.is_large = model.data.volume > LARGE * self._small.data.volume
        self._quadratic = Terms(model.linear, build_operators(SECOND_ORDER), {})

    def start(self) -> Checkpoint:
        """At the priors' centres, but with the b1 that gives the data's power."""
        values, model, lattice = self.space.centres.copy(), self._model, self._model.data
        weight = lattice.radial(lambda k: 1 / self._power(k))
        noise = lattice.sum_over_modes(weight) * values[-1] / lattice.volume
        if not (signal := lattice.gram(self._data, self._data, weight=weight) - noise) > 0:
            raise InputError(f"the field has less power than the noise, {values[-1]:g} (Mpc/h)³")
        linear = model.linear.white_noise(self._seed, FIRST_REALIZATION, phases_only=True)
        for _ in range(4 * self.space.is_free[1]):
            mock = self.signal(values, linear)
            values[1] *= sqrt(signal / lattice.gram(mock, mock, weight=weight))
        dynamics, none = self.dynamics(values), np.empty((0, len(values)))
        filtered = grid_from_modes(model.linear, self._chains(dynamics, values).filtered)
        at = Checkpoint(
            **vars(dynamics),
            values=values,
            linear=filtered,
            residual=none,
            scores=none,
            halvings=none,
            fisher=none,
        )
        return self.with_fisher(at, values, accurate=False)

    def dynamics(self, values: np.ndarray) -> Dynamics:
        """The settings of chains in the data's own box."""
        likelihood = self._likelihood(self._model, values)
        dynamics = tune_dynamics(likelihood, seed=self._seed, friction=FRICTION)
        if not dynamics.forgets:
            raise FitError(UNSETTLED)
        return dynamics

    def with_fisher(self, at: Checkpoint, values: np.ndarray, *, accurate: bool) -> Checkpoint:
        """With R at ``values``, from a forecast in the small box."""
        space, lattice, alpha = self.space, self._model.data, float(values[0])
        likelihood = self._likelihood(self._small, values)
        priors = {name: s / alpha if name == "alpha" else s for name, s in space.priors.items()}
        analysis = Analysis(space.names, lattice.volume, priors=priors)
        sampler = tune(likelihood, seed=self._seed, accuracy=self._accuracy)
        if accurate:
            forecaster = Forecaster(likelihood, analysis, sampler, self._seed)
            forecast = forecaster.finish(forecaster.pilot(), Goal(self._accuracy))
            if not forecast.converged:
                raise FitError(UNSETTLED)
            fitted, is_sound = forecast.fisher, forecast.accurate[0]
        else:
            # Short chains will do. New mocks each time keep one bad estimate from recurring.
            half = 2 * -(-sampler.steps // 4)
            short = replace(sampler, burn_in=half, steps=half)
            forecaster = Forecaster(likelihood, analysis, short, self._seed + 1 + at.runs)
            fitted, is_sound = forecaster.pilot(ROUGH).fisher(analysis), True
        if not (is_sound and _is_positive(fitted + analysis.precision)):
            if not accurate:
                return self.with_fisher(at, values, accurate=True)
            raise FitError("some parameters are too degenerate to measure; give them `priors`")
        # Each rank measures it alone, and all must then take the same steps.
        fitted = lattice.sum_over_ranks(fitted) / lattice.ranks
        to_scaled = self._to_scaled(values)[space.is_free]
        fisher = to_scaled.T @ fitted @ to_scaled
        return replace(at, fisher=fisher, fisher_at=alpha, is_accurate=accurate)

    def scores(self, at: Checkpoint, values: np.ndarray, count: int, halved: int = 0) -> Run:
        """What ``ScoreChains`` gives, in the scaled parameters, and with the fields on grids."""
        linear, data = self._model.linear, self._model.data
        residual = modes_from_grid(data, at.residual) if at.residual.size else None
        run = self._chains(at, values, residual)(
            modes_from_grid(linear, at.linear),
            (self._seed, FIRST_REALIZATION + 1 + at.runs),
            burn_in=at.burn_in,
            steps=count,
            halved=halved,
        )
        to_scaled = self._to_scaled(values)
        grids = grid_from_modes(linear, run.linear), grid_from_modes(data, run.residual)
        return Run(run.scores @ to_scaled, run.halvings @ to_scaled, *grids)

    def frequency(self, at: Checkpoint) -> float:
        """The highest that the chains meet where they are, with the data's own densest peak."""
        return self._chains(at, at.values).frequency(modes_from_grid(self._model.linear, at.linear))

    def response(self, at: Checkpoint, values: np.ndarray) -> np.ndarray:
        """Takes a change of the score to that of the physical parameters at the maximum."""
        return self.space.jacobian(values).T @ self.covariance(at, values)

    def step(self, at: Checkpoint, values: np.ndarray, score: np.ndarray) -> np.ndarray:
        """The scoring step from ``values``, where the score is ``score``, with the priors."""
        return score @ self.response(at, values) + self.space.pull(values) @ self.covariance(
            at, values
        )

    def signal(self, values: np.ndarray, linear: np.ndarray) -> np.ndarray:
        """F, from the modes of a whitened linear field."""
        likelihood = self._likelihood(self._model, values)
        return self._model(likelihood.amplitude * linear, likelihood.theta[:-1])

    def covariance(self, at: Checkpoint, values: np.ndarray) -> np.ndarray:
        """That of the physical parameters, taking R to be constant in the scaled ones."""
        jacobian = self.space.jacobian(values)
        return self.space.covariance(jacobian @ at.fisher @ jacobian.T)

    def _likelihood(self, model: Model, values: np.ndarray) -> Likelihood:
        """One whose truth is ``values``. Its own α is in units of theirs."""
        alpha, *others, noise = values.tolist()
        truth = dict(zip(model.parameters[1:], others, strict=True))
        return Likelihood(model, self._power.grown(alpha), noise=noise, truth=truth)

    def _to_scaled(self, values: np.ndarray) -> np.ndarray:
        """Takes a gradient in the parameters of ``_likelihood`` to one in the scaled ones."""
        matrix = np.linalg.inv(self.space.jacobian(values)).T
        matrix[0] /= values[0]
        return matrix

    def _chains(
        self, dynamics: Dynamics, values: np.ndarray, residual: np.ndarray | None = None
    ) -> ScoreChains:
        likelihood = self._likelihood(self._model, values)
        return ScoreChains(likelihood, self._data, values[-1], self._quadratic, dynamics, residual)


def _is_positive(matrix: np.ndarray) -> bool:
    return bool(np.isfinite(matrix).all() and np.linalg.eigvalsh(matrix).min() > 0)


def _small_model(model: Model) -> Model:
    """The same model, in the box where R is measured."""
    box = simulation_box(model.data.cutoff, model.linear.cutoff)
    if box >= model.data.box:
        return model
    precision: Literal["single", "double"] = "single" if model.data.real == "f4" else "double"
    linear, data = (
        Lattice(box=box, cutoff=each.cutoff, precision=precision)
        for each in (model.linear, model.data)
    )
    options = {key: getattr(model, key) for key in ("redshift_space", "epsilon", "refinement")}
    return type(model)(linear, data, model.kept, **options)
