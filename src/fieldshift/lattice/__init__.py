"""Evaluates expressions on a periodic lattice, without aliasing, on one rank or many."""

from fieldshift.lattice.cost import Cost, estimate_cost
from fieldshift.lattice.lattice import Lattice
from fieldshift.lattice.program import Program
from fieldshift.lattice.resampling import Resampling

__all__ = ["Cost", "Lattice", "Program", "Resampling", "estimate_cost"]
