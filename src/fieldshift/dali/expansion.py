"""The DALI likelihood, held as whitened model derivatives.

With μ(δ) the whitened Taylor polynomial of the model and Δ the whitened mismatch, Eq. 7 of
Šarčević et al. is −½|Δ − μ(δ)|² up to a constant, so no tensor of rank 6 is ever needed.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fieldshift.dali.monomials import Monomials, monomials

__all__ = ["Expansion"]

BLOCK = 200_000
"""Numbers in one block of monomials, which then stays in the processor's cache."""
TENSORS = {"F": (1, 1), "D1": (1, 2), "D2": (2, 2), "T1": (1, 3), "T2": (2, 3), "T3": (3, 3)}


@dataclass(frozen=True, eq=False)
class Expansion:
    """A cubic model. Its rows are the whitened data, then those of the Gaussian priors."""

    size: int
    """The number of parameters."""
    packed: np.ndarray
    """Whitened derivatives (terms, rows), in the order of ``Monomials``."""

    @property
    def table(self) -> Monomials:
        return monomials(self.size)

    @property
    def first(self) -> np.ndarray:
        """∂μ/∂δ at the fiducial point, (parameters, rows)."""
        return self.packed[: self.size]

    @cached_property
    def fisher(self) -> np.ndarray:
        return self.first @ self.first.T

    @cached_property
    def covariance(self) -> np.ndarray:
        """F⁻¹, by a route that neither the parameters' units nor a narrow degeneracy spoil."""
        lengths = np.linalg.norm(self.first, axis=1)
        root = np.linalg.inv(np.linalg.qr((self.first / lengths[:, None]).T, mode="r"))
        return root @ root.T / np.outer(lengths, lengths)

    @cached_property
    def sigma(self) -> np.ndarray:
        """The marginal Fisher errors."""
        return np.sqrt(np.diag(self.covariance))

    def truncated(self, order: int) -> "Expansion":
        """The Fisher (1), doublet (2) or triplet (3) likelihood."""
        packed = self.packed.copy()
        packed[self.table.rows[order].stop :] = 0
        return Expansion(self.size, packed)

    def projected(self, mismatch: np.ndarray) -> "Expansion":
        """The expansion whose one row is B(δ) = Δ·μ(δ), Eq. 20."""
        return Expansion(self.size, self.packed @ mismatch[:, None])

    def predict(self, offsets: np.ndarray) -> np.ndarray:
        """μ(δ) for points (k, parameters), with the shape (k, rows)."""
        table = self.table
        values = np.empty((len(offsets), self.packed.shape[1]))
        stride = max(BLOCK // table.count, 256)
        for start in range(0, len(offsets), stride):
            powers = table.powers(offsets[start : start + stride])
            powers *= 1 / table.factorials[:, None]
            np.matmul(powers.T, self.packed, out=values[start : start + stride])
        return values

    def log_likelihood(self, offsets: np.ndarray, mismatch: np.ndarray | float = 0) -> np.ndarray:
        """−χ²/2 at points (k, parameters), Gaussian priors included."""
        residuals = self.predict(offsets) - mismatch
        return -np.einsum("kr,kr->k", residuals, residuals) / 2

    def derivative(self, order: int) -> np.ndarray:
        """The full tensor ∂ⁿμ, with the rows on its last axis."""
        return self.packed[self.table.index[order]]

    def bias_tensors(self, mismatch: np.ndarray) -> tuple[np.ndarray, ...]:
        """b_a, b_ab and b_abc of Eq. 8."""
        projections = self.packed @ mismatch
        return tuple(projections[index] for index in self.table.index.values())

    def tensor(self, name: str) -> np.ndarray:
        """``F``, ``D1``, ``D2``, ``T1``, ``T2`` or ``T3`` of Eq. 5. T3 has p⁶ entries."""
        left, right = TENSORS[name]
        product = np.tensordot(self.derivative(left), self.derivative(right), axes=(-1, -1))
        # Both factors are symmetric, so each further index is averaged in among those before it.
        for last in range(left, left + right):
            swapped = (product.swapaxes(axis, last) for axis in range(last))
            product = sum(swapped, start=product) / (last + 1)
        return product
