"""The field-level paper's claims, each beside its measurement."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from fieldshift.campaign.job import Record
from fieldshift.statistics import jackknife, mean_and_error
from fieldshift.studies.mocks.relations import ERRORS, NEXT_ORDER, Relation
from fieldshift.studies.mocks.settings import Analysis, MocksSettings, label

__all__ = ["claims_table"]

ORDINALS = {1: "first", 2: "second", 3: "third"}


class Claim(NamedTuple):
    claim: str
    equation: str
    quantity: str
    measured: float
    error: float
    """Of the difference from ``expected``."""
    expected: float
    effect: float
    should_agree: bool = True

    @property
    def holds(self) -> bool:
        allowed = ERRORS * np.nan_to_num(self.error) + NEXT_ORDER * abs(self.effect)
        return bool(abs(self.measured - self.expected) <= allowed) == self.should_agree


def claims_table(
    study: MocksSettings, records: Mapping[str, Record], analyses: Sequence[Analysis]
) -> pd.DataFrame:
    """``analyses`` holds one of each order."""
    rows = []
    for cutoff in study.cutoffs:
        first, *higher = (Relation(study, records, cutoff, each) for each in analyses)
        claims = [*_linear(first), *(claim for each in higher for claim in _relation(each))]
        claims += _further(records[label("further_claims", cutoff)])
        rows += [{"cutoff": cutoff, **claim._asdict(), "holds": claim.holds} for claim in claims]
    return pd.DataFrame(rows).drop(columns=["effect", "should_agree"])


def _linear(relation: Relation) -> Iterator[Claim]:
    for row in relation.recovered_frame().itertuples():
        name, equation = ("b1", "3.8") if row.operator == "delta" else (row.operator, "3.10")
        claim = "The spectrum gives the linear biases"
        yield Claim(claim, equation, name, row.value, row.error, row.expected, row.expected)


def _relation(relation: Relation) -> Iterator[Claim]:
    order, equation = f"{ORDINALS[relation.order]} order", {2: "3.19", 3: "3.23"}[relation.order]
    y = relation.y_frame()
    for row in y.itertuples():
        measurement = row.y, row.difference_error, row.expected, row.expected
        yield Claim(f"⟨Y⟩ = A b̄ at {order}", equation, f"Y of {row.operator}", *measurement)
    worst = y.loc[(y["y"] - y["without_jacobian"]).abs().idxmax()]
    yield Claim(
        f"It differs from the data term alone at {order}",
        {2: "3.17", 3: "3.25"}[relation.order],
        f"Y of {worst['operator']}",
        measured=worst["y"],
        error=worst["error"],
        expected=worst["without_jacobian"],
        effect=worst["y"],
        should_agree=False,
    )
    missing = ", ".join(name for name in relation.names if name not in relation.kept)
    for row in relation.recovered_frame().itertuples():
        shift = row.expected - row.truth
        measurement = row.shift, row.shift_difference_error, shift, shift
        claim = f"Leaving out {missing} shifts as A predicts"
        yield Claim(claim, "5.4", f"shift of {row.operator}", *measurement)


def _further(record: Record) -> Iterator[Claim]:
    def exponents(halved: np.ndarray) -> np.ndarray:
        return np.log2(halved[..., 0, :] / halved[..., 1, :])

    for order, *found in zip((1, 2, 3), *jackknife(exponents, record["residual"]), strict=True):
        claim = "The order-m inverse errs as amplitude^(m+1)"
        yield Claim(claim, "2.10–2.14", f"exponent, m = {order}", found[0], found[1], order + 1, 1)
    shifts, errors = mean_and_error(record["b1_shift"])
    for order, expected, verb in (2, shifts[2], "biases"), (3, 0, "does not bias"):
        claim = f"A {ORDINALS[order]}-order model {verb} b1 at NLO"
        measurement = shifts[order - 2], errors[order - 2], expected, shifts[2]
        yield Claim(claim, "4.7", "shift of b1", *measurement)
    for order, *found in zip((1, 2, 3), *jackknife(exponents, record["information"]), strict=True):
        claim, quantity = "The information on order m scales as P^(m−1)", f"exponent, m = {order}"
        yield Claim(claim, "4.6", quantity, found[0] / 2, found[1] / 2, order - 1, 1)
