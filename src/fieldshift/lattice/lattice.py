"""A periodic box with a sharp cutoff, shared out over MPI ranks.

Compiled code is imported when it is first needed, so that planning a run does not wait for it.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from math import pi
from typing import Any, Literal

import numpy as np

from fieldshift.errors import InputError
from fieldshift.lattice.grid import Grid, grid_shape
from fieldshift.lattice.planner import plan
from fieldshift.lattice.program import Program
from fieldshift.lattice.sphere import Sphere, squared_radius
from fieldshift.operators import Expression

__all__ = ["Lattice"]


class Lattice:
    """The Fourier modes 0 < |k| ≤ Λ of a periodic box.

    A field is a flat complex array of this rank's coefficients in f(x) = Σ f_k exp(ik·x), so that
    ⟨|δ_k|²⟩ = P/L³. It holds the modes with kz ≥ 0, and a zero for k = 0.

    Args:
        box: The side L, in Mpc/h.
        cutoff: Λ, in h/Mpc.
        comm: An mpi4py communicator. Every rank must then make the same calls in the same order.
        precision: That of the fields.
    """

    def __init__(
        self,
        *,
        box: float,
        cutoff: float,
        comm: Any = None,
        precision: Literal["single", "double"] = "single",
    ) -> None:
        self.box, self.cutoff, self.comm = box, cutoff, comm
        self.fundamental = 2 * pi / box
        self.dtype = np.dtype({"single": np.complex64, "double": np.complex128}[precision])
        if cutoff < 0 or box < 0 or squared_radius(box, cutoff) < 1:
            raise InputError(f"a box of {box:g} Mpc/h has no modes below {cutoff:g} h/Mpc")
        self.real = np.finfo(self.dtype).dtype
        self.rank: int = 0 if comm is None else comm.rank
        self.ranks: int = 1 if comm is None else comm.size
        self._sphere = self._band(1)
        self.extent = self._sphere.extent
        """The largest wavenumber along an axis, in units of the fundamental."""
        self._transforms: dict[tuple[Grid, int], Any] = {}

    @property
    def volume(self) -> float:
        return self.box**3

    @cached_property
    def wavevectors(self) -> np.ndarray:
        """(3, modes): whole numbers, in units of the fundamental."""
        return self._sphere.wavevectors()

    @cached_property
    def multiplicity(self) -> np.ndarray:
        """How many modes of the whole sphere each one stands for: 2, 1 at kz = 0, 0 at k = 0."""
        return self.wavevectors.any(axis=0).astype(np.int8) + (self.wavevectors[2] > 0)

    @cached_property
    def mode_count(self) -> int:
        """N_modes on all ranks, with k and −k both counted."""
        return round(self.sum_over_modes(np.ones(1)))

    def radial(self, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """A function of |k|, in h/Mpc, at each mode, along the last axis, and 0 at k = 0."""
        shells = np.sqrt(np.arange(1, self._sphere.radius2 + 1))
        values = np.asarray(function(self.fundamental * shells), self.real)
        return np.insert(values, 0, 0, axis=-1).take((self.wavevectors**2).sum(axis=0), axis=-1)

    def white_noise(
        self, seed: int, realization: int, *, stream: int = 0, phases_only: bool = False
    ) -> np.ndarray:
        """A Gaussian field with ⟨|w_k|²⟩ = 1.

        Args:
            seed: With the next two and k, it decides each mode, whatever the ranks or the cutoff.
            realization: The number of the draw.
            stream: Tells apart independent fields of one draw.
            phases_only: Give every mode |w_k| = 1, which is the best probe of a trace.
        """
        from fieldshift.lattice.noise import white_noise

        return white_noise(
            self._sphere,
            self.dtype,
            seed=seed,
            realization=realization,
            stream=stream,
            phases_only=phases_only,
        )

    def compile(
        self,
        expressions: Iterable[Expression] | Mapping[str, Expression],
        *,
        grid: int | None = None,
    ) -> Program:
        """Prepare to evaluate expressions.

        Args:
            expressions: In the order of the program's rows. Any names are ignored.
            grid: Points a side; by default the fastest number that is free of aliasing.

        Raises:
            InputError: If the grid aliases, is too large, or has fewer planes than there are ranks.
        """
        schedule = plan(
            list(expressions.values() if isinstance(expressions, Mapping) else expressions)
        )
        shape = grid_shape(schedule, self._sphere.radius2, ranks=self._sphere.ranks, requested=grid)
        layout = Grid(shape, self.fundamental, self.dtype)
        return Program(schedule, layout, self._sphere, partial(self._transform, layout))

    def gram(
        self, left: np.ndarray, right: np.ndarray, *, weight: np.ndarray | None = None
    ) -> np.ndarray:
        """Σ_k a*(k) b(k) weight(k) over all modes, for each row a of ``left`` and b of ``right``.

        Either may be one field. The sums are in double precision.
        """
        from fieldshift.lattice.gram import weighted_products

        weights = self.multiplicity * (np.float32(1) if weight is None else weight)
        return self.sum_over_ranks(weighted_products(left, right, weights))

    def sum_over_modes(self, values: np.ndarray) -> float:
        """Σ_k of a real quantity that is the same at k and −k."""
        return float(self.sum_over_ranks(np.sum(self.multiplicity * values, dtype=float)))

    def sum_over_ranks(self, values: Any) -> Any:
        """The sum of every rank's number or array, on every rank."""
        return values if self.comm is None else self.comm.allreduce(values)

    def add_over_ranks(self, values: np.ndarray) -> np.ndarray:
        """``sum_over_ranks`` for a large contiguous array, which it overwrites and returns."""
        if self.ranks > 1:
            from mpi4py import MPI

            self.comm.Allreduce(MPI.IN_PLACE, values)
        return values

    def checked(self, modes: np.ndarray) -> np.ndarray:
        """One field as a contiguous array of the lattice's type, or an error if it is none."""
        if np.shape(modes) != (self._sphere.size,):
            raise ValueError(f"A field must be given as this rank's {self._sphere.size} modes.")
        return np.ascontiguousarray(modes, self.dtype)

    def _transform(self, grid: Grid, band: int) -> Any:
        """The transform along x, which programs on one grid share with its memory."""
        from fieldshift.lattice.columns import ColumnTransform

        if (grid, band) not in self._transforms:
            self._transforms[grid, band] = ColumnTransform(grid, self._band(band), self.comm)
        return self._transforms[grid, band]

    def _band(self, band: int) -> Sphere:
        return Sphere(squared_radius(self.box, self.cutoff), band, self.rank, self.ranks)
