"""The DALI paper's tables beside ours, and what they say."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from fieldshift.campaign.job import Record
from fieldshift.report.content import Section, Table
from fieldshift.studies.dali import shown
from fieldshift.studies.dali.records import by_task
from fieldshift.studies.papers.dali_figures import plots
from fieldshift.studies.papers.dali_settings import SCAN_TOLERANCE, DaliPaperSettings

__all__ = ["section"]

PAPER_STEPS, PAPER_GRID = 60_000, 2301
COMPARED = {
    "MAP, closed form": ("series", "series_order3", "table6", "analytic"),
    "mean, closed form": ("laplace", "eq17_order3", "table7", "analytic"),
    "mean, response": ("response", "response_order4", "table7", "response"),
}
"""Our default method, the one that the paper's table uses, and that table's row."""
QUANTITIES = {
    **{
        f"{test}_{name}": f"{test}, {text}"
        for test in ("sensitivity", "convergence")
        for name, text in (("map", "MAP"), ("laplace", "closed mean"), ("response", "response"))
    },
    "fisher_mean": "Fisher mean / σ",
    "dali_mean": "DALI mean / σ",
    "fisher_hellinger": "Fisher H²",
    "dali_hellinger": "DALI H²",
    "q_integral": "Q_Z",
    "q_mean": "Q_μ",
    "q_ratio": "Q_r",
    "lost_mass": "|1 − Z₀/Z_R|",
    "mean_change": "change of mean",
    "deviation_change": "change of σ",
    "map_change": "change of MAP",
    "map_tolerance": "ε_MAP",
    "mcse": "MCSE / σ",
    "chain_length": "N_post / τ",
}


def section(
    study: DaliPaperSettings, tables: Mapping[str, pd.DataFrame], records: Mapping[str, Record]
) -> Section:
    """The paper's tables and figures, and after them those of any forecast."""
    usual = [replace(table, headline=False) for table in shown.tables(study, tables)]
    return Section(
        answers=_answers(study, tables),
        tables=[*_tables(study, tables), *usual],
        plots=plots(tables, by_task(records)),
    )


def _answers(study: DaliPaperSettings, results: Mapping[str, pd.DataFrame]) -> list[str]:
    rows = pd.concat([results["table6"], results["table7"].query("row != 'mcmc'")])
    shifts, summary = results["shifts"], results["summary"]
    last = "systematic == 'alpha+beta' and amplitude == 20 and estimator == 'map'"
    exact, fisher = summary.query(last), shifts.query(f"{last} and method == 'fisher'")
    ours, printed = _accuracy(results)[["our default", "printed"]].to_numpy().T
    chains = shifts.query("method == 'emcee'").merge(
        summary, on=["systematic", "amplitude", "estimator", "parameter"], suffixes=("", "_exact")
    )
    pull = ((chains["shift"] - chains["shift_exact"]) / chains["error"]).abs().max()
    return [
        f"In the DALI paper's benchmark, alpha+beta at amplitude 20 shifts the best fit of u by "
        f"{exact['shift_over_sigma'].iloc[0]:+.1f}σ and of v by "
        f"{exact['shift_over_sigma'].iloc[1]:+.1f}σ; Fisher says "
        f"{fisher['shift'].iloc[1] / exact['sigma'].iloc[1]:+.1f}σ for v.",
        f"Its Tables 6 and 7 are reproduced to {rows['difference'].abs().max():.1g} (the paper "
        f"prints five decimals), and emcee's means are within {pull:.1f} Monte Carlo errors of "
        f"the exact ones.{_sizes(study)}",
        f"Our default approximations are within a Fisher distance of {ours[0]:.2g} (MAP), "
        f"{ours[1]:.2g} (closed-form mean) and {ours[2]:.2g} (response) of the exact shifts; the "
        f"paper's are within {printed[0]:.2g}, {printed[1]:.2g} and {printed[2]:.2g}.",
    ]


