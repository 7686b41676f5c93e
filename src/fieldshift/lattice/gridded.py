"""Expressions at the points of a grid, with their gradient by reverse-mode differentiation."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from fieldshift.lattice._simd.products import ProductLoop
from fieldshift.lattice.grid import aligned_zeros, pitch, require_planes
from fieldshift.lattice.lattice import Lattice
from fieldshift.lattice.planner import atoms_by_source
from fieldshift.lattice.series import Series, amplitudes_of, modes_of, own_planes
from fieldshift.operators.calculus import cofactor
from fieldshift.operators.expression import Atom, Expression, Filter, field, total

__all__ = ["GridProgram"]

Source = str | Expression


class GridProgram:
    """Expressions on this rank's planes of a grid, whose fields all stay in memory.

    Args:
        lattice: Holds the modes of the input fields.
        size: Points a side. An intermediate product keeps the modes that the grid resolves.
        expressions: What to evaluate.
        numbers: The names of those inputs that are numbers, given at each call, and not fields.

    Attributes:
        values: Each expression at the points, after a call. The last axis is z, then y, then x.
        cotangents: Where the caller puts the gradient with respect to ``values``, for ``vjp``.
    """

    def __init__(
        self,
        lattice: Lattice,
        size: int,
        expressions: Sequence[Expression],
        numbers: Sequence[str] = (),
    ) -> None:
        require_planes(size, lattice.ranks)
        self.lattice, self.size = lattice, size
        self._atoms = atoms_by_source(expressions, numbers)
        self._numbers = [field(name).atoms[0] for name in numbers]
        nested = [source for source in self._atoms if isinstance(source, Expression)]
        self._products = [*expressions, *nested]
        atoms = [atom for group in self._atoms.values() for atom in group]

        # Slots: the outputs, each product's cotangent, the atoms, then scratch for one source.
        self._outputs = len(expressions)
        cotangents = [field(f"cotangent {n}").atoms[0] for n in range(len(self._products))]
        self._slot = {atom: self._outputs + n for n, atom in enumerate(cotangents + atoms)}
        self._cotangents, self._scratch = cotangents, self._outputs + len(self._slot)
        points = len(own_planes(lattice, size)) * size**2
        slots = self._scratch + max(map(len, self._atoms.values()))
        self._memory = aligned_zeros((slots, 2 * pitch(-(-points // 2))), lattice.real)
        self._fields = [slot[:points].reshape(-1, size) for slot in self._memory]
        self.values = self._memory[: self._outputs, :points]
        self.cotangents = self._memory[self._outputs : 2 * self._outputs, :points]

        self._coefficients = np.zeros(len(numbers), lattice.real)
        extents = {
            source: min(lattice.extent * self._order(source), (size - 1) // 2)
            for source in self._atoms
        }
        series = {extent: Series(lattice, size, extent) for extent in set(extents.values())}
        self._series = {source: series[extent] for source, extent in extents.items()}
        self._forward = {source: self._loop([source], self._scratch) for source in nested}
        self._last = self._loop(expressions, 0)
        self._backward: dict[Source, ProductLoop] = {}

    def __call__(self, numbers: Sequence[float] | np.ndarray = (), **modes: np.ndarray) -> None:
        """Fill ``values``, from the numbers and the modes of each input field."""
        self._coefficients[:] = numbers
        for source, atoms in self._atoms.items():
            series = self._series[source]
            if isinstance(source, str):
                amplitudes = amplitudes_of(self.lattice, modes[source])
            else:
                self._forward[source].run(self._memory, self._coefficients)
                amplitudes = series.transpose({Filter(): self._fields[self._scratch]})
                amplitudes *= series.normalization
            series.evaluate(amplitudes, {a.filter: self._fields[self._slot[a]] for a in atoms})
        self._last.run(self._memory, self._coefficients)

    def vjp(self) -> Mapping[str, np.ndarray]:
        """The gradient of Σ cotangents × values in each input field, at the last call."""
        gradients = {}
        for source, atoms in reversed(self._atoms.items()):
            if source not in self._backward:
                self._backward[source] = self._loop(map(self._cotangent, atoms), self._scratch)
            self._backward[source].run(self._memory, self._coefficients)
            series, scratch = self._series[source], self._fields[self._scratch :]
            cube = series.transpose({a.filter: scratch[n] for n, a in enumerate(atoms)})
            if isinstance(source, str):
                gradients[source] = modes_of(self.lattice, cube)
            else:
                place = self._outputs + self._products.index(source, self._outputs)
                series.evaluate(cube * series.normalization, {Filter(): self._fields[place]})
        return gradients

    def mean(self, values: np.ndarray) -> float:
        """The mean over the whole grid, from the values at this rank's points."""
        return self.lattice.sum_over_ranks(float(values.sum())) / self.size**3

    def _cotangent(self, atom: Atom) -> Expression:
        pairs = zip(self._products, self._cotangents, strict=True)
        return total(cofactor(product, atom) * Expression.of(left) for product, left in pairs)

    def _order(self, source: Source) -> int:
        """The number of fields that it multiplies."""
        if isinstance(source, str):
            return 1
        return max(
            sum(self._order(atom.source) for atom in monomial if atom not in self._numbers)
            for monomial, _ in source.terms
        )

    def _loop(self, products: Iterable[Expression], first_slot: int) -> ProductLoop:
        length = self._memory.shape[1]
        return ProductLoop(
            self._slot,
            list(enumerate(products, start=first_slot)),
            self._memory.dtype,
            numbers=self._numbers,
            stride=length,
            count=length,
        )
