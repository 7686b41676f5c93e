"""Tables 2 to 7 of the DALI paper beside the printed values, and the scans of appendix B.3."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from fieldshift.campaign.job import Record
from fieldshift.dali import fisher_distance, fractional_error
from fieldshift.studies.dali.records import label, unpack
from fieldshift.studies.dali.settings import DaliSettings

__all__ = ["aggregate"]

ROWS = {
    "map": {"numerical": "dali", "fisher": "fisher", "analytic": "series_order3", "mcmc": "refit"},
    "mean": {
        "numerical": "paper_grid",
        "analytic": "eq17_order3",
        "response": "response_order4",
        "mcmc": "emcee",
    },
}
"""The method behind each row of Tables 6 and 7."""


def aggregate(
    study: DaliSettings, records: Mapping[str, Record], shifts: pd.DataFrame
) -> dict[str, pd.DataFrame]:
    checks = pd.DataFrame(
        row | {"systematic": name}
        for name in study.systematics
        for row in unpack(records[label("further methods", name)], "checks")
    )
    worst = checks.groupby("systematic", sort=False).max(numeric_only=True)
    outer = {name: worst[f"outer_{name}"] for name in ("q_integral", "q_mean", "mean_change")}
    chains = pd.DataFrame(
        {
            "amplitude": amplitude,
            "mcse": record["effective"].min() ** -0.5,
            "chain_length": record["length"].min(),
        }
        for name in study.systematics
        for amplitude in (0, *study.chained(name))
        for record in [records[label("chain", name, amplitude) if amplitude else "chain"]]
    )
    convergence = checks.groupby("amplitude").max(numeric_only=True)
    convergence = convergence.join(
        chains.groupby("amplitude").agg({"mcse": "max", "chain_length": "min"})
    )
    fisher = records[label("unbiased", "all")]["fisher"]
    shifts = shifts[shifts["cut"] == "all"]
    return {
        "table2": _beside(worst, 2),
        "table3": _beside(worst, 3),
        "table4": _beside(worst.assign(**outer), 4),
        "table5": _beside(convergence, 5),
        "table6": _shifts(shifts, fisher, "map", 6),
        "table7": _shifts(shifts, fisher, "mean", 7),
        "scans": _scans(checks, records[label("further methods", "alpha")]),
    }


def _published(number: int) -> pd.DataFrame:
    return pd.read_csv(Path(__file__).with_name("published") / f"table{number}.csv")


def _beside(ours: pd.DataFrame, number: int) -> pd.DataFrame:
    """One row for each printed entry."""
    key = ours.index.name
    table = _published(number).melt(key, var_name="quantity", value_name="published")
    table = table[table[key].isin(ours.index)]
    table.insert(2, "value", [ours.loc[r, c] for r, c in table[[key, "quantity"]].to_numpy()])
    return table.assign(difference=table["value"] - table["published"])


def _shifts(shifts: pd.DataFrame, fisher: np.ndarray, estimator: str, number: int) -> pd.DataFrame:
    ours = shifts[shifts["estimator"] == estimator].set_index(["systematic", "amplitude", "method"])
    ours, rows = ours.sort_index(kind="stable"), []
    for printed in _published(number).to_dict("records"):
        case, method = (
            (printed["systematic"], printed["amplitude"]),
            ROWS[estimator][printed["row"]],
        )
        found = ours.loc[(*case, method)]
        value, reference = (
            found["shift"].to_numpy(),
            ours.loc[(*case, ROWS[estimator]["numerical"])],
        )
        exact = reference["shift"].to_numpy()
        common = {
            "method": method,
            "fisher_distance": fisher_distance(value - exact, fisher),
            "published_fisher_distance": printed["fisher_distance"],
        }
        rows += [
            {key: printed[key] for key in ("systematic", "amplitude", "row")}
            | {"parameter": name, "shift": value[i], "error": found["error"].iloc[i]}
            | {"published": printed[name], "difference": value[i] - printed[name]}
            | {"fractional_error": fractional_error(value, exact)[i]}
            | common
            for i, name in enumerate(found["parameter"])
        ]
    return pd.DataFrame(rows)


def _scans(checks: pd.DataFrame, record: Record) -> pd.DataFrame:
    """The largest change of the mean, over all amplitudes, from each setting to the next."""
    return pd.DataFrame(
        {
            "scan": scan,
            "systematic": name,
            "setting": setting,
            "next_setting": following,
            "change": change,
        }
        for scan, settings in (("domain", record["radii"]), ("resolution", record["spacings"]))
        for name, rows in checks.groupby("systematic", sort=False)
        for setting, following, change in zip(
            settings, settings[1:], np.max(list(rows[f"{scan}_scan"]), axis=0), strict=False
        )
    )
