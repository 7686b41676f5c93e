"""Where users start: an analysis that can be asked about any systematic."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from fieldshift.dali.analysis import Analysis
from fieldshift.dali.bias import Bias
from fieldshift.dali.distances import joint_shift
from fieldshift.dali.formulas import find_name
from fieldshift.dali.shifts import Shift
from fieldshift.dali.systematics import Systematic, mismatch_function

__all__ = ["Forecast"]


class Forecast(Analysis):
    """Takes the model's derivatives once, and then answers for any systematic.

    Its arguments are those of ``Analysis``.
    """

    def shift(
        self, systematic: Systematic, amplitude: float = 1, *, estimator: str = "map"
    ) -> Shift:
        """The true model's shift, inferred minus true, with the approximations beside it.

        Args:
            systematic: A template in the units of the data, a function of the amplitude,
                ``Contaminated`` or ``Sum``.
            amplitude: Multiplies the template, or is passed to the function.
            estimator: ``map`` for the best fit, or ``mean`` for the posterior mean.
        """
        return self.bias(systematic).shift(amplitude, estimator=estimator)

    def bias(self, systematic: Systematic) -> Bias:
        """A systematic's effect, to ask at many amplitudes or for samples and requirements."""
        mismatch = mismatch_function(systematic, self.derivatives.prediction, self.whiten)
        return Bias(self, self.solver(lambda a: self.space.padded(mismatch(a)), "true"))

    def joint(self, shift: Shift, names: Sequence[str]) -> float:
        """The ``shift`` of the parameters ``names`` together, in σ of their marginal ellipse."""
        columns = [find_name(name, self.names) for name in names]
        return joint_shift(shift.value[columns], self.covariance[np.ix_(columns, columns)])

    @cached_property
    def unbiased(self) -> Bias:
        """No systematic at all."""
        return Bias(self, self.unbiased_solver)
