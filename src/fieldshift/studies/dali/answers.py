"""Which shifts matter, in σ, and how far each can be trusted."""

from collections.abc import Iterator, Mapping
from decimal import ROUND_CEILING, ROUND_FLOOR, Context

import numpy as np
import pandas as pd

from fieldshift.studies.dali.blocks import SCALES
from fieldshift.studies.dali.inputs import DaliInputs
from fieldshift.studies.dali.settings import ALL
from fieldshift.studies.dali.tables import NONE

__all__ = ["ESTIMATORS", "at_largest", "focus", "notes", "sentences", "sizes"]

ESTIMATORS = {"map": "best fit", "mean": "mean"}
MOST = 12
"""Sentences of one sort. The tables have the rest."""
Tables = Mapping[str, pd.DataFrame]


def at_largest(table: pd.DataFrame) -> pd.DataFrame:
    """The rows of each systematic's largest amplitude."""
    by_size = table.assign(size=table["amplitude"].abs()).sort_values(["size", "amplitude"])
    largest = by_size.groupby("systematic")["amplitude"].last()
    return table[table["amplitude"] == table["systematic"].map(largest)]


def sizes(study: DaliInputs, summary: pd.DataFrame) -> pd.Series:
    """|shift/σ| in the rows of the parameters of interest, or in all if there are none."""
    rows = summary[summary["parameter"].isin(study.leading or study.space.reported_names)]
    return rows["shift_over_sigma"].astype(float).abs()


def focus(study: DaliInputs, summary: pd.DataFrame, count: int) -> list[str]:
    """The parameters of interest, then those that shift most, in the config's order."""
    names = study.space.reported_names
    largest = summary["shift_over_sigma"].abs().groupby(summary["parameter"]).max()
    ranked = [*study.leading, *largest.sort_values(ascending=False).index, *names]
    chosen = list(dict.fromkeys(ranked))[:count]
    return [name for name in dict.fromkeys([*study.leading, *names]) if name in chosen]


def notes(tables: Tables) -> dict[str, str]:
    """Each note once, and what it is about."""
    subjects: dict[str, list[str]] = {}
    unbiased = tables["estimates"].query("systematic == @NONE")
    for table in (tables.get("safe_cut"), tables.get("requirements"), unbiased, tables["summary"]):
        for row in () if table is None else table[table["note"] != ""].to_dict("records"):
            if "sign" in row:
                subject = f"the {row['sign']} limit on {_subject(row)}"
            elif "scale" in row:
                subject = f"the safe cut for {_subject(row)} at {row['amplitude']:g}"
            elif row["systematic"] == NONE:
                subject = _subject(row | {"systematic": "the fit with no systematic"})
            else:
                subject = f"{_subject(row)} at {row['amplitude']:g}"
            subjects.setdefault(row["note"], []).append(subject)
    return {note: _listed(list(dict.fromkeys(own))) for note, own in subjects.items()}


def sentences(study: DaliInputs, tables: Tables) -> list[str]:
    """The answers. A note follows the first that it concerns."""
    told, answers = {""}, []
    for sentence, rows in _answers(study, tables):
        parts = dict.fromkeys(part for note in rows["note"] for part in note.split("; "))
        new = "; ".join(part for part in parts if part not in told)
        told |= set(parts)
        if sentence:
            answers.append(f"{sentence} Note: {new}." if new else sentence)
    return answers


