"""The tables of a ``fit`` study, and its results in the form of a ``survey`` study's keys."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import yaml

from fieldshift.campaign.job import Record
from fieldshift.studies.fit.settings import FitSettings

__all__ = ["FIELDS", "aggregate", "survey_file", "survey_keys"]

FIELDS = ("field", "model", "residual")


def aggregate(study: FitSettings, records: Mapping[str, Record]) -> dict[str, pd.DataFrame]:
    fits = [(cutoff, records[f"fit-{cutoff!r}"]) for cutoff in study.cutoffs]
    return {
        "fit": pd.concat([_fit(*each) for each in fits], ignore_index=True),
        "spectra": pd.concat([_spectra(*each) for each in fits], ignore_index=True),
    }


def survey_keys(study: FitSettings, rows: pd.DataFrame) -> str:
    """Lines of YAML for a ``survey`` study, from the rows of ``fit`` at one cutoff."""
    values = {row.parameter: float(f"{row.value:.4g}") for row in rows.itertuples()}
    keys: dict[str, Any] = {"b1": values["b1"], "noise": values["noise"]}
    if "f" in values:
        keys["growth_rate"] = values["f"]
    keys["coefficients"] = {name: values[name] for name in study.kept}
    return yaml.safe_dump(
        keys, default_flow_style=None, sort_keys=False, allow_unicode=True, width=10**6
    )


def survey_file(study: FitSettings, fit: pd.DataFrame) -> str:
    """A YAML document for each cutoff that has a result."""
    return "".join(
        f"--- # for a survey with cutoff: {cutoff:g}, cutoff_ratio: {study.cutoff_ratio:g} and "
        f"model: {study.model}\n{survey_keys(study, rows)}"
        for cutoff, rows in fit.dropna(subset="value").groupby("cutoff")
    )


def _fit(cutoff: float, record: Record) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "cutoff": cutoff,
            "parameter": record["parameters"],
            "value": record["values"],
            "error": record["errors"],
            "sigma": np.sqrt(np.diag(record["covariance"])),
            "note": str(record["doubt"]),
        }
    )


def _spectra(cutoff: float, record: Record) -> pd.DataFrame:
    power = record["power"]
    frame = pd.DataFrame({"cutoff": cutoff, "k": record["k"], "modes": record["modes"]})
    frame = frame.assign(**dict(zip(FIELDS, power.diagonal().T, strict=True)), cross=power[0, 1])
    if str(record["doubt"]):
        frame[["model", "residual", "cross"]] = np.nan
    return frame
