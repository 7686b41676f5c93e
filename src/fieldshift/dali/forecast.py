"""Where users start: an analysis that can be asked about any systematic."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from fieldshift.dali.analysis import Analysis
from fieldshift.dali.bias import Bias
from fieldshift.dali.cuts import SafeCut, find_safe_cut
from fieldshift.dali.shifts import Shift
from fieldshift.dali.systematics import Systematic, effect_of
from fieldshift.dali.yardsticks import Goal
from fieldshift.errors import InputError

__all__ = ["Forecast"]


class Forecast(Analysis):
    """Takes the model's derivatives once, and then answers for any systematic.

    Its arguments are those of ``Analysis``.
    """

    def shift(
        self, systematic: Systematic, amplitude: float = 1, *, estimator: str = "map"
    ) -> Shift:
        """The true model's shift, with the approximations beside it.

        Args:
            systematic: A template in the units of the data, a function of the amplitude,
                ``Contaminated``, ``Displaced``, ``Sum`` or ``Within``.
            amplitude: Multiplies the template, or is passed to the function.
            estimator: ``map`` for the best fit, or ``mean`` for the posterior mean.
        """
        return self.bias(systematic).shift(amplitude, estimator=estimator)

    def bias(self, systematic: Systematic) -> Bias:
        """A systematic's effect, to ask at many amplitudes or for samples and requirements."""
        return Bias(self, effect_of(systematic, self))

    @cached_property
    def unbiased(self) -> Bias:
        """No systematic at all. Its ``fit`` is that of the data."""
        return self.bias(0 * self.prediction)

    def joint(self, shift: Shift, names: Sequence[str]) -> float:
        """The ``shift`` of the parameters ``names`` together, in σ of their Fisher ellipse."""
        return Goal.of([names], 1, "fisher").level(self, shift).size

    def safe_cut(
        self,
        systematic: Systematic,
        scales: ArrayLike,
        parameters: Sequence[str | Sequence[str]],
        *,
        amplitude: float = 1,
        angles: bool = False,
        fraction: float = 0.3,
        sigma: str = "auto",
    ) -> SafeCut:
        """The most generous scale cut at which the best fit meets a requirement.

        Args:
            systematic: As for ``shift``.
            scales: The ℓ or k of each data point, or NaN for one that is never cut.
            parameters: As for ``Bias.requirement``, like ``fraction`` and ``sigma``.
            amplitude: Of the systematic.
            angles: Whether the scales are angles or distances, of which the smallest are cut.
        """
        if (scales := np.asarray(scales, dtype=float)).shape != self.kept.shape:
            raise InputError(f"there are {scales.size} scales for {len(self.kept)} data points")
        bias, goal = self.bias(systematic), Goal.of(parameters, fraction, sigma)
        return find_safe_cut(bias, amplitude, scales, -1 if angles else 1, goal)
