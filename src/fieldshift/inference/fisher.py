"""The matrix A, and the shifts from leaving operators out of the model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fieldshift.statistics import jackknife

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["FisherMatrix", "omission_shifts"]

Names = Sequence[str]


@dataclass(frozen=True, eq=False)
class FisherMatrix:
    """Independent estimates of A for the whole box, of shape (estimates, operators, operators)."""

    names: tuple[str, ...]
    data_term: np.ndarray
    jacobian_term: np.ndarray | None
    epsilon: float
    """⟨δ²⟩, the expansion parameter: A is the posterior's curvature to leading order in it."""

    @property
    def total(self) -> np.ndarray:
        return self.data_term if self.jacobian_term is None else self.data_term + self.jacobian_term

    def block(self, rows: Names, columns: Names) -> np.ndarray:
        """Part of each estimate of the total."""
        down, across = ([self.names.index(name) for name in names] for names in (rows, columns))
        return self.total[:, down][:, :, across]

    def frame(self) -> pd.DataFrame:
        """The mean of each entry, with the standard error of the total."""
        total, error = jackknife(np.asarray, self.total)
        jacobian = np.nan if self.jacobian_term is None else self.jacobian_term.mean(axis=0)
        return _long_frame(
            {"row": self.names, "column": self.names},
            data_term=self.data_term.mean(axis=0),
            jacobian_term=jacobian,
            total=total,
            error=error,
        )


def omission_shifts(fisher: FisherMatrix, *, kept: Names, missing: Names) -> pd.DataFrame:
    """Inferred minus true coefficient of each kept operator, per unit of each missing one.

    That is (Aʳ)⁻¹ A_m. Schmidt (2025), Eq. 5.4, has the other sign: it is the complete fit minus
    the incomplete one. σ is that of the incomplete fit, and exists only if Aʳ is a Fisher matrix.
    """
    reduced = fisher.block(kept, kept)
    shift, error = jackknife(np.linalg.solve, reduced, fisher.block(kept, missing))
    mean = reduced.mean(axis=0)
    units = np.sqrt(np.abs(np.diag(mean)))
    sigma = np.full(len(kept), np.nan)
    if (
        fisher.jacobian_term is not None
        and np.linalg.eigvalsh(mean / np.outer(units, units))[0] > 0
    ):
        sigma = np.sqrt(np.diag(np.linalg.inv(mean)))
    return _long_frame(
        {"missing": missing, "operator": kept},
        shift=shift.T,
        error=error.T,
        sigma=sigma,
        shift_over_sigma=shift.T / sigma,
        epsilon=fisher.epsilon,
    )


def _long_frame(axes: dict[str, Names], **values: np.ndarray | float) -> pd.DataFrame:
    import pandas as pd  # slow to import, and of no use to lattice jobs

    index = pd.MultiIndex.from_product(list(axes.values()), names=list(axes))
    shape = [len(names) for names in axes.values()]
    columns = {name: np.broadcast_to(value, shape).ravel() for name, value in values.items()}
    return pd.DataFrame(columns, index=index).reset_index()
