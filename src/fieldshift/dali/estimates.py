"""A solver's best fit or mean for all that is reported, and what a reader must know of it."""

from dataclasses import replace

import numpy as np

from fieldshift.dali.analysis import Analysis
from fieldshift.dali.shifts import Estimate, joined
from fieldshift.dali.solver import Solver

__all__ = ["described", "offset", "remarks"]


def offset(forecast: Analysis, solver: Solver, amplitude: float, estimator: str) -> Estimate:
    """The best fit or the mean, less the fiducial point."""
    if estimator == "map":
        found = solver.maximum(amplitude)
        value = forecast.reported(found.offset[None], exact=solver.effort.true)[0]
        return Estimate(value, np.linalg.norm(found.errors @ forecast.gradients, axis=0), "refit")
    nodes = solver.nodes(amplitude)
    if solver.effort.true:
        values, doubt = forecast.reported.over(nodes.offsets, nodes.weights[0])
    else:
        values, doubt = forecast.reported(nodes.offsets), np.zeros(1)
    mean, error = nodes.average(values)
    width = np.sqrt(nodes.weights[0] @ (values - mean) ** 2)
    lost = ", ".join(np.array(forecast.names)[np.isnan(mean)])
    note = f"{lost} is undefined in part of the posterior; set bounds" if lost else ""
    return Estimate(mean, np.hypot(error, doubt), nodes.method, joined(nodes.note, note), width)


def described(forecast: Analysis, solver: Solver, amplitude: float, estimator: str) -> Estimate:
    """The values themselves, with their ``sigma`` there, χ² at the maximum, and all remarks."""
    peak = solver.maximum(amplitude)
    found = offset(forecast, solver, amplitude, estimator)
    if estimator == "map":
        values, axes = np.linalg.eigh(peak.fisher)
        slopes = axes.T * forecast.expansion.sigma @ forecast.reported.gradients(peak.offset)
        found = replace(found, sigma=np.sqrt(1 / np.maximum(values, 1e-300) @ slopes**2))
    note = joined(found.note, remarks(solver, amplitude, estimator))
    return replace(found, value=forecast.fiducial + found.value, chi2=peak.chi2, note=note)


def remarks(solver: Solver, amplitude: float, estimator: str) -> str:
    """On a maximum at a bound, and on any other that is about as high."""
    main, said = solver.maximum(amplitude), []
    if main.boundaries and estimator == "map":
        said.append(f"the maximum lies on {' and '.join(main.boundaries)}")
    for other in solver.others(amplitude, full=estimator == "mean"):
        if (excess := other.chi2 - main.chi2) < 1:
            kind = "a second, higher maximum" if excess < -1e-6 else "a second maximum"
            place = ", on ".join([solver.unbiased.space.describe(other.offset), *other.boundaries])
            said.append(f"{kind} lies at {place} (Δχ² = {round(excess, 6):+.3g})")
    return joined(*said)
