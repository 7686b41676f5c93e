"""Noise-free mock galaxy fields, and the marginalized posterior of their bias and σ8.

After Schmidt (2025), sections 2 to 4. Start with ``ForwardModel``.
"""

from fieldshift.inference.fisher import solve_map
from fieldshift.posterior.ascent import NoMaximum
from fieldshift.posterior.fit import Fit, fit_coefficients, fit_physical, maximize
from fieldshift.posterior.forward import ForwardModel, NotSingleValued
from fieldshift.posterior.marginal import Posterior
from fieldshift.posterior.paired import MeasuredShift, mean_curvature, measure_shift
from fieldshift.posterior.parameters import (
    Parameters,
    free_coefficients,
    physical_coefficients,
    physical_parameters,
    spectrum_fisher,
)
from fieldshift.posterior.relations import LeadingOrder, linear_map

__all__ = [
    "Fit",
    "ForwardModel",
    "LeadingOrder",
    "MeasuredShift",
    "NoMaximum",
    "NotSingleValued",
    "Parameters",
    "Posterior",
    "fit_coefficients",
    "fit_physical",
    "free_coefficients",
    "linear_map",
    "maximize",
    "mean_curvature",
    "measure_shift",
    "physical_coefficients",
    "physical_parameters",
    "solve_map",
    "spectrum_fisher",
]
