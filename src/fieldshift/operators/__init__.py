"""Bias operators as expressions in the linear field. Nothing here knows of grids."""

from fieldshift.operators.calculus import derivative, transpose
from fieldshift.operators.catalogue import (
    CATALOGUE,
    SECOND_ORDER,
    THIRD_ORDER,
    build_operators,
    input_fields,
)
from fieldshift.operators.expression import (
    Expression,
    delta,
    field,
    inverse_laplacian,
    laplacian,
    partial,
)

__all__ = [
    "CATALOGUE",
    "SECOND_ORDER",
    "THIRD_ORDER",
    "Expression",
    "build_operators",
    "delta",
    "derivative",
    "field",
    "input_fields",
    "inverse_laplacian",
    "laplacian",
    "partial",
    "transpose",
]
