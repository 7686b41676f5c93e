"""Field-level inference: the matrix A and the shifts that follow from it."""

from fieldshift.inference.ensemble import lattice_fisher, quadrature_fisher
from fieldshift.inference.fisher import FisherMatrix, omission_shifts
from fieldshift.inference.power import PowerSpectrum

__all__ = [
    "FisherMatrix",
    "PowerSpectrum",
    "lattice_fisher",
    "omission_shifts",
    "quadrature_fisher",
]
