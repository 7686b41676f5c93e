"""The mocks' estimates of R, and what follows from them with its numerical errors."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fieldshift.likelihood.analysis import Analysis
from fieldshift.statistics import jackknife

__all__ = ["Measurement"]


@dataclass(frozen=True)
class Measurement:
    """A few mocks measure every row of R, and many the one row that decides α.

    A result has a row of σ, and then the rows of ``Analysis.shifts``. R is per unit volume, and
    has columns for the fitted parameters and the missing operators.

    Attributes:
        direction: That of the one row: ``Analysis.weakest_direction`` of the first mocks.
        all_rows: (mocks, 2, fitted, columns), from each half of the chains.
        one_row: (mocks, 2, columns).
    """

    direction: np.ndarray
    all_rows: np.ndarray
    one_row: np.ndarray

    @property
    def mocks(self) -> np.ndarray:
        """How many there are of each of the two kinds."""
        return np.array([len(self.all_rows), len(self.one_row)])

    @property
    def diverged(self) -> bool:
        return not (np.isfinite(self.all_rows).all() and np.isfinite(self.one_row).all())

    def extended(self, all_rows: np.ndarray, one_row: np.ndarray) -> Self:
        return replace(
            self,
            all_rows=np.concatenate([self.all_rows, all_rows]),
            one_row=np.concatenate([self.one_row, one_row]),
        )

    def result(self, analysis: Analysis) -> tuple[np.ndarray, np.ndarray]:
        """The result, and its variance from each of the two kinds of mock."""
        rows, row = self.all_rows.mean(axis=1), self.one_row.mean(axis=1)
        value, first = jackknife(lambda each: self._solve(analysis, each, row.mean(axis=0)), rows)
        _, second = jackknife(lambda each: self._solve(analysis, rows.mean(axis=0), each), row)
        return value, np.array([first, second]) ** 2

    def drift(self, analysis: Analysis) -> tuple[np.ndarray, np.ndarray]:
        """The result from the chains' second halves minus that from the first, and its error."""
        rows = self.all_rows.mean(axis=(0, 1))

        def change(halves: np.ndarray) -> np.ndarray:
            first, second = (self._solve(analysis, rows, half) for half in halves)
            return second - first

        return jackknife(change, self.one_row)

    def fisher(self, analysis: Analysis) -> np.ndarray:
        """The survey's Fisher matrix of the fitted parameters, without the priors."""
        means = self.all_rows.mean(axis=(0, 1)), self.one_row.mean(axis=(0, 1))
        fisher, _ = self._response(analysis, *means)
        return (fisher + fisher.T) / 2

    def _solve(self, analysis: Analysis, rows: np.ndarray, row: np.ndarray) -> np.ndarray:
        fisher, pulls = self._response(analysis, rows, row)
        return np.vstack([analysis.sigma(fisher), analysis.shifts(fisher, pulls)])

    def _response(
        self, analysis: Analysis, rows: np.ndarray, row: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The survey's R: the columns of the fitted parameters, and of the missing operators."""
        count = len(rows)
        # In a basis that starts with the direction, the precise row is a column too. The rest is
        # left unsymmetric, so that noise which a missing operator shares with kept ones cancels.
        basis = np.vstack([self.direction, np.eye(count)[1:]])
        fisher, pulls = np.hsplit(analysis.volume * np.vstack([row, rows[1:]]), [count])
        fisher = fisher @ basis.T
        fisher[:, 0] = fisher[0]
        back = np.linalg.inv(basis)
        return back @ fisher @ back.T, back @ pulls
