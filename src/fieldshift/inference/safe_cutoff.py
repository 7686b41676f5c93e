"""The cutoff at which leaving an operator out first shifts a kept coefficient by a threshold."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

__all__ = ["safe_cutoffs", "worst_shifts"]

COLUMNS = ["missing", "coefficient", "threshold", "cutoff", "error", "epsilon", "operator", "note"]


def worst_shifts(shifts: pd.DataFrame, coefficients: Mapping[str, float]) -> pd.DataFrame:
    """For each missing operator and cutoff, the row with the largest ``significance``.

    That is |shift|/σ at the operator's coefficient. ``shifts`` is of one method.
    """
    size = shifts.missing.map(coefficients).abs()
    rows = shifts.assign(
        coefficient=shifts.missing.map(coefficients),
        significance=size * shifts.shift_over_sigma.abs(),
        significance_error=size * shifts.get("shift_over_sigma_error", shifts.error / shifts.sigma),
    )
    largest = rows.significance.fillna(0).groupby([rows.missing, rows.cutoff], sort=False).idxmax()
    return rows.loc[largest].sort_values("cutoff", kind="stable")


def safe_cutoffs(
    shifts: pd.DataFrame, *, coefficients: Mapping[str, float], threshold: float
) -> pd.DataFrame:
    """Where each missing operator first shifts a kept one by ``threshold`` σ, and ε there.

    Between two cutoffs the shift is taken as a power law. Outside their range there is no number,
    only a note. The error includes that of the interpolation, and so needs three cutoffs or more.

    Args:
        shifts: The rows of ``omission_shifts`` at several cutoffs, with a column ``cutoff``.
        coefficients: That of every missing operator.
        threshold: A shift, in units of σ.
    """
    rows = [
        {"missing": name, "coefficient": coefficients[name], "threshold": threshold}
        | _first_crossing(curve, threshold)
        for name, curve in worst_shifts(shifts, coefficients).groupby("missing", sort=False)
    ]
    return pd.DataFrame(rows, columns=COLUMNS)


def _first_crossing(curve: pd.DataFrame, threshold: float) -> dict[str, float | str]:
    is_below = (curve.significance < threshold).to_numpy()
    if is_below.all():
        return {
            "note": f"below the threshold up to {curve.cutoff.iloc[-1]:g}, the highest cutoff tried"
        }
    first = int(np.argmin(is_below))
    above = curve.iloc[first]
    if np.isnan(above.significance):
        return {"note": f"A is too noisy at {above.cutoff:g} to give σ; add realizations"}
    if first == 0:
        note = f"above the threshold already at {above.cutoff:g}, the lowest cutoff tried"
        return {"operator": above.operator, "note": note}
    pair = curve.iloc[first - 1 : first + 1]
    logs = np.log(pair[["significance", "cutoff", "epsilon"]].to_numpy(float))
    rise = logs[1] - logs[0]
    fraction = (np.log(threshold) - logs[0, 0]) / rise[0]
    _, cutoff, epsilon = np.exp(logs[0] + fraction * rise)
    noise = (pair.significance_error / pair.significance) @ [1 - fraction, fraction]
    bend = _log_curve(curve.iloc[max(first - 2, 0) : first + 2], cutoff) - np.log(threshold)
    return {
        "cutoff": cutoff,
        "error": cutoff * np.hypot(noise, bend) * rise[1] / rise[0],
        "epsilon": epsilon,
        "operator": above.operator,
        "note": f"interpolated between {pair.cutoff.iloc[0]:g} and {above.cutoff:g}",
    }


def _log_curve(points: pd.DataFrame, cutoff: float) -> float:
    """ln(significance) from a curve through more than two points, to judge the power law by."""
    points = points[points.significance > 0]
    if len(points) < 3:
        return np.nan
    x, y = np.log(points.cutoff / cutoff), np.log(points.significance)
    return float(np.polynomial.polynomial.polyfit(x, y, len(points) - 1)[0])
