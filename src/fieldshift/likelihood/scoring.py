"""Fits a field whose linear field is unknown: Fisher scoring on the marginal likelihood."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from math import ceil, sqrt

import numpy as np

from fieldshift.errors import InputError
from fieldshift.forward import Model
from fieldshift.inference import PowerSpectrum
from fieldshift.likelihood.averaging import correction, lengths, maximum, variances, with_scores
from fieldshift.likelihood.estimate import Coordinates, Estimate
from fieldshift.likelihood.marginal import Checkpoint, FitError, MarginalLikelihood
from fieldshift.likelihood.posterior import DivergedError
from fieldshift.likelihood.tuning import ACCURACY
from fieldshift.measurement import modes_from_grid

__all__ = ["fit_unknown"]

NOISE_PRIOR = 0.1
# The numerical error that is reached, in σ.
TOLERANCE = 0.18
# The share of a scoring step that is taken while climbing, and the most that it may change each of
# the scales α, b1 and the noise by, as a share of it.
DAMPING, LONGEST, SCALES = 0.7, 0.25, [0, 1, -1]
# The rms step, in σ, under which the climb is over, and over which it starts again.
NEAR, FAR = 1.2, 2
# The change of α, as a share, after which a rough R is measured again.
STALE = 0.2
# The steps that a run scores in the climb, and at most in burn-ins.
CLIMBING, MOST = 32, 12
MOST_RUNS = 40
# How far from the maximum its shape is probed, in σ, with how many scored steps, and the factor by
# which the slope may be off.
PROBE, PROBING, SLOPE = 1.5, 48, 3


def fit_unknown(
    model: Model,
    data: np.ndarray,
    power: PowerSpectrum,
    *,
    centres: Mapping[str, float],
    priors: Mapping[str, float] | None = None,
    accuracy: float = ACCURACY,
    tolerance: float = TOLERANCE,
    seed: int = 1,
    resume: Checkpoint | None = None,
    report: Callable[[Checkpoint, float], None] = lambda checkpoint, done: None,
) -> Estimate:
    """The maximum of the likelihood with the linear field marginalized, times the priors.

    The estimate's ``model`` is F of one sample of the linear field.

    Args:
        model: F.
        data: The modes of d, on ``model.data``.
        power: The spectrum of δ at α = 1.
        centres: Where the fit starts, and the priors' centres, by name. ``noise`` is required, in
            (Mpc/h)³. α and b1 default to 1, and the others to 0.
        priors: The σ of Gaussian priors, by name. 0 fixes a parameter. The noise's defaults to 10%.
        accuracy: The relative numerical error of σ(α).
        tolerance: The numerical error of every value, in its σ.
        seed: Of the chains, and of the mocks that measure the Fisher matrix.
        resume: The last checkpoint of the same fit, to carry on from.
        report: Called after each run of the chains, with a checkpoint and the share that is done.
    """
    if not centres.get("noise", 0) > 0:
        raise InputError("a fit with unknown initial conditions needs a `noise` above 0")
    priors = {"noise": NOISE_PRIOR * centres["noise"], **(priors or {})}
    space = Coordinates(model, centres, priors, ("noise",))
    marginal = MarginalLikelihood(model, data, power, space, accuracy, seed)
    try:
        at = resume or marginal.start()
        while (excess := _excess(marginal, at, tolerance)) > 1 or not _has_sigma(marginal, at):
            report(at, 0.4 + 0.5 / max(excess, 1) if at.is_near else 0.4 * at.runs / (at.runs + 3))
            if at.runs >= MOST_RUNS:
                raise FitError("the fit did not converge")
            if at.values[0] < space.centres[0] / 5:
                raise FitError(
                    "α runs towards 0: the field is too small or too Gaussian to give it"
                )
            if excess <= 1:
                at = maximum(marginal, marginal.with_fisher(at, accurate=True))
            elif abs(at.values[0] / at.fisher_at - 1) > STALE:
                at = marginal.with_fisher(at, accurate=False)
            else:
                at = _advanced(marginal, at, tolerance)
        report(at, 0.9)
        if space.is_free[0]:
            _require_gaussian(marginal, at)
    except (FitError, DivergedError) as error:
        doubt = str(error) if isinstance(error, FitError) else "a chain diverged; lower the cutoff"
        return Estimate.failed(space.names, np.zeros_like(data), doubt)
    errors = np.sqrt(variances(marginal, at).sum(axis=0))
    signal = marginal.signal(at.values, modes_from_grid(model.linear, at.linear))
    return Estimate(space.names, at.values, errors, marginal.covariance(at, at.values), signal)


def _has_sigma(marginal: MarginalLikelihood, at: Checkpoint) -> bool:
    """σ can be proportional to the α at which it is measured, so that must be the result's."""
    return at.is_accurate and abs(at.values[0] / at.fisher_at - 1) < marginal.accuracy


