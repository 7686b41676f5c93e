"""What a set of expressions will cost, known before anything is allocated."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from math import log2, pi, prod, sqrt

from fieldshift.lattice.grid import describe, grid_shape
from fieldshift.lattice.planner import plan
from fieldshift.lattice.sphere import squared_radius
from fieldshift.operators import Expression

__all__ = ["Cost", "estimate_cost"]

# Single precision on one core, for each field transformed, per N³ log2 N: see docs/performance.md.
SECONDS_PER_POINT = 1.6e-10
PROCESS_MB = 250
# Wavevectors, spectra, and the arithmetic that callers do on whole fields.
SPARE_FIELDS = 8


@dataclass(frozen=True)
class Cost:
    grid: str
    memory_mb: float
    """Summed over ranks."""
    seconds: float
    """For one evaluation on one core."""


def estimate_cost(
    expressions: Iterable[Expression],
    *,
    box: float,
    cutoff: float,
    precision: str = "single",
    ranks: int = 1,
) -> Cost:
    schedule, radius2 = plan(list(expressions)), squared_radius(box, cutoff)
    shape = grid_shape(schedule, radius2, ranks=ranks)
    radius, bands = sqrt(radius2) + 1, schedule.bands

    most_lines: Counter[int] = Counter()
    transforms = sheet_rows = 0.0
    for stage in schedule.stages:
        most_lines |= Counter(bands[line.spectrum] for line in stage.lines_in + stage.lines_out)
        spectra = [atom.source for atom in stage.atoms] + [term.target for term in stage.terms]
        transforms += len(spectra)
        sheet_rows += sum(bands[spectrum] * radius for spectrum in spectra)
    lines = sum(
        count * pi / 2 * (band * radius) ** 2 * shape[0] for band, count in most_lines.items()
    )
    modes = 2 * pi / 3 * radius**3 * (sum(band**3 for band in bands.values()) + SPARE_FIELDS)
    width = {"single": 1, "double": 2}[precision]
    numbers = lines + modes + ranks * sheet_rows * shape[1]
    return Cost(
        grid=describe(shape),
        memory_mb=ranks * PROCESS_MB + 8 * width * numbers / 2**20,
        seconds=SECONDS_PER_POINT * width * max(transforms, 1) * prod(shape) * log2(shape[2]),
    )
