"""The job that repeats the paper's own calculations, for one of its systematics."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fieldshift.campaign.job import Context, Record
from fieldshift.dali import Bias, fisher_distance
from fieldshift.studies.dali.isolation import isolated
from fieldshift.studies.dali.records import by_task, pack
from fieldshift.studies.dali.setup import forecast_of, running
from fieldshift.studies.papers.dali_grids import (
    domain_scan,
    grid_estimates,
    strip_hellinger,
    strip_moments,
)

__all__ = ["RADIUS", "STRETCHES", "reproduce"]

AS_PRINTED = {
    "series_order3": ("map", "series", 3),
    "eq17_order3": ("mean", "eq17", 3),
    "response_order4": ("mean", "response", 4),
}
"""The orders that reproduce the paper's tables, which are not those of its text."""
STRETCHES = (0.5, 1, 2, 4, 8)
"""Multiples of the automatic steps, in place of the paper's polynomial degrees."""
RADIUS, RADII = 46, np.arange(10, 62, 2)
OUTER = 6
"""The outer domain of Table 4, in units of the adopted one."""
NODES = (600, 1200)


@isolated
def reproduce(inputs: Mapping[str, Any], context: Context) -> Record:
    """The paper's own methods, as further estimates, and its checks of them."""
    amplitudes, context = inputs["amplitudes"], replace(context, needs=by_task(context.needs))
    given = inputs["parameters"]
    with running(inputs, context) as (model, systematic):
        assert systematic is not None

        def variant(key: str = "", values: Iterable[Any] = (), **changes: Any) -> Bias:
            """With another value of ``key`` for each parameter."""
            pairs = zip(given.items(), values, strict=False)
            own = given | {name: block | {key: value} for (name, block), value in pairs}
            return forecast_of(model, {**inputs, "parameters": own}, context, **changes).bias(
                systematic
            )

        bias = variant()
        steps = bias.forecast.derivatives.steps
        wide = variant("bounds", [OUTER * np.array(block["bounds"]) for block in given.values()])
        stretched = [variant("step", k * steps, derivatives=None) for k in STRETCHES]
        estimates = [
            {"amplitude": amplitude, "estimator": estimator, "method": name}
            | {"value": (found := bias.approximate(method, amplitude, order=order)).value}
            | {"error": found.error}
            for amplitude in amplitudes
            for name, (estimator, method, order) in AS_PRINTED.items()
        ]
        rows = []
        for done, amplitude in enumerate(amplitudes):
            context.progress(done, len(amplitudes))
            rows.append(
                {"amplitude": amplitude}
                | _stability(stretched, amplitude)
                | _posteriors(bias, wide, amplitude)
                | _grids(bias, amplitude, inputs["grid"])
            )
    unbiased = rows[amplitudes.index(0)]["grid_mean"]
    for row in rows:
        case = {"amplitude": row["amplitude"], "estimator": "mean", "method": "paper_grid"}
        estimates.append(case | {"value": row["grid_mean"] - unbiased, "error": np.full(2, np.nan)})
    return pack(estimates=estimates, checks=rows) | {
        "radii": RADII,
        "spacings": 2 * RADIUS / (np.array(_sizes(inputs["grid"])) - 1),
        "expansion": bias.forecast.expansion.packed,
        "template": bias.mismatch(1),
    }


def _stability(stretched: list[Bias], amplitude: float) -> dict[str, float]:
    """Table 2: Eqs. 58 and 59."""
    row, fisher = {}, stretched[0].forecast.fisher
    for name, method in (("map", "series"), ("laplace", "laplace"), ("response", "response")):
        shifts = np.array([bias.approximate(method, amplitude).value for bias in stretched])
        reference = shifts[STRETCHES.index(1)]
        row[f"sensitivity_{name}"] = fisher_distance(shifts - reference, fisher).max()
        row[f"convergence_{name}"] = fisher_distance(np.diff(shifts, axis=0), fisher).max()
    return row


def _posteriors(bias: Bias, wide: Bias, amplitude: float) -> dict[str, float]:
    """Tables 3 and 4."""
    inner, outer = (
        np.array([b.forecast.space.lower, b.forecast.space.upper]) for b in (bias, wide)
    )
    true = wide.true.posterior(amplitude, calls=np.inf).residuals
    coarse, exact = (strip_moments(true, inner, nodes) for nodes in NODES)
    far_coarse, far = (strip_moments(true, outer, nodes) for nodes in NODES)
    row = {
        "q_integral": abs(1 - coarse.integral / exact.integral),
        "q_mean": np.abs((coarse.mean - exact.mean) / exact.deviation).max(),
        "lost_mass": abs(1 - exact.integral / far.integral),
        "q_ratio": abs(coarse.integral / far_coarse.integral - exact.integral / far.integral),
        "outer_q_integral": abs(1 - far_coarse.integral / far.integral),
        "outer_q_mean": np.abs((far_coarse.mean - far.mean) / far.deviation).max(),
        "outer_mean_change": np.abs((exact.mean - far.mean) / far.deviation).max(),
        "deviation_change": np.abs(exact.deviation / far.deviation - 1).max(),
    }
    for name, likelihood in (("fisher", "fisher"), ("dali", "triplet")):
        solver = bias.forecast.solver(bias.mismatch, likelihood)
        residuals = solver.posterior(amplitude, calls=np.inf).residuals
        mean = strip_moments(residuals, inner, NODES[1]).mean
        row[f"{name}_mean"] = np.abs((mean - exact.mean) / exact.deviation).max()
        row[f"{name}_hellinger"] = strip_hellinger(true, residuals, inner, NODES[1])
    return row


def _grids(bias: Bias, amplitude: float, size: int) -> dict[str, Any]:
    """Table 5, and the scans of appendix B.3."""
    expansion, mismatch = bias.forecast.expansion, bias.mismatch(amplitude)
    centre = bias.approximate("series", amplitude, order=5).value
    by_size = [
        grid_estimates(expansion, mismatch, centre, radius=RADIUS, size=each)
        for each in _sizes(size)
    ]
    means, peaks = np.transpose(by_size, (1, 0, 2))
    by_radius = domain_scan(expansion, mismatch, centre, RADII, 2 * RADIUS / (size - 1))
    resolution = fisher_distance(np.diff(means, axis=0), expansion.fisher)
    return {
        "grid_mean": means[-2],
        "mean_change": resolution[-1],
        "map_change": fisher_distance(peaks[-1] - peaks[-2], expansion.fisher),
        "map_tolerance": np.hypot(1, 0.5) * 2 * RADIUS / (size - 1) / np.sqrt(2),
        "domain_scan": fisher_distance(np.diff(by_radius, axis=0), expansion.fisher),
        "resolution_scan": resolution,
    }


def _sizes(size: int) -> list[int]:
    """Grids that halve their spacing, from about 25 points a side to twice ``size``."""
    halvings = int(np.log2(size / 20))
    return [round((size - 1) * 2.0**k) + 1 for k in range(-halvings, 2)]