def _tables(study: DaliPaperSettings, results: Mapping[str, pd.DataFrame]) -> list[Table]:
    return [
        Table(
            "accuracy",
            "DALI benchmark: largest Fisher distance from the exact shift",
            "Over all systematics and amplitudes, for our default methods and at the orders that "
            "the paper's tables use; the last column is the largest entry of its Table 6 or 7.",
            _accuracy(results),
            headline=True,
            digits=3,
        ),
        _shifts(
            results["table6"],
            "Table 6: shifts of the MAP",
            "The analytic row is the series to order 3, which is what reproduces the printed one. "
            "The mcmc row is a refit of the true model, as in the paper.",
        ),
        _shifts(
            results["table7"],
            "Table 7: shifts of the mean",
            "The numerical row is on the paper's finite grid, the analytic row is Eq. 17 about the "
            "order-3 MAP, and the response is of order 4. Our chains are not the paper's, so the "
            f"mcmc rows differ by their Monte Carlo errors.{_sizes(study)}",
        ),
        _entries(
            results["table2"],
            "Table 2: stability of the derivatives",
            "Fisher distances, at worst over the amplitudes. We scale our automatic steps by 1/2 "
            "to 8, where the paper varies a polynomial's degree. Our steps are meant for models "
            "that are no polynomials, so they are smaller and feel more rounding.",
        ),
        _entries(
            results["table3"],
            "Table 3: Fisher and DALI posteriors against the exact one",
            "At worst over the amplitudes. All but the Fisher entries measure rounding.",
        ),
        _entries(
            results["table4"],
            "Table 4: sensitivity to the bounds",
            "From [−2, 2]² to [−12, 12]², in the outer σ, at worst over the amplitudes.",
        ),
        _entries(
            results["table5"].dropna().sort_values("amplitude", kind="stable"),
            "Table 5: convergence of the grids and chains",
            "Fisher distances between the two grids, and the chains' precision, at worst over the "
            f"systematics.{_sizes(study)}",
        ),
        Table(
            "scans",
            "Appendix B.3: the grid's domain and resolution",
            f"The first radius R, and spacing h, from which three more steps each move the mean by "
            f"under {SCAN_TOLERANCE} in Fisher distance, and where those steps end. An empty cell "
            "is a scan that ends too soon. The paper adopts R = 46 and h = 0.04.",
            _selected(results["scans"]),
            digits=3,
        ),
    ]


def _sizes(study: DaliPaperSettings) -> str:
    assert study.mcmc
    steps, grid = study.mcmc.steps, study.paper.grid
    if steps >= PAPER_STEPS and grid >= PAPER_GRID:
        return ""
    return (
        f" This run's chains have {steps:,} steps, at Table 7's amplitudes only, and its finest "
        f"grid {2 * grid - 1}² points; --full runs the paper's {PAPER_STEPS:,} steps at every "
        f"amplitude, and its {2 * PAPER_GRID - 1}² points."
    )


def _accuracy(results: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    worst = results["shifts"].groupby("method")["fisher_distance"].max()
    return pd.DataFrame(
        {
            "shift": name,
            "our default": worst[ours],
            "paper's orders": worst[theirs],
            "printed": results[table].groupby("row")["published_fisher_distance"].max()[row],
        }
        for name, (ours, theirs, table, row) in COMPARED.items()
    )


def _shifts(table: pd.DataFrame, title: str, caption: str) -> Table:
    u, v = (table[table["parameter"] == name].reset_index() for name in "uv")
    frame = u[["systematic", "amplitude", "row"]].rename(columns={"amplitude": "A"})
    for name, part in (("Δu", u), ("Δv", v)):
        frame[name], frame[f"{name} printed"] = part["shift"].round(5), part["published"]
    frame["difference"] = np.maximum(u["difference"].abs(), v["difference"].abs()).round(6)
    for name, part in (("ε_u %", u), ("ε_v %", v)):
        frame[name] = (100 * part["fractional_error"]).round(2)
    frame["d_F"] = u["fisher_distance"].map(lambda distance: float(f"{distance:.3g}"))
    frame["d_F printed"] = u["published_fisher_distance"]
    return Table(_name(title), title, caption, frame, digits=5)


def _entries(table: pd.DataFrame, title: str, caption: str) -> Table:
    frame = table.assign(quantity=table["quantity"].map(QUANTITIES))
    frame = frame.rename(columns={"value": "ours", "published": "printed"})
    return Table(_name(title), title, caption, frame, digits=3)


def _name(title: str) -> str:
    return title.partition(":")[0].lower().replace(" ", "")


def _selected(scans: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for (scan, systematic), part in scans.groupby(["scan", "systematic"], sort=False):
        settled = part["change"].lt(SCAN_TOLERANCE).rolling(3).sum().eq(3).to_numpy()
        last, found = settled.argmax(), settled.any()
        rows.append(
            {
                "scan": scan,
                "systematic": systematic,
                "converged from": part["setting"].iloc[last - 2] if found else np.nan,
                "confirmed at": part["next_setting"].iloc[last] if found else np.nan,
            }
        )
    return pd.DataFrame(rows)
