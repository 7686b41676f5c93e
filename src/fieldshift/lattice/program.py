"""Runs a plan: the stages in order, each between the two transforms along x."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from fieldshift.lattice.grid import Grid
from fieldshift.lattice.planner import Line, Plan, Spectrum
from fieldshift.lattice.sphere import Sphere
from fieldshift.operators.expression import Filter, numbers_in

if TYPE_CHECKING:
    from fieldshift.lattice.columns import ColumnTransform
    from fieldshift.lattice.planes import PlaneSweep

__all__ = ["Program", "multiplier"]


class Program:
    """Expressions ready to be evaluated on one lattice. Made by ``Lattice.compile``."""

    def __init__(
        self, plan: Plan, grid: Grid, sphere: Sphere, transform: Callable[[int], ColumnTransform]
    ) -> None:
        """``transform`` gives the one along x for a band."""
        from fieldshift.lattice.planes import PlaneSweep

        self.plan, self.grid, self._sphere = plan, grid, sphere
        bands = plan.bands if plan.stages else {}
        self._columns = {spectrum: transform(band) for spectrum, band in bands.items()}
        spheres = {spectrum: each.sphere for spectrum, each in self._columns.items()}
        self._sweeps = [PlaneSweep(stage, grid, spheres) for stage in plan.stages]
        products = (product for stage in plan.stages for product in stage.products)
        self._numbers = max(numbers_in(products), default=-1) + 1
        self._linear = []
        for term in plan.linear_terms:
            factors = multiplier(term.filter, grid.fundamental * sphere.wavevectors())
            self._linear.append((term, (term.coefficient * factors).astype(grid.complex)))
        self._intermediates = {
            spectrum: np.empty(sphere.size, grid.complex)
            for spectrum, sphere in spheres.items()
            if not isinstance(spectrum, str | int)
        }

    def __call__(
        self, numbers: Sequence[float] | np.ndarray = (), /, **fields: np.ndarray
    ) -> np.ndarray:
        """The modes below the cutoff of each expression, one a row.

        Args:
            numbers: The expressions' run-time numbers, if they have any.
            fields: The modes of each input field, by its name.
        """
        if len(numbers) < self._numbers:
            raise ValueError(f"The expressions need {self._numbers} numbers.")
        size, dtype = self._sphere.size, self.grid.complex
        spectra: dict[Spectrum, np.ndarray] = {}
        for name in (spectrum for spectrum in self.plan.bands if isinstance(spectrum, str)):
            if np.shape(fields.get(name, ())) != (size,):
                raise ValueError(f"The field '{name}' must be given as this rank's {size} modes.")
            spectra[name] = np.ascontiguousarray(fields[name], dtype)
        outputs = np.zeros((self.plan.outputs, size), dtype)
        spectra.update(enumerate(outputs))
        for spectrum, values in self._intermediates.items():
            values.view(np.uint8).fill(0)
            spectra[spectrum] = values
        for term, factors in self._linear:
            spectra[term.target] += factors * spectra[term.source]
        held: dict[Line, np.ndarray] = {}
        for sweep in self._sweeps:
            self._run(sweep, spectra, held, np.array(numbers, self.grid.real))
        self._release(held, held.copy())
        return outputs

    def _run(
        self,
        sweep: PlaneSweep,
        spectra: Mapping[Spectrum, np.ndarray],
        held: dict[Line, np.ndarray],
        numbers: np.ndarray,
    ) -> None:
        """``held`` has the lines that the stage before read, some of which this one reads too."""
        self._release(held, [line for line in held if line not in sweep.stage.lines_in])
        for line in sweep.stage.lines_in:
            if line not in held:
                held[line] = self._columns[line.spectrum].borrow()
                self._columns[line.spectrum].to_planes(spectra[line.spectrum], line, held[line])
        written = {line: self._columns[line.spectrum].borrow() for line in sweep.stage.lines_out}
        sweep.run(held, written, numbers)
        for line, values in written.items():
            self._columns[line.spectrum].add_from_planes(values, line, spectra[line.spectrum])
        self._release(written, sweep.stage.lines_out)

    def _release(self, held: dict[Line, np.ndarray], lines: Iterable[Line]) -> None:
        for line in lines:
            self._columns[line.spectrum].give_back(held.pop(line))


def multiplier(its_filter: Filter, k: np.ndarray) -> np.ndarray:
    """What a filter multiplies each mode by. ``k`` is (3, modes), in h/Mpc."""
    k2 = (k**2).sum(axis=0)
    derivatives = np.prod((1j * k) ** np.array(its_filter[:3])[:, None], axis=0)
    return derivatives * (-1 / np.where(k2 > 0, k2, 1)) ** its_filter.inverse * (k2 > 0)