def _answers(study: DaliInputs, tables: Tables) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each sentence, and the rows that it is about."""

    def groups(table: pd.DataFrame, *keys: str) -> list[pd.DataFrame]:
        return [rows for _, rows in table.groupby([*keys, "cut"], sort=False)]

    if "safe_cut" in tables:
        cuts = at_largest(tables["safe_cut"]).sort_values("data_points", na_position="first")
        for rows in groups(cuts, "systematic")[:MOST]:
            yield _safe_cut(study, rows.iloc[0]), rows
    unbiased = groups(tables["estimates"].query("systematic == @NONE"), "estimator")[:MOST]
    fits = [(_fit(study, rows), rows) for rows in unbiased]
    yield from fits if study.observed else ()
    for rows in groups(tables["requirements"], "systematic")[:MOST] if study.requirement else ():
        yield _requirement(study, rows), rows
    keys = ["systematic", "estimator", "cut"]
    methods = dict(list(at_largest(tables["shifts"]).groupby(keys)))
    cases = groups(at_largest(tables["summary"]), "systematic", "estimator")
    cases.sort(key=lambda rows: -np.nan_to_num(sizes(study, rows).max(), nan=np.inf))
    for rows in cases[:MOST]:
        yield _shift(study, rows, methods[tuple(rows.iloc[0][keys])]), rows
    yield from () if study.observed else fits


def _listed(items: list[str]) -> str:
    items = items if len(items) < 5 else [*items[:3], f"{len(items) - 3} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def _subject(row: Mapping) -> str:
    return row["systematic"] + ("" if row["cut"] == ALL else f" (with the cut {row['cut']})")


def _leading(study: DaliInputs, rows: pd.DataFrame, column: str) -> pd.DataFrame:
    """The rows of the parameters of interest, or else of the three largest in ``column``."""
    if study.leading:
        return rows.set_index("parameter", drop=False).loc[study.leading[:6]]
    return rows.loc[rows[column].abs().dropna().sort_values(ascending=False).index[:3]]


def _fit(study: DaliInputs, rows: pd.DataFrame) -> str:
    """With no systematic: the data's estimates, or any offset of a forecast's from the truth."""
    first = rows.iloc[0]
    what = ESTIMATORS[first["estimator"]]
    cut = "" if first["cut"] == ALL else f" with the cut {first['cut']}"
    if not study.observed:
        ranked = _leading(study, rows, "offset_over_sigma")[["parameter", "offset_over_sigma"]]
        if not (ranked["offset_over_sigma"].abs() > 0.005).any():
            return ""
        listed = ", ".join(f"{name} by {size:+.2f}σ" for name, size in ranked.to_numpy())
        return (
            f"With no systematic, the {what}{cut} is already off the truth: {listed}. Its shifts "
            "are counted from there."
        )
    if rows["value"].isna().all():
        return f"No {what} of the data{cut} is given."
    chosen = _leading(study, rows, "sigma") if study.leading else rows[:6]
    listed = ", ".join(
        f"{name} = {_measured(value, sigma)}"
        for name, value, sigma in chosen[["parameter", "value", "sigma"]].to_numpy()
    )
    chi2 = f" (χ² = {first['chi2']:.1f})" if first["estimator"] == "map" else ""
    return f"The {what} of the data{cut} is {listed}{chi2}."


def _measured(value: float, sigma: float) -> str:
    """To the second digit of the error."""
    if not 0 < sigma < np.inf:
        return f"{value:.4g}"
    digits = 1 - int(np.floor(np.log10(sigma)))
    if 0 <= digits < 7:
        return f"{value:z.{digits}f} ± {sigma:.{digits}f}"
    return f"{round(value, digits):.10g} ± {sigma:.2g}"


def _shift(study: DaliInputs, rows: pd.DataFrame, methods: pd.DataFrame) -> str:
    first = rows.iloc[0]
    what, where = ESTIMATORS[first["estimator"]], f"At amplitude {first['amplitude']:g}"
    if rows["shift"].isna().all():
        return f"{where}, no shift of the {what} is given for {_subject(first)}."
    ranked = _leading(study, rows, "shift_over_sigma")[["parameter", "shift_over_sigma"]]
    listed = ", ".join(f"{name} by {size:+z.2f}σ" for name, size in ranked.to_numpy())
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
    return (
        f"{where}, {_subject(first)} shifts the {what} of {listed} "
        f"(true model; numerical error {precision}). {trust}."
    )


def _aim(study: DaliInputs, against: list[str]) -> str:
    assert study.requirement
    names = [f"({', '.join(g)})" if len(g) > 1 else g[0] for g in study.requirement.groups]
    unit = " of the posterior's own width" if "posterior" in against else "σ"
    return f"To keep the shift in {_listed(names)} under {study.requirement.fraction:g}{unit}"


def _requirement(study: DaliInputs, rows: pd.DataFrame) -> str:
    aim, (low, high) = _aim(study, list(rows["against"])), rows["amplitude"]
    if np.isnan(low) and np.isnan(high):
        return f"{aim}, no amplitude can be given for {_subject(rows.iloc[0])}."
    if np.isnan(low) or np.isnan(high):
        limit = f"below {high:+.3g}" if np.isnan(low) else f"above {low:+.3g}"
    else:
        limit = f"between {low:+.3g} and {high:+.3g}"
    return f"{aim}, the amplitude of {_subject(rows.iloc[0])} must stay {limit}."


def _safe_cut(study: DaliInputs, row: Mapping) -> str:
    symbol, sign = SCALES[row["scale"]]
    aim = f"{_aim(study, [row['against']])} with {_subject(row)} at amplitude {row['amplitude']:g}"
    if np.isnan(row["limit"]):
        return f"{aim}, no cut in {symbol} is found to be enough."
    shift = f"On the true model the shift is then {row['level']:.2f}"
    if np.isnan(row["next_limit"]):
        return f"{aim}, no cut in {symbol} is needed. {shift}."
    beyond = f", and {row['next_level']:.2f} with the next scale"
    if np.isnan(row["next_level"]):
        beyond = "; a more generous cut may do too"
    kept = f"{symbol} {'≤' if sign > 0 else '≥'} {_parting(row['limit'], row['next_limit'])}"
    return f"{aim}, keep {kept} ({row['data_points']:.0f} data points). {shift}{beyond}."


def _parting(kept: float, dropped: float) -> str:
    """The last scale that is kept, rounded so that it still parts the two."""
    rounding = ROUND_CEILING if dropped > kept else ROUND_FLOOR
    for digits in range(4, 18):
        shown = float(Context(digits, rounding).create_decimal(repr(float(kept))))
        if abs(shown - kept) < abs(dropped - kept):
            break
    return f"{shown:.{max(digits, 6)}g}"
