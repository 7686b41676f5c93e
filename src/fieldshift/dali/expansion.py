"""The DALI likelihood, held as whitened model derivatives.

With μ(δ) the whitened Taylor polynomial of the model and Δ the whitened mismatch, Eq. 7 of
the DALI paper is −½|Δ − μ(δ)|² up to a constant, so no tensor of rank 6 is ever needed.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fieldshift.dali.monomials import Monomials, monomials

__all__ = ["Expansion", "principal_axes"]

BLOCK = 200_000
"""Numbers in one block of monomials, which then stays in the processor's cache."""
TENSORS = {"F": (1, 1), "D1": (1, 2), "D2": (2, 2), "T1": (1, 3), "T2": (2, 3), "T3": (3, 3)}


def principal_axes(root: np.ndarray) -> np.ndarray:
    """The 1σ semi-axes of the ellipsoid of the covariance RᵀR, one a row, the weakest first."""
    sigma = np.linalg.norm(root, axis=0)
    return np.linalg.svd(root / sigma)[0].T @ root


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
    def root(self) -> np.ndarray:
        """R with RᵀR = F⁻¹, by a route that neither units nor a narrow degeneracy spoil."""
        lengths = np.linalg.norm(self.first, axis=1)
        return np.linalg.inv(np.linalg.qr((self.first / lengths[:, None]).T, mode="r")).T / lengths

    @cached_property
    def covariance(self) -> np.ndarray:
        return self.root.T @ self.root

    @cached_property
    def sigma(self) -> np.ndarray:
        """The marginal Fisher errors."""
        return np.linalg.norm(self.root, axis=0)

    @cached_property
    def rounding(self) -> float:
        """Of a prediction one σ away. Along a very narrow degeneracy, huge terms cancel."""
        powers = self.table.powers(self.sigma[None])[:, 0] / self.table.factorials
        return 1e-16 * float(powers @ np.linalg.norm(self.packed, axis=1))

    def along_principal_axes(self, order: int) -> np.ndarray:
        """The size of the term of one order, one σ along each of ``principal_axes``."""
        rows, axes = self.table.rows[order], principal_axes(self.root)
        powers = self.table.powers(axes)[rows].T / self.table.factorials[rows]
        return np.linalg.norm(powers @ self.packed[rows], axis=1)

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

    def derivatives_at(self, offset: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first derivatives (parameters, rows) and the packed second ones, at any point."""
        table, packed = self.table, self.packed
        first = self.first + table.contraction(1, offset) @ packed
        first += table.contraction(1, np.outer(offset, offset) / 2) @ packed
        return first, packed[table.rows[2]] + table.contraction(2, offset) @ packed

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
