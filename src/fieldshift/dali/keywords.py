"""How a user's function takes its parameters: as one array, or by name."""

from collections.abc import Callable, Sequence
from functools import partial
from inspect import signature
from typing import Any

import numpy as np

from fieldshift.errors import InputError, unknown

__all__ = ["describe", "of_array"]


def of_array(
    function: Callable, names: Sequence[str], *, alone: bool
) -> tuple[Callable[[np.ndarray], Any], tuple[str, ...]]:
    """The function as one of an array, and the names of that array's last axis.

    Args:
        function: Takes an array of all the ``names``, or some of them as keywords.
        names: Of the parameters that it may be given.
        alone: Whether it is the only model of its forecast. Its one argument is then the array,
            even if that has the name of a parameter.
    """
    try:
        arguments = list(signature(function).parameters.values())
    except (TypeError, ValueError):
        return function, tuple(names)
    named = [a for a in arguments if a.kind in (a.POSITIONAL_OR_KEYWORD, a.KEYWORD_ONLY)]
    needed = [a.name for a in named if a.default is a.empty]
    taken = [name for name in names if any(a.name == name for a in named)]
    any_name = any(a.kind is a.VAR_KEYWORD for a in arguments)
    first = arguments[0] if arguments else None
    if first is None or first.kind in (first.POSITIONAL_ONLY, first.VAR_POSITIONAL):
        return function, tuple(names)
    if first.kind is first.POSITIONAL_OR_KEYWORD:
        is_array = first.name not in names or first.name == "theta"
        is_array |= alone and taken == [first.name] and not any_name
        if (needed == [first.name] and is_array) or not taken:
            return function, tuple(names)
    for name in needed:
        if name not in names:
            raise InputError(f"its argument is an {unknown('parameter', name, names)}")
    taken = list(names) if any_name else taken
    return partial(_by_name, function, taken), tuple(taken)


def describe(names: Sequence[str], values: np.ndarray, digits: int = 10) -> str:
    """A point, for a message."""
    return ", ".join(f"{name} = {x:.{digits}g}" for name, x in zip(names, values, strict=True))


def _by_name(function: Callable, names: list[str], values: np.ndarray) -> Any:
    """For many points, each parameter is a column, which broadcasts against a row of data."""
    columns = values.tolist() if values.ndim == 1 else values.T[..., None]
    return function(**dict(zip(names, columns, strict=True)))
