"""The posterior with noise: chains on it, its response to the data, and a survey's forecast."""

from fieldshift.likelihood.analysis import Analysis
from fieldshift.likelihood.forecast import Forecast, survey_forecast
from fieldshift.likelihood.langevin import langevin
from fieldshift.likelihood.posterior import FieldPosterior, Likelihood
from fieldshift.likelihood.response import Response
from fieldshift.likelihood.tree import tree_level_sigma
from fieldshift.likelihood.tuning import Sampler, simulation_box, tune

__all__ = [
    "Analysis",
    "FieldPosterior",
    "Forecast",
    "Likelihood",
    "Response",
    "Sampler",
    "langevin",
    "simulation_box",
    "survey_forecast",
    "tree_level_sigma",
    "tune",
]
