"""The MAP relation of one order, from the draws of Y and A."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from fieldshift.campaign.job import Record
from fieldshift.inference.fisher import solve_map
from fieldshift.statistics import jackknife, mean_and_error
from fieldshift.studies.mocks.settings import Analysis, MocksSettings, label

__all__ = ["ERRORS", "NEXT_ORDER", "Relation"]

# A measurement agrees within this many errors, plus this share of the effect for higher orders.
ERRORS, NEXT_ORDER = 3, 0.01

Estimate = tuple[np.ndarray, np.ndarray]


class Relation:
    """Errors are from the scatter of the draws, which Y, its control and A share."""

    def __init__(
        self, study: MocksSettings, records: Mapping[str, Record], cutoff: float, analysis: Analysis
    ) -> None:
        name, self.order, self.kept, self.missing = analysis
        self.record, self.names = records[label(name, cutoff)], study.of_order(self.order)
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
        y, error = mean_and_error(self.y)
        return pd.DataFrame(
            {
                "operator": self.kept,
                "y": y,
                "error": error,
                "expected": self.expected_y.mean(axis=0),
                "difference_error": mean_and_error(self.y - self.expected_y)[1],
                "without_jacobian": self.data_term_y.mean(axis=0),
                "epsilon": self.epsilon,
            }
        )

    def recovered_frame(self) -> pd.DataFrame:
        """``control`` is the value in the same mocks with nothing missing."""
        values = self._values("")
        value, error = mean_and_error(values)
        controls = self._values("control_") if self.missing else np.full_like(values, np.nan)
        control, control_error = mean_and_error(controls)
        shifts = values - (controls if self.missing else self.truth)
        shift, shift_error = mean_and_error(shifts)
        expected = self._solved(self.expected_y)
        sigma, sigma_error = jackknife(lambda a: np.linalg.inv(a).diagonal() ** 0.5, self.fisher)
        data_term = self._block("data_term").mean(axis=0)
        return pd.DataFrame(
            {
                "operator": self.kept,
                "value": value,
                "error": error,
                "truth": self.truth,
                "expected": expected.mean(axis=0),
                "difference_error": mean_and_error(values - expected)[1],
                "sigma": sigma,
                "shift_over_sigma": shift / sigma,
                "without_jacobian": self._origin + solve_map(data_term, self.y.mean(axis=0)),
                "epsilon": self.epsilon,
                "control": control,
                "control_error": control_error,
                "shift": shift,
                "shift_error": shift_error,
                "shift_difference_error": mean_and_error(shifts - expected)[1],
                "sigma_error": sigma_error,
            }
        )

    def rescaled(self, y: np.ndarray, factor: float) -> Estimate:
        """A⁻¹Y and its error, for the draws of Y in fields that are ``factor`` times as large."""
        return mean_and_error(self._solved(y[:, self._places] / factor ** (2 * self.order - 2)))

    def _values(self, prefix: str) -> np.ndarray:
        if self.order == 1:
            return self.record[f"{prefix}map"]
        return self._solved(self.record[f"{prefix}y"][:, self._places])

    def _solved(self, y: np.ndarray) -> np.ndarray:
        """⟨A⟩⁻¹⟨Y⟩, plus each draw's effect on it, so that the rows' scatter gives its error."""
        fisher = self.fisher.mean(axis=0)
        mean = solve_map(fisher, y.mean(axis=0))
        return self._origin + mean + solve_map(fisher, y - self.fisher @ mean)

    def _block(self, name: str) -> np.ndarray:
        return self.record[name][:, self._places][:, :, self._places]
