"""Kernels of expressions, and their integrals in infinite volume."""

from fieldshift.quadrature.contraction import linear_response
from fieldshift.quadrature.infrared import diverges
from fieldshift.quadrature.integrals import connected_terms
from fieldshift.quadrature.kernels import Kernels, dependent_operators, is_isotropic, kernel_size
from fieldshift.quadrature.rules import Spectrum, radial_rule

__all__ = [
    "Kernels",
    "Spectrum",
    "connected_terms",
    "dependent_operators",
    "diverges",
    "is_isotropic",
    "kernel_size",
    "linear_response",
    "radial_rule",
]
