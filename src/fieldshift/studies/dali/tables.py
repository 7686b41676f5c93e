"""The tables of a ``dali`` study, from the records of its jobs."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from fieldshift.campaign.job import Record
from fieldshift.dali import Approximation, Estimate, fractional_error
from fieldshift.studies.dali.inputs import DaliInputs
from fieldshift.studies.dali.records import label, unpack
from fieldshift.studies.dali.settings import ALL

__all__ = ["NONE", "aggregate"]

NONE = "none"
"""Stands for no systematic."""
CASE = "systematic amplitude estimator"
COLUMNS = {
    "summary": f"{CASE} parameter shift error sigma shift_over_sigma method note",
    "shifts": f"{CASE} method parameter shift reliable error distance fisher_distance "
    "fractional_error",
    "estimates": f"{CASE} parameter value error sigma offset offset_over_sigma chi2 note",
    "fits": f"{CASE} d_data chi2 calls",
    "joint": f"{CASE} first second shift_over_sigma",
    "nonadditive": f"{CASE} method parameter nonadditive error nonadditive_over_sigma",
    "requirements": "systematic sign amplitude error parameter d_data note against",
    "safe_cut": "systematic amplitude scale limit data_points level error parameter against "
    "next_limit next_level note",
    "cut_scan": "systematic amplitude limit data_points parameter shift error sigma "
    "shift_over_sigma method level against note",
    "parameters": "parameter fiducial sigma step width",
    "derivatives": "order norm error",
    "calls": "data_points derivative_calls checking_calls budget seconds_per_call noise",
}
Row = dict[str, Any]
Methods = dict[tuple[float, str], dict[str, Estimate]]
"""Every method's shift, by amplitude and estimator."""


def aggregate(study: DaliInputs, records: Mapping[str, Record]) -> dict[str, pd.DataFrame]:
    """The tables, from the records by task. Each ends with the column ``cut``."""
    rows: dict[str, list[Row]] = defaultdict(list)
    for cut in (ALL, *study.cuts):
        for table, row in _Cut(study, records, cut).rows():
            rows[table].append(row | {"cut": cut})
    return {
        table: pd.DataFrame(rows[table], columns=[*columns.split(), "cut"])
        for table, columns in COLUMNS.items()
        if table in study.table_names()
    }


