"""The packed order of symmetric derivatives: one row for each a, each a ≤ b and each a ≤ b ≤ c."""

from functools import cache
from itertools import combinations_with_replacement, permutations
from math import factorial, prod

import numpy as np
import scipy

__all__ = ["Monomials", "monomials"]


class Monomials:
    """Index tables for polynomials of degree 1 to 3 in ``size`` variables."""

    def __init__(self, size: int) -> None:
        self.size = size
        by_order = [list(combinations_with_replacement(range(size), n)) for n in (1, 2, 3)]
        self.terms = [term for terms in by_order for term in terms]
        self.count = len(self.terms)
        self.factorials = np.array(
            [prod(factorial(term.count(axis)) for axis in set(term)) for term in self.terms]
        )
        self.axes = {n: np.array(terms).T for n, terms in enumerate(by_order, 1)}
        """The indices a, b, … of each row of an order."""
        self.rows: dict[int, slice] = {}
        self.index: dict[int, np.ndarray] = {}
        """The row of each entry of a full tensor, so that ``packed[index[n]]`` unpacks order n."""
        start = 0
        for order, axes in self.axes.items():
            stop = start + axes.shape[1]
            self.rows[order] = slice(start, stop)
            self.index[order] = np.empty((size,) * order, dtype=np.intp)
            for permuted in permutations(axes):
                self.index[order][permuted] = np.arange(start, stop)
            start = stop

    def powers(self, offsets: np.ndarray) -> np.ndarray:
        """The products δᵃ, δᵃδᵇ and δᵃδᵇδᶜ of points (k, size), with the shape (count, k)."""
        values = np.empty((self.count, len(offsets)))
        values[: self.size] = offsets.T
        row = self.size
        for lower in (1, 2):
            # The terms that start with a are δᵃ times a tail of the order below.
            stop = self.rows[lower].stop
            for axis in range(self.size):
                tail = values[self.index[lower][(axis,) * lower] : stop]
                np.multiply(values[axis], tail, out=values[row : row + len(tail)])
                row += len(tail)
        return values

    def pack(self, tensor: np.ndarray) -> np.ndarray:
        """Weights w such that w · packed is the full contraction with ``tensor``."""
        index = self.index[tensor.ndim]
        return np.bincount(index.ravel(), tensor.ravel(), minlength=self.count)

    def contraction(self, order: int, tensor: np.ndarray) -> "scipy.sparse.csr_array":
        """The matrix that contracts ``tensor`` into packed derivatives and leaves ``order``."""
        columns = self.index[order + tensor.ndim][tuple(self.axes[order])]
        weights = np.tile(tensor.ravel(), len(columns))
        starts = tensor.size * np.arange(len(columns) + 1)
        return scipy.sparse.csr_array(
            (weights, columns.ravel(), starts), shape=(len(columns), self.count)
        )


@cache
def monomials(size: int) -> Monomials:
    return Monomials(size)
