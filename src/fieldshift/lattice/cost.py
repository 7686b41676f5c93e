"""What a set of expressions will cost, known before anything is allocated."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from math import log2, pi, prod, sqrt

from fieldshift.lattice.grid import describe, grid_shape, require_planes, require_size
from fieldshift.lattice.planner import atoms_by_source, plan
from fieldshift.lattice.sphere import squared_radius
from fieldshift.operators import Expression

__all__ = ["Cost", "estimate_cost", "grid_cost"]

# Single precision on one core, for each field transformed, per N³ log2 N: see docs/performance.md.
SECONDS_PER_POINT = 7e-11
PROCESS_MB = 250
# Wavevectors, spectra, and the arithmetic that callers do on whole fields.
SPARE_FIELDS = 8
# For a value and its gradient: of each mesh point that a particle covers in a plane, and of each
# field on the grid, per N³ and per N⁴.
SECONDS_PER_TAP = 9e-10
SECONDS_PER_FIELD = 1e-9, 3e-11


@dataclass(frozen=True)
class Cost:
    grid: str
    memory_mb: float
    """Summed over ranks."""
    seconds: float
    """For one evaluation on one core."""

    def beside(self, other: "Cost", ranks: int) -> "Cost":
        """With the memory of something else that the same processes hold."""
        return replace(self, memory_mb=self.memory_mb + other.memory_mb - ranks * PROCESS_MB)


def estimate_cost(
    expressions: Iterable[Expression],
    *,
    box: float,
    cutoff: float,
    precision: str = "single",
    ranks: int = 1,
) -> Cost:
    """The cost of evaluating expressions with ``Lattice.compile``.

    Args:
        expressions: What is evaluated, in one program or in one for each order.
        box: The side, in Mpc/h.
        cutoff: Λ, in h/Mpc.
        precision: "single" or "double".
        ranks: How many share the work.

    Raises:
        InputError: If the grid would be too large, or has fewer planes than there are ranks.
    """
    expressions, radius2 = list(expressions), squared_radius(box, cutoff)
    if ranks > 1:
        lowest = min((each.order for each in expressions if each.order > 1), default=1)
        grid_shape(plan([e for e in expressions if e.order == lowest]), radius2, ranks=ranks)
    schedule = plan(expressions)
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


def grid_cost(expressions: Sequence[Expression], size: int, width: int = 0, *, ranks: int) -> Cost:
    """That of a ``GridProgram`` and of any ``Assignment`` of this width, there and back."""
    require_size(size)
    require_planes(size, ranks)
    atoms = [len(group) for group in atoms_by_source(expressions).values()]
    per_field = SECONDS_PER_FIELD[0] + SECONDS_PER_FIELD[1] * size
    seconds = SECONDS_PER_TAP * width**2 + per_field * (sum(atoms) + len(atoms))
    grids = 2 * len(expressions) + len(atoms) + sum(atoms) + max(atoms) + (1 + ranks) * SPARE_FIELDS
    return Cost(f"{size}³", ranks * PROCESS_MB + 4 * grids * size**3 / 2**20, seconds * size**3)