class _Cut:
    def __init__(self, study: DaliInputs, records: Mapping[str, Record], cut: str) -> None:
        self.study, self.records, self.names = study, records, study.space.reported_names
        self.shared = records[label("unbiased", cut)]
        self.order = [self.names.index(n) for n in dict.fromkeys([*study.interest, *self.names])]
        self.sigma = np.sqrt(np.diag(self.shared["covariance"]))
        self.own = {name: records[label("shifts", cut, name)] for name in study.systematics}
        self.methods = {name: self._methods(name, cut == ALL) for name in self.own}

    def rows(self) -> Iterator[tuple[str, Row]]:
        study, shared, derivatives = self.study, self.shared, self.records["derivatives"]
        for fit in unpack(shared, "fits"):
            if fit["estimator"] in study.estimators or study.observed:
                row = fit | {"systematic": NONE, "amplitude": 0.0}
                yield from self._estimates(row, fit["value"], fit["error"], fit["sigma"])
        for name, record in self.own.items():
            checked = {(r["amplitude"], r["estimator"]): r for r in unpack(record, "checked")}
            for amplitude in study.amplitudes_of(name):
                for estimator in dict.fromkeys(study.estimators):
                    case = checked[amplitude, estimator] | {"systematic": name}
                    why = str(record.get(f"failure {amplitude!r}", ""))
                    if why not in case["note"]:
                        notes = case["note"], f"there are no samples, since {why}"
                        case["note"] = "; ".join(filter(None, notes))
                    yield from self._case(case)
            for row in unpack(record, "requirements"):
                yield "requirements", row | {"systematic": name}
            for amplitude, scan in groupby(unpack(record, "cuts"), lambda row: row["amplitude"]):
                yield from self._cuts({"systematic": name, "amplitude": amplitude}, list(scan))
        steps, width = np.full((2, len(self.names)), np.nan)
        steps[: study.space.size] = derivatives["steps"]
        if np.ndim(shared.get("spread", 0)):
            width = np.sqrt(np.diag(shared["spread"][0]))
        yield from self._each(
            "parameters", {}, fiducial=shared["fiducial"], step=steps, width=width
        )
        for order, (norm, error) in enumerate(shared["accuracy"], 1):
            yield "derivatives", {"order": order, "norm": norm, "error": error}
        counts = {
            "data_points": int(shared["points"]),
            "derivative_calls": int(derivatives["calls"]),
            "checking_calls": sum(int(each["calls"]) for each in (shared, *self.own.values())),
            "budget": int(shared["budget"]),
        }
        measured = {"seconds_per_call": derivatives["seconds"], "noise": shared["noise"]}
        yield "calls", counts | {key: float(value) for key, value in measured.items()}

    def _case(self, case: Row) -> Iterator[tuple[str, Row]]:
        value, key = case["value"], (case["amplitude"], case["estimator"])
        yield "fits", case
        yield from self._estimates(
            case, *(case[f"inferred_{k}"] for k in ("value", "error", "sigma"))
        )
        yield from self._each(
            "summary", case, shift=value, error=case["error"], shift_over_sigma=value / self.sigma
        )
        for first, second in self.study.joined:
            pair = [self.names.index(first), self.names.index(second)]
            block = self.shared["covariance"][np.ix_(pair, pair)]
            size = np.sqrt(value[pair] @ np.linalg.solve(block, value[pair]))
            yield "joint", case | {"first": first, "second": second, "shift_over_sigma": size}

        parts = self.study.systematics[case["systematic"]].parts
        for method, estimate in self.methods[case["systematic"]][key].items():
            near = Approximation.of(estimate, value, self.sigma, self.shared["fisher"])
            row = case | {"method": estimate.method or method, "reliable": near.reliable}
            yield from self._each(
                "shifts",
                row | {"distance": near.distance, "fisher_distance": near.fisher_distance},
                shift=estimate.value,
                error=estimate.error,
                fractional_error=fractional_error(estimate.value, value),
            )
            alone = [self.methods[part][w * key[0], key[1]].get(method) for w, part in parts]
            if parts and all(alone):
                for part in filter(None, alone):
                    estimate -= part
                yield from self._each(
                    "nonadditive",
                    row,
                    nonadditive=estimate.value,
                    error=estimate.error,
                    nonadditive_over_sigma=estimate.value / self.sigma,
                )

    def _estimates(self, row: Row, *vectors: np.ndarray) -> Iterator[tuple[str, Row]]:
        value, error, sigma = vectors
        offset = value - self.shared["fiducial"]
        own = {"offset": offset, "offset_over_sigma": offset / self.sigma}
        return self._each("estimates", row, value=value, error=error, sigma=sigma, **own)

    def _cuts(self, case: Row, scan: list[Row]) -> Iterator[tuple[str, Row]]:
        """The scan of one amplitude, from the strictest cut, and its answer."""
        kind = self.study.scales_in()[0]
        for row in scan:
            row |= case | {"limit": row["scale"], "data_points": row["points"], "scale": kind}
            row |= {key: row[f"level_{key}"] for key in ("parameter", "against")}
            row["level"] = row["level_size"]
            own = {key: row[key] for key in ("shift", "error", "sigma")}
            yield from self._each(
                "cut_scan", row, shift_over_sigma=row["shift"] / row["sigma"], **own
            )
        answer = case | {"scale": kind}
        for row, after in zip(scan, [*scan[1:], {}], strict=True):
            if row["safe"]:
                answer = row | {"error": row["level_error"]}
                answer |= {f"next_{key}": after.get(key, np.nan) for key in ("limit", "level")}
        yield "safe_cut", answer | {"note": scan[0]["verdict"]}

    def _each(self, table: str, row: Row, **vectors: np.ndarray) -> Iterator[tuple[str, Row]]:
        """One row for each parameter, those of interest first."""
        for i in self.order:
            own = {key: vector[i] for key, vector in ({"sigma": self.sigma} | vectors).items()}
            yield table, row | own | {"parameter": self.names[i]}

    def _methods(self, name: str, uncut: bool) -> Methods:
        methods: Methods = defaultdict(dict)
        rows = unpack(self.own[name], "estimates")
        if uncut:
            rows += unpack(self.records.get(label("further methods", name), {}), "estimates")
        for row in rows:
            estimate = Estimate(row["value"], row["error"])
            methods[row["amplitude"], row["estimator"]][row["method"]] = estimate
        for amplitude in self.study.chained(name) if uncut else ():
            biased, unbiased = (
                Estimate(record["mean"], record["error"])
                for record in (self.records[label("chain", name, amplitude)], self.records["chain"])
            )
            methods[amplitude, "mean"]["emcee"] = biased - unbiased
        for row in unpack(self.own[name], "checked"):
            if row["method"]:
                estimate = Estimate(row["value"], row["error"], row["method"])
                methods[row["amplitude"], row["estimator"]]["checked"] = estimate
        return methods
