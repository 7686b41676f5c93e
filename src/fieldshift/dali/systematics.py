"""The forms that a systematic can take. Each is a change of the truth that vanishes at A = 0."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from fieldshift.dali.analysis import Analysis
from fieldshift.dali.formulas import find_name
from fieldshift.dali.model import checked_vector
from fieldshift.errors import InputError

__all__ = ["Contaminated", "Displaced", "Sum", "Systematic", "Within", "effect_of"]


@dataclass(frozen=True)
class Contaminated:
    """The data vector at amplitude 1. The template is this minus the fiducial prediction."""

    data: ArrayLike


@dataclass(frozen=True)
class Displaced:
    """The truth has this parameter, free or fixed, at its fiducial value plus the amplitude."""

    parameter: str


@dataclass(frozen=True)
class Sum:
    """Pairs (weight, systematic). At amplitude A, each part has the amplitude weight × A."""

    parts: Sequence[tuple[float, "Systematic"]]


@dataclass(frozen=True)
class Within:
    """A systematic of only some data points, such as one probe's."""

    points: slice
    systematic: "Systematic"


Systematic = ArrayLike | Contaminated | Displaced | Sum | Within | Callable[[float], ArrayLike]
"""A template s, for Δm = A s; or a function f, for Δm = f(A) − f(0); or one of the classes."""


def effect_of(
    systematic: Systematic, analysis: Analysis, points: slice = slice(None)
) -> Callable[[float], np.ndarray]:
    """From an amplitude to the change of each true parameter, then what is added to the data."""
    names, prediction = analysis.space.argument_names, analysis.prediction[points]

    def added(values: np.ndarray) -> np.ndarray:
        effect = np.zeros(len(names) + len(analysis.prediction))
        effect[len(names) :][points] = values
        return effect

    match systematic:
        case Sum(parts):
            effects = [(weight, effect_of(part, analysis, points)) for weight, part in parts]
            return lambda amplitude: np.sum([f(w * amplitude) for w, f in effects], axis=0)
        case Within(some, part):
            return effect_of(part, analysis, some)
        case Displaced(name):
            unit = added(0 * prediction)
            unit[find_name(name, names)] = 1
            if not any(name in each.names for each in analysis.probes.evaluators):
                raise InputError(f"no model takes {name}, so displacing it would change nothing")
        case Contaminated(data):
            vector = checked_vector(data, len(prediction), "the contaminated data vector")
            unit = added(vector - prediction)
        case _ if callable(systematic):
            value = cache(lambda amplitude: added(_called(systematic, amplitude, len(prediction))))
            offset = min(
                analysis.size_of(value(0)[len(names) :] - x)
                for x in (0, added(prediction)[len(names) :])
            )
            if offset > 0.1:
                raise InputError(
                    "at amplitude 0 a systematic's function must give zero or the fiducial "
                    f"prediction, but it is {offset:.3g}σ from both; count the amplitude from "
                    "where it has no effect"
                )
            return lambda amplitude: value(amplitude) - value(0)
        case _:
            unit = added(checked_vector(systematic, len(prediction), "the template"))
    return lambda amplitude: amplitude * unit


def _called(function: Callable[[float], ArrayLike], amplitude: float, size: int) -> np.ndarray:
    what = f"the systematic at amplitude {amplitude:.10g}"
    try:
        result = function(float(amplitude))
    except Exception as error:
        raise InputError(f"{what} raised {type(error).__name__} ({error})") from error
    return checked_vector(result, size, what)
