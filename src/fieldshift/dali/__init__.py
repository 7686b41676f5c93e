"""Parameter bias beyond the Fisher approximation, checked against the true model.

After the paper "Non-Gaussian Parameter Bias: Formalism and Validation". Start with
``Forecast(model, parameters, covariance).shift(template)``.
"""

from fieldshift.dali.bias import Bias
from fieldshift.dali.derivatives.differentiate import Derivatives
from fieldshift.dali.expansion import Expansion
from fieldshift.dali.forecast import Forecast
from fieldshift.dali.model import Model
from fieldshift.dali.parameters import GaussianPrior, Parameter
from fieldshift.dali.posterior import NoAnswer
from fieldshift.dali.probes import Probe
from fieldshift.dali.requirement import Requirement
from fieldshift.dali.shifts import Approximation, Estimate, Shift, fisher_distance, fractional_error
from fieldshift.dali.systematics import Contaminated, Displaced, Sum, Within

__all__ = [
    "Approximation",
    "Bias",
    "Contaminated",
    "Derivatives",
    "Displaced",
    "Estimate",
    "Expansion",
    "Forecast",
    "GaussianPrior",
    "Model",
    "NoAnswer",
    "Parameter",
    "Probe",
    "Requirement",
    "Shift",
    "Sum",
    "Within",
    "fisher_distance",
    "fractional_error",
]
