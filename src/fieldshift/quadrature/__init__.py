"""Kernels of expressions, and their integrals in infinite volume."""

from fieldshift.quadrature.contraction import linear_response
from fieldshift.quadrature.integrals import connected_terms
from fieldshift.quadrature.kernels import Kernels, dependent_operators
from fieldshift.quadrature.rules import radial_rule

__all__ = ["Kernels", "connected_terms", "dependent_operators", "linear_response", "radial_rule"]
