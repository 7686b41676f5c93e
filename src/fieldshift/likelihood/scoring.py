"""Fits a field whose linear field is unknown: Fisher scoring on the marginal likelihood."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from math import ceil, sqrt

import numpy as np

from fieldshift.errors import InputError
from fieldshift.forward import Model
from fieldshift.inference import PowerSpectrum
from fieldshift.likelihood.averaging import correction, lengths, variances
from fieldshift.likelihood.estimate import Coordinates, Estimate
from fieldshift.likelihood.marginal import Checkpoint, FitError, MarginalLikelihood
from fieldshift.likelihood.posterior import DivergedError
from fieldshift.likelihood.summit import Summit
from fieldshift.likelihood.tuning import ACCURACY, PHASE
from fieldshift.measurement import modes_from_grid

__all__ = ["fit_unknown"]

NOISE_PRIOR = 0.1
# The numerical error that is reached, in σ.
TOLERANCE = 0.19
# The share of a scoring step that is taken while climbing, and the most that it may change each of
# the scales α, b1 and the noise by, as a share of it.
DAMPING, LONGEST, SCALES = 0.7, 0.25, [0, 1, -1]
# The rms step, in σ, under which the climb is over, and under which the score is measured in place.
NEAR, CLOSE = 1.2, 0.8
# The share of the allowed variance that goes to that measurement.
MEASURING = 0.8
# The steps that a run scores in the climb, and at most in burn-ins.
CLIMBING, MOST = 32, 12
MOST_RUNS = 40
# The Langevin step times the highest frequency, over which the step is shortened.
UNSTABLE = 1.65
# The share of the allowed variance that the step's bias may take before it is shortened too.
BIASED = 0.65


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
        while True:
            at = _measured(marginal, at, tolerance * sqrt(MEASURING), report)
            summit = Summit(marginal, at)
            values, errors = summit.maximum(tolerance / 2)
            if (errors <= tolerance * np.sqrt(np.diag(marginal.covariance(at, values)))).all():
                break
            at = replace(at, values=values, scores=at.scores[:0], is_accurate=False)
        if space.is_free[0]:
            summit.require_gaussian(values)
        # σ can be proportional to the α at which it is measured.
        if abs(values[0] / at.fisher_at - 1) > accuracy:
            at = marginal.with_fisher(at, values, accurate=True)
    except (FitError, DivergedError) as error:
        doubt = str(error) if isinstance(error, FitError) else "a chain diverged; lower the cutoff"
        return Estimate.failed(space.names, np.zeros_like(data), doubt)
    signal = marginal.signal(at.values, modes_from_grid(model.linear, at.linear))
    return Estimate(space.names, values, errors, marginal.covariance(at, values), signal)


def _measured(
    marginal: MarginalLikelihood,
    at: Checkpoint,
    tolerance: float,
    report: Callable[[Checkpoint, float], None],
) -> Checkpoint:
    """Near the maximum, with the score there measured to the tolerance, and an accurate R."""
    while (excess := _shares(marginal, at, tolerance).sum(axis=0).max()) > 1 or not at.is_accurate:
        report(at, 0.3 + 0.5 / max(excess, 1) if at.is_near else 0.3 * at.runs / (at.runs + 3))
        if at.runs >= MOST_RUNS:
            raise FitError("the fit did not converge")
        if at.values[0] < marginal.space.centres[0] / 5:
            raise FitError("α runs towards 0: the field is too small or too Gaussian to give it")
        if excess <= 1:
            step = marginal.step(at, at.values, at.scores.mean(axis=0) + correction(at))
            at = marginal.with_fisher(at, _damped(marginal, at, step, 1), accurate=True)
        else:
            at = _advanced(marginal, at, tolerance)
    report(at, 0.85)
    return at


def _advanced(marginal: MarginalLikelihood, at: Checkpoint, tolerance: float) -> Checkpoint:
    """After one run of the chains, and a step from its score."""
    space, counts = marginal.space, (CLIMBING, 0)
    # A step that is just too long gives a wrong score without making the chain diverge.
    if (phase := at.step * marginal.frequency(at)) > UNSTABLE:
        at = _shortened(at, phase / PHASE)
    if at.is_near:
        counts = lengths(at, _shares(marginal, at, tolerance), most=MOST * at.burn_in)
    try:
        run = marginal.scores(at, at.values, *counts)
    except DivergedError:
        return _shortened(replace(at, runs=at.runs + MOST_RUNS // 10))
    scores, halvings = np.vstack([at.scores, run.scores]), np.vstack([at.halvings, run.halvings])
    at = replace(at, scores=scores, halvings=halvings, runs=at.runs + 1)
    at = replace(at, linear=run.linear, residual=run.residual)
    step, free = marginal.step(at, at.values, scores.mean(axis=0) + correction(at)), space.is_free
    covariance = marginal.covariance(at, at.values)[np.ix_(free, free)]
    distance = sqrt(step[free] @ np.linalg.solve(covariance, step[free]) / free.sum())

    # Once a second run has begun there, only a clear miss moves the point.
    if at.is_near and distance < (CLOSE if len(scores) == counts[0] else NEAR):
        return _shortened(at) if _shares(marginal, at, tolerance)[2].max() > BIASED else at
    at = replace(at, values=_damped(marginal, at, step, DAMPING), scores=scores[:0])
    if not at.is_near and distance <= NEAR:
        at = replace(at, **vars(marginal.dynamics(at.values)), is_near=True)
    # R can change threefold within 2σ, and steps with an old one may circle the maximum for ever.
    # Near it R also decides how long the chains run, so a good one pays in a large box.
    at = marginal.with_fisher(at, at.values, accurate=at.is_near and marginal.is_large)
    return replace(at, is_accurate=False)


def _damped(
    marginal: MarginalLikelihood, at: Checkpoint, step: np.ndarray, share: float
) -> np.ndarray:
    """The values after that share of a step, or less if it would change a scale by too much."""
    reach = np.abs(step[SCALES] / at.values[SCALES]).max() / LONGEST
    return marginal.space.moved(at.values, step / max(reach, 1 / share))


def _shortened(at: Checkpoint, factor: float = 2**0.5) -> Checkpoint:
    """With a shorter Langevin step, and none of the samples that the longer one gave."""
    step, burn_in, none = at.step / factor, ceil(at.burn_in * factor), at.scores[:0]
    return replace(at, step=step, burn_in=burn_in, scores=none, halvings=none)


def _shares(marginal: MarginalLikelihood, at: Checkpoint, tolerance: float) -> np.ndarray:
    """The ``variances`` of the free parameters, over the sum that is allowed."""
    if not len(at.scores):
        return np.full((3, 1), np.inf)
    free, allowed = marginal.space.is_free, tolerance**2 * marginal.covariance(at, at.values)
    return variances(marginal, at, at.values)[:, free] / np.diag(allowed)[free]
