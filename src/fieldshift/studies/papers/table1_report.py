"""The report of an ``operators`` study that is shown beside the field-level paper's Table 1."""

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from fieldshift.campaign.job import Record
from fieldshift.report.content import Section, Table
from fieldshift.studies.captions import setup, symbol
from fieldshift.studies.operators import report
from fieldshift.studies.papers.table1 import CUTOFF, Table1Study

__all__ = ["PUBLISHED", "section"]

PUBLISHED = pd.DataFrame(
    [
        [-1.361, 0.132, -1.050, -0.743, -1.068],
        [0.019, 0.002, -0.015, 0.067, 0.093],
        [-0.764, -0.004, 0.165, 0.217, 0.281],
        [1.700, 0.120, 0.907, 0.143, 0.541],
    ],
    index=pd.Index(["delta3", "k3", "o_td", "delta_g2"], name="missing"),
    columns=pd.Index(
        ["s2_grad_delta", "ss_hess_delta", "sgs_grad_delta", "s_grad_delta2", "s_grad_g2"],
        name="operator",
    ),
)
"""Table 1 of Schmidt (2025), arXiv:2504.15351. Only ever shown beside results."""

ENTRY = ["missing", "operator"]
STEPS = {
    "standard operators": "with the standard operators",
    "all subtracted": "with every operator subtracted",
    "Jacobian term": "with the Jacobian term",
}


def section(
    study: Table1Study, tables: Mapping[str, pd.DataFrame], records: Mapping[str, Record]
) -> Section:
    own, paper = report.section(study, tables, records), PUBLISHED.stack().rename("paper")
    rows = tables["shifts"][tables["shifts"].cutoff == CUTOFF].merge(paper.reset_index())
    if not study.beside_published or rows.empty:
        return own
    answers = [_agreement(study, rows)]
    shown = [_table1(study, rows[rows.method == study.quoted_method])]
    if "steps" in tables:
        steps = _side_by_side(tables["steps"].merge(paper.reset_index()), "step")
        answers.append(_first_entry(steps))
        caption = (
            "The shifts as this study's conventions are changed one at a time, each column keeping "
            f"the changes before it. Errors are up to {tables['steps'].error.max():.1g}."
        )
        title = "From this table to that of the complete A"
        shown.append(
            Table("table1_steps", title, f"{caption} {setup(study, study.noise)}", steps, digits=6)
        )
    title, frame = "Each entry beside the paper's", _side_by_side(rows, "method")
    shown.append(Table("table1_entries", title, setup(study, study.noise), frame, digits=6))
    others = [replace(table, headline=False) for table in own.tables]
    return replace(own, answers=answers + own.answers, tables=shown + others)


def _agreement(study: Table1Study, rows: pd.DataFrame) -> str:
    gaps = [
        f"{(own['shift'] - own.paper).abs().max():.2g} by {method} "
        f"(errors up to {own.error.max():.1g})"
        for method, own in rows.groupby("method")
    ]
    answer = f"The shifts differ from the paper's Table 1 by up to {' and '.join(gaps)}."
    if study.jacobian and study.subtraction == "all" and not study.redefined:
        answer += (
            " Three conventions differ from those that reproduce it: s⁽²⁾·∇δ and O_td are the "
            "standard ones, every operator is subtracted, and A has its Jacobian term. The default "
            "study field_table1 shows the effect of each."
        )
    return answer


def _table1(study: Table1Study, rows: pd.DataFrame) -> Table:
    frame = rows.pivot(index="missing", columns="operator", values="shift")
    frame = frame.loc[rows.missing.unique(), rows.operator.unique()].round(3)
    chosen = study.subtraction
    subtracted = chosen if isinstance(chosen, str) else ", ".join(map(symbol, chosen))
    caption = (
        "The shift in each kept coefficient (columns) for a unit of each missing operator (rows), "
        f"by {study.quoted_method}, with errors up to {rows.error.max():.1g}. A holds "
        f"{'both terms' if study.jacobian else 'the data term alone'}. Subtracted: {subtracted}. "
    )
    for name, text in study.redefined.items():
        caption += f"{symbol(name)} is redefined as {text}. "
    frame = frame.rename(index=symbol, columns=symbol).rename_axis(columns=None)
    title = "Table 1 with the complete A" if study.jacobian else "Table 1"
    return Table("table1", title, caption + setup(study, study.noise), frame, True, digits=6)


def _side_by_side(rows: pd.DataFrame, key: str) -> pd.DataFrame:
    """One row for each entry: the paper's shift, and that of each value of ``key``."""
    frame = rows.drop_duplicates(ENTRY)[[*ENTRY, "paper"]]
    for name, own in rows.groupby(key, sort=False):
        frame[str(name)] = own["shift"].to_numpy().round(3)
    return frame.assign(missing=frame.missing.map(symbol), operator=frame.operator.map(symbol))


def _first_entry(steps: pd.DataFrame) -> str:
    row = steps.iloc[0]
    changes = [f"to {row[step]:+.2f} {words}" for step, words in STEPS.items() if step in row]
    return (
        f"For {row.missing} on {row.operator}, the shift goes from {row['as configured']:+.2f} "
        f"{', then '.join(changes)}."
    )
