"""Which shifts matter, in σ, and how far each can be trusted."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from fieldshift.studies.dali.settings import ALL, DaliSettings

__all__ = ["ESTIMATORS", "at_largest", "focus", "sentences"]

ESTIMATORS = {"map": "best fit", "mean": "mean"}
MOST = 12
"""Sentences of one sort. The tables have the rest."""


def at_largest(table: pd.DataFrame) -> pd.DataFrame:
    """The rows of each systematic's largest amplitude."""
    by_size = table.assign(size=table["amplitude"].abs()).sort_values(["size", "amplitude"])
    largest = by_size.groupby("systematic")["amplitude"].last()
    return table[table["amplitude"] == table["systematic"].map(largest)]


def focus(study: DaliSettings, summary: pd.DataFrame, count: int) -> list[str]:
    """The parameters that the user names, then those that shift most, in the config's order."""
    named = [*(study.requirement.parameters if study.requirement else ())]
    named += [name for pair in study.pairs for name in pair]
    sizes = summary["shift_over_sigma"].abs().groupby(summary["parameter"]).max()
    chosen = list(dict.fromkeys([*named, *sizes.sort_values(ascending=False).index]))[:count]
    return [name for name in study.space.reported_names if name in chosen]


def sentences(study: DaliSettings, tables: Mapping[str, pd.DataFrame]) -> list[str]:
    keys = ["systematic", "amplitude", "estimator", "cut"]
    methods = dict(list(at_largest(tables["shifts"]).groupby(keys)))
    cases = sorted(
        at_largest(tables["summary"]).groupby(keys, sort=False),
        key=lambda case: -np.nan_to_num(case[1]["shift_over_sigma"].abs().max(), nan=np.inf),
    )
    shifts = [_shift(rows, methods[key]) for key, rows in cases[:MOST]]
    if "requirements" not in tables:
        return shifts
    groups = list(tables["requirements"].groupby(["systematic", "cut"], sort=False))
    return [_requirement(study, rows) for _, rows in groups[:MOST]] + shifts


def _subject(row: pd.Series) -> str:
    return row["systematic"] + ("" if row["cut"] == ALL else f" (with the cut {row['cut']})")


def _shift(rows: pd.DataFrame, methods: pd.DataFrame) -> str:
    first = rows.iloc[0]
    what, where = ESTIMATORS[first["estimator"]], f"At amplitude {first['amplitude']:g}"
    if rows["shift"].isna().all():
        return f"{where}, no shift of the {what} is given for {_subject(first)}: {first['note']}."
    ranked = rows.loc[rows["shift_over_sigma"].abs().dropna().sort_values(ascending=False).index]
    listed = ", ".join(
        f"{name} by {size:+.2f}σ"
        for name, size in ranked[["parameter", "shift_over_sigma"]].to_numpy()[:3]
    )
    error = (rows["error"] / rows["sigma"]).max()
    precision = "under 0.001σ" if error < 1e-3 else f"{error:.1g}σ"
    others = methods[methods["method"] != first["method"]].drop_duplicates("method")
    wrong = [
        name if np.isnan(distance) else f"{name} ({distance:.2g}σ off)"
        for name, distance in others.loc[~others["reliable"], ["method", "distance"]].to_numpy()
    ]
    trust = (
        f"Unreliable here: {', '.join(wrong)}" if wrong else "Every approximation is within 0.1σ"
    )
    if others["distance"].isna().all():
        trust = "There is no approximation"
    note = f" Note: {first['note']}." if first["note"] else ""
    return (
        f"{where}, {_subject(first)} shifts the {what} of {listed} "
        f"(true model; numerical error {precision}). {trust}.{note}"
    )


def _requirement(study: DaliSettings, rows: pd.DataFrame) -> str:
    assert study.requirement
    names, (low, high) = " and ".join(study.requirement.parameters), rows["amplitude"]
    aim = f"To keep the shift in {names} under {study.requirement.fraction:g}σ"
    notes = "".join(
        f" For {sign} amplitudes, {note}."
        for sign, note in rows[["sign", "note"]].to_numpy()
        if note
    )
    if np.isnan(low) and np.isnan(high):
        return f"{aim}, no amplitude can be given for {_subject(rows.iloc[0])}.{notes}"
    if np.isnan(low) or np.isnan(high):
        limit = f"below {high:+.3g}" if np.isnan(low) else f"above {low:+.3g}"
    else:
        limit = f"between {low:+.3g} and {high:+.3g}"
    return f"{aim}, the amplitude of {_subject(rows.iloc[0])} must stay {limit}.{notes}"
