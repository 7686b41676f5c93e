"""The matrix A, and the shifts from leaving operators out of the model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fieldshift.errors import InputError
from fieldshift.statistics import jackknife, mean_and_error

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["FisherMatrix", "omission_shifts", "solve_map"]

Names = Sequence[str]

SINGULAR = 1e-11
"""An eigenvalue of A this small, in units of the data term's diagonal, may be all rounding."""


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
        total, error = mean_and_error(self.total)
        jacobian = np.nan if self.jacobian_term is None else self.jacobian_term.mean(axis=0)
        return _long_frame(
            {"row": self.names, "column": self.names},
            data_term=self.data_term.mean(axis=0),
            jacobian_term=jacobian,
            total=total,
            error=error,
        )


def omission_shifts(fisher: FisherMatrix, *, kept: Names, missing: Names) -> pd.DataFrame:
    """How far each kept coefficient moves, per unit of each missing one: (Aʳ)⁻¹ A_m.

    Args:
        fisher: A for all the operators named.
        kept: The operators that the analysis fits.
        missing: Those that the data hold and the analysis lacks.

    Returns:
        One row for each pair. A shift is inferred minus true; Schmidt (2025), Eq. 5.4, has the
        other sign. ``sigma`` is the statistical error of the incomplete fit at leading order, and
        needs the Jacobian term. Each ``error`` is numerical.
    """
    places = [fisher.names.index(name) for name in kept]
    units = np.sqrt(fisher.data_term.mean(axis=0).diagonal()[places])[:, None]
    reduced, cross = fisher.block(kept, kept) / (units * units.T), fisher.block(kept, missing)
    sizes, directions = np.linalg.eigh(np.nan_to_num(reduced.mean(axis=0)))
    if (share := np.abs(directions[:, np.abs(sizes) < SINGULAR]).sum(axis=1)).any():
        raise InputError(
            f"A cannot tell the coefficients of {', '.join(np.array(kept)[share > 1e-3])} apart; "
            "drop one of them, or keep their difference as an operator of its own"
        )

    def estimate(reduced: np.ndarray, cross: np.ndarray) -> np.ndarray:
        shift = np.linalg.solve(reduced, cross / units) / units
        is_fisher = fisher.jacobian_term is not None and np.linalg.eigvalsh(reduced)[0] > 0
        variance = np.linalg.inv(reduced).diagonal() if is_fisher else np.full(len(kept), np.nan)
        sigma = np.sqrt(variance) / units.T
        return np.array(np.broadcast_arrays(shift.T, sigma, shift.T / sigma))

    (shift, sigma, ratio), (error, sigma_error, ratio_error) = jackknife(estimate, reduced, cross)
    return _long_frame(
        {"missing": missing, "operator": kept},
        shift=shift,
        error=error,
        sigma=sigma,
        shift_over_sigma=ratio,
        epsilon=fisher.epsilon,
        sigma_error=sigma_error,
        shift_over_sigma_error=ratio_error,
    )


def solve_map(fisher: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The coefficients b = A⁻¹Y of the posterior's maximum (Eqs. 3.19, 3.23), over leading axes."""
    return np.linalg.solve(fisher, y[..., None])[..., 0]


def _long_frame(axes: dict[str, Names], **values: np.ndarray | float) -> pd.DataFrame:
    import pandas as pd  # slow to import, and of no use to lattice jobs

    index = pd.MultiIndex.from_product(list(axes.values()), names=list(axes))
    shape = [len(names) for names in axes.values()]
    columns = {name: np.broadcast_to(value, shape).ravel() for name, value in values.items()}
    return pd.DataFrame(columns, index=index).reset_index()