def _advanced(marginal: MarginalLikelihood, at: Checkpoint, tolerance: float) -> Checkpoint:
    """After one run of the chains, and a step from its score."""
    space, counts = marginal.space, (CLIMBING, 0)
    if at.is_near:
        counts = lengths(at, _shares(marginal, at, tolerance), most=MOST * at.burn_in)
    try:
        scores, halvings, linear = marginal.scores(at, at.values, *counts)
    except DivergedError:
        return _shortened(replace(at, runs=at.runs + MOST_RUNS // 10))
    at = replace(at, linear=linear, halvings=np.vstack([at.halvings, halvings]), runs=at.runs + 1)
    step = marginal.step(at, at.values, scores.mean(axis=0) + correction(at))
    free = space.is_free
    covariance = marginal.covariance(at, at.values)[np.ix_(free, free)]
    distance = sqrt(step[free] @ np.linalg.solve(covariance, step[free]) / free.sum())
    reach = np.abs(step[SCALES] / at.values[SCALES]).max() / LONGEST

    if at.is_near and distance < FAR and reach < FAR:
        at = maximum(marginal, with_scores(marginal, at, scores))
        return _shortened(at) if _shares(marginal, at, tolerance)[2].max() > 0.5 else at

    step /= max(reach, 1 / DAMPING)
    at = replace(at, values=space.moved(at.values, step), scores=scores[:0], places=scores[:0])
    if at.is_near or distance > NEAR:
        return at
    return replace(at, **vars(marginal.dynamics(at.values)), is_near=True)


def _shortened(at: Checkpoint) -> Checkpoint:
    """With a shorter Langevin step, and none of the samples that the longer one gave."""
    step, burn_in, none = at.step / sqrt(2), ceil(at.burn_in * sqrt(2)), at.scores[:0]
    return replace(at, step=step, burn_in=burn_in, scores=none, places=none, halvings=none)


def _shares(marginal: MarginalLikelihood, at: Checkpoint, tolerance: float) -> np.ndarray:
    """The ``variances`` of the free parameters, over the sum that is allowed."""
    if not len(at.scores):
        return np.full((4, 1), np.inf)
    free, allowed = marginal.space.is_free, tolerance**2 * marginal.covariance(at, at.values)
    return variances(marginal, at)[:, free] / np.diag(allowed)[free]


def _excess(marginal: MarginalLikelihood, at: Checkpoint, tolerance: float) -> float:
    """The largest numerical variance of a parameter, over that which is allowed."""
    return _shares(marginal, at, tolerance).sum(axis=0).max()


def _require_gaussian(marginal: MarginalLikelihood, at: Checkpoint) -> None:
    """On both sides of the maximum, a scoring step must lead about the whole way back."""
    along = marginal.covariance(at, at.values)[0]
    sigma = sqrt(along[0])
    if 2 * sigma > at.values[0]:
        raise FitError(
            "the likelihood is far from Gaussian, as α is under 2σ from 0; it needs a larger box, "
            "a higher cutoff or priors"
        )

    def step(side: float) -> float:
        """All have the same random numbers, so that their differences are precise."""
        values = marginal.space.moved(at.values, side * along / sigma)
        return marginal.step(at, values, marginal.scores(at, values, PROBING)[0].mean(axis=0))[0]

    at_maximum = step(0)
    for side in PROBE, -PROBE:
        slope = (at_maximum - step(side)) / (side * sigma)
        if not 1 / SLOPE < slope < SLOPE:
            raise FitError(
                f"the likelihood is far from Gaussian: at {side:+g}σ in α its slope is "
                f"{slope:.2g} times a Gaussian's"
            )
