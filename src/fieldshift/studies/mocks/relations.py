"""The MAP relation of one order, from the draws of Y and A."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from fieldshift.campaign.job import Record
from fieldshift.posterior import solve_map
from fieldshift.statistics import jackknife

if TYPE_CHECKING:
    from fieldshift.studies.mocks.study import MocksStudy

__all__ = ["Relation"]


class Relation:
    """Errors are jackknife errors over the draws, which Y and A share."""

    def __init__(
        self,
        study: MocksStudy,
        records: Mapping[str, Record],
        cutoff: float,
        order: int,
        kept: Sequence[str] | None = None,
    ) -> None:
        self.record, self.order = records[study.label(f"order {order}", cutoff)], order
        self.names = study.of_order(order)
        self.kept = list(kept or self.names)
        self._places = [self.names.index(name) for name in self.kept]
        self.truth = np.array([study.coefficients[name] for name in self.kept])
        self.epsilon = float(self.record["epsilon"][0])
        # Y is the gradient at the true b1, so b1 counts from there.
        self._origin = np.array([study.b1 * (name == "delta") for name in self.kept])
        change = [study.coefficients[name] * (name != "delta") for name in self.names]
        self.y = self.record["y"][:, self._places]
        self.expected_y = self.record["fisher"][:, self._places] @ change
        self.data_term_y = self.record["data_term"][:, self._places] @ change
        self.fisher = self._block("fisher")

    def y_frame(self) -> pd.DataFrame:
        y, error = jackknife(np.asarray, self.y)
        return pd.DataFrame(
            {
                "operator": self.kept,
                "y": y,
                "error": error,
                "expected": self.expected_y.mean(axis=0),
                "difference_error": jackknife(np.subtract, self.y, self.expected_y)[1],
                "without_jacobian": self.data_term_y.mean(axis=0),
                "epsilon": self.epsilon,
            }
        )

    def recovered_frame(self) -> pd.DataFrame:
        expected = jackknife(self._solve, self.fisher, self.expected_y)[0]
        if self.order == 1:
            value, error = jackknife(np.asarray, self.record["map"])
            difference_error = error
        else:
            value, error = jackknife(solve_map, self.fisher, self.y)
            difference_error = jackknife(solve_map, self.fisher, self.y - self.expected_y)[1]
        sigma = np.sqrt(np.diag(np.linalg.inv(self.fisher.mean(axis=0))))
        return pd.DataFrame(
            {
                "operator": self.kept,
                "value": value,
                "error": error,
                "truth": self.truth,
                "expected": expected,
                "difference_error": difference_error,
                "sigma": sigma,
                "shift_over_sigma": (value - self.truth) / sigma,
                "without_jacobian": jackknife(self._solve, self._block("data_term"), self.y)[0],
                "epsilon": self.epsilon,
            }
        )

    def rescaled(self, y: np.ndarray, factor: float) -> tuple[np.ndarray, ...]:
        """A⁻¹Y and its error, for the draws of Y in fields that are ``factor`` times as large."""
        fisher = self.fisher * factor ** (2 * self.order - 2)
        return jackknife(solve_map, fisher, y[:, self._places])

    def _solve(self, fisher: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self._origin + solve_map(fisher, y)

    def _block(self, name: str) -> np.ndarray:
        return self.record[name][:, self._places][:, :, self._places]
