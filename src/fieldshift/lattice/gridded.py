"""Expressions at the points of a grid, with their gradient by reverse-mode differentiation."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial

import numpy as np

from fieldshift.lattice._simd.products import ProductLoop
from fieldshift.lattice.grid import aligned_zeros
from fieldshift.lattice.lattice import Lattice
from fieldshift.lattice.planner import atoms_by_source
from fieldshift.lattice.series import Series, Slab, amplitudes_of, modes_of
from fieldshift.operators.calculus import cofactor
from fieldshift.operators.expression import Atom, Expression, Filter, field, numbers_in, total

__all__ = ["GridModes", "GridProgram"]

Source = str | Expression
Step = tuple[Callable[[], None], list[np.ndarray]]
"""A call that computes some polynomials, and the fields that then hold them."""


class GridProgram:
    """Expressions on a slab of a grid, whose fields all stay in memory.

    Args:
        slab: The points. An intermediate product keeps the modes that their grid resolves.
        expressions: What to evaluate.

    Attributes:
        values: The field of each expression, after a call.
        cotangents: Where the caller puts the gradient with respect to ``values``, for ``vjp``.
    """

    def __init__(self, slab: Slab, expressions: Sequence[Expression]) -> None:
        self.slab, lattice = slab, slab.lattice
        self._atoms = atoms_by_source(expressions)
        nested = [source for source in self._atoms if isinstance(source, Expression)]
        self._products = [*expressions, *nested]
        self._numbers = np.zeros(max(numbers_in(self._products), default=-1) + 1, lattice.real)
        self._cotangents = [field(f"cotangent {n}") for n in range(len(self._products))]

        # Slots: the atoms, each product's cotangent, and scratch, which starts with the outputs.
        atoms = [atom for group in self._atoms.values() for atom in group]
        atoms += [each.atoms[0] for each in self._cotangents]
        self._slots = {atom: slot for slot, atom in enumerate(atoms)}
        self._scratch = len(atoms) + sum(self._slot_of(each) is None for each in expressions)
        slots = self._scratch + max(map(len, self._atoms.values()))
        self._memory = aligned_zeros((slots, slab.length), lattice.real)
        self._finish, self.values = self._step(expressions, len(atoms))
        self._forward = {source: self._step([source], self._scratch) for source in nested}
        cotangents = self._step(self._cotangents, self._scratch)[1]
        self.cotangents = cotangents[: len(expressions)]
        self._inner_cotangents = dict(zip(nested, cotangents[len(expressions) :], strict=True))
        self._fields = {
            source: {atom.filter: self._memory[self._slots[atom]] for atom in group}
            for source, group in self._atoms.items()
        }

        orders = [1 if isinstance(source, str) else source.order for source in self._atoms]
        extents = [min(lattice.extent * order, (slab.size - 1) // 2) for order in orders]
        series = {extent: Series(slab, extent) for extent in set(extents)}
        self._series = dict(zip(self._atoms, map(series.__getitem__, extents), strict=True))

    def __call__(self, numbers: Sequence[float] | np.ndarray = (), /, **modes: np.ndarray) -> None:
        """Fill ``values``, from the run-time numbers and the modes of each input field."""
        self._numbers[:] = numbers[: len(self._numbers)]
        for source, series in self._series.items():
            if isinstance(source, str):
                amplitudes = amplitudes_of(self.slab.lattice, modes[source])
            else:
                multiply, (product,) = self._forward[source]
                multiply()
                amplitudes = series.transpose({Filter(): product})
                amplitudes *= series.normalization
            series.evaluate(amplitudes, self._fields[source])
        self._finish()

    def vjp(self) -> Mapping[str, np.ndarray]:
        """The gradient of Σ cotangents × values in each input field, at the last call."""
        gradients = {}
        for source, series in reversed(self._series.items()):
            multiply, cotangents = self._backward[source]
            multiply()
            cube = series.transpose(dict(zip(self._fields[source], cotangents, strict=True)))
            if isinstance(source, str):
                gradients[source] = modes_of(self.slab.lattice, cube)
            else:
                cube *= series.normalization
                series.evaluate(cube, {Filter(): self._inner_cotangents[source]})
        return gradients

    def number_vjp(self) -> dict[int, float]:
        """The same gradient in each run-time number that is used, by place. It follows ``vjp``."""
        gradients = {}
        for place, (multiply, (density,)) in self._by_number.items():
            multiply()
            gradients[place] = self.slab.mean(density) * self.slab.size**3
        return gradients

    @cached_property
    def _backward(self) -> dict[Source, Step]:
        return {source: self._cotangent_step(atoms) for source, atoms in self._atoms.items()}

    @cached_property
    def _by_number(self) -> dict[int, Step]:
        return {n: self._cotangent_step([atom]) for n, atom in numbers_in(self._products).items()}

    def _cotangent_step(self, atoms: Iterable[Atom]) -> Step:
        pairs = list(zip(self._products, self._cotangents, strict=True))
        sums = [total(cofactor(product, atom) * left for product, left in pairs) for atom in atoms]
        return self._step(sums, self._scratch)

    def _step(self, polynomials: Sequence[Expression], first_slot: int) -> Step:
        """One that is a lone atom stays where it is. The others take slots from the first on."""
        new = [each for each in polynomials if self._slot_of(each) is None]
        slots = [first_slot + new.index(p) if p in new else self._slot_of(p) for p in polynomials]
        fields = [self._memory[slot] for slot in slots]
        if not new:
            return lambda: None, fields
        loop = ProductLoop(
            self._slots,
            list(enumerate(new, start=first_slot)),
            self._memory.dtype,
            stride=self.slab.length,
            count=self.slab.length,
        )
        return partial(loop.run, self._memory.ctypes.data, self._numbers.ctypes.data), fields

    def _slot_of(self, polynomial: Expression) -> int | None:
        atom = polynomial.atoms[0]
        return self._slots.get(atom) if polynomial == Expression.of(atom) else None


class GridModes:
    """One expression's modes on ``target``, from input fields on ``source``, with the gradient."""

    def __init__(self, source: Lattice, target: Lattice, size: int, expression: Expression) -> None:
        slab, self._target = Slab(source, size), target
        self._program, self._series = GridProgram(slab, [expression]), Series(slab, target.extent)
        self._scale = size**-3

    def __call__(self, numbers: np.ndarray, /, **modes: np.ndarray) -> np.ndarray:
        self._program(numbers, **modes)
        moments = self._series.transpose({Filter(): self._program.values[0]})
        return self._scale * modes_of(self._target, moments)

    def vjp(self, left: np.ndarray) -> Mapping[str, np.ndarray]:
        """The gradient of ``left``·modes in each input field, at the last call."""
        amplitudes = self._scale * amplitudes_of(self._target, left)
        self._series.evaluate(amplitudes, {Filter(): self._program.cotangents[0]})
        return self._program.vjp()
