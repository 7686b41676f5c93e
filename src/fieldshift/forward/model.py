"""What every forward model F(δ; θ) offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fieldshift.errors import InputError, unknown
from fieldshift.lattice import Cost, Lattice, Resampling
from fieldshift.lattice.program import multiplier
from fieldshift.operators import Expression

__all__ = ["VJP", "Design", "Model", "Operators", "linear_filters"]

Operators = Mapping[str, Expression]
VJP = Callable[[np.ndarray], np.ndarray]


class Design(NamedTuple):
    """All that decides a model's grids, with nothing allocated. ``Model`` describes the entries."""

    kept: Operators
    missing: Operators
    box: float
    cutoff: float
    data_cutoff: float
    redshift_space: bool
    epsilon: float
    refinement: int


class Model(ABC):
    """The galaxy field F as a function of the linear field δ and of parameters θ.

    δ has the fiducial amplitude. θ is an array of α = σ8/σ8,fiducial, α·b1, α·f in redshift space,
    and α^m·b_O for each kept operator O of order m. ``scaled`` makes one.

    Args:
        linear: Holds the modes of δ.
        data: Holds those of F. It has the same box, and a cutoff that is no higher.
        kept: The bias operators besides δ, by name.
        missing: Operators that F lacks, for ``missing_derivatives``. They cost nothing elsewhere.
        redshift_space: Whether velocities displace the galaxies, along z.
        epsilon: ⟨δ²⟩. A rougher field needs more particles.
        refinement: 2 or more makes every discretization finer, to test convergence.

    Attributes:
        parameters: The names of θ's entries: alpha, b1, perhaps f, and the kept operators.
        powers: The power of α by which each entry differs from its physical value.
        restrict: Takes modes from ``linear`` to ``data``.
        extend: Takes them back, with zeros above the data's cutoff.
    """

    def __init__(
        self,
        linear: Lattice,
        data: Lattice,
        kept: Operators,
        *,
        missing: Operators | None = None,
        redshift_space: bool = False,
        epsilon: float = 0.25,
        refinement: int = 1,
    ) -> None:
        if (linear.box, linear.dtype, linear.ranks) != (data.box, data.dtype, data.ranks):
            raise InputError("the two lattices must have the same box, precision and ranks")
        if data.cutoff > linear.cutoff:
            raise InputError("the data's cutoff must not be above the linear field's")
        if not (0 <= epsilon < np.inf and refinement >= 1):
            raise InputError("epsilon must be finite and not negative, and refinement at least 1")
        own = ("alpha", "b1", "f") if redshift_space else ("alpha", "b1")
        if taken := [name for name in kept if name in own]:
            raise InputError(f"'{taken[0]}' is a parameter, so no operator can have that name")
        self.linear, self.data, self.kept, self.missing = linear, data, kept, missing or {}
        self.redshift_space, self.epsilon, self.refinement = redshift_space, epsilon, refinement
        self._calls = 0
        self.parameters = (*own, *kept)
        self.powers = np.array([0, 1, 1][: len(own)] + [each.order for each in kept.values()])
        self.restrict, self.extend = Resampling(linear, data), Resampling(data, linear)
        settings = data.box, linear.cutoff, data.cutoff, redshift_space, epsilon, refinement
        self._prepare(Design(kept, self.missing, *settings))

    def scaled(self, values: Mapping[str, float]) -> np.ndarray:
        """θ from physical values by name. α and b1 default to 1, and the others to 0."""
        for name in values:
            if name not in self.parameters:
                raise InputError(unknown("parameter", name, self.parameters))
        values = {"alpha": 1.0, "b1": 1.0, **values}
        physical = np.array([values.get(name, 0) for name in self.parameters], float)
        return physical * physical[0] ** self.powers

    def __call__(self, delta: np.ndarray, theta: np.ndarray) -> np.ndarray:
        """The modes of F, from those of δ."""
        return self.value_and_vjp(delta, theta)[0]

    def value_and_vjp(self, delta: np.ndarray, theta: np.ndarray) -> tuple[np.ndarray, VJP]:
        """F, and its vector-Jacobian product, which holds until the model is next used.

        That takes modes v of the data to the gradient g of v·F in δ, so that for any small
        change ``data.gram(v, dF) == linear.gram(g, dδ)``.
        """
        value, vjp = self._value_and_vjp(self.linear.checked(delta), self._begin(theta))
        call = self._calls

        def while_it_holds(left: np.ndarray) -> np.ndarray:
            if call != self._calls:
                raise RuntimeError("The model has been used again since this value was computed.")
            return vjp(self.data.checked(left))

        return value, while_it_holds

    @abstractmethod
    def parameter_derivatives(self, delta: np.ndarray, theta: np.ndarray) -> np.ndarray:
        """∂F/∂θ, one row for each entry of θ, with the other entries fixed."""

    def parameter_vjp(self, delta: np.ndarray, theta: np.ndarray, left: np.ndarray) -> np.ndarray:
        """The gradient of ``left``·F in θ. It must come just after that in δ, ``vjp(left)``."""
        return self.data.gram(self.parameter_derivatives(delta, theta), left)

    @abstractmethod
    def missing_derivatives(self, delta: np.ndarray, theta: np.ndarray) -> np.ndarray:
        """∂F/∂(α^m·b_O), one row for each missing operator."""

    @classmethod
    def estimate_cost(
        cls,
        kept: Operators,
        *,
        box: float,
        cutoff: float,
        data_cutoff: float,
        missing: Operators | None = None,
        redshift_space: bool = False,
        epsilon: float = 0.25,
        refinement: int = 1,
        ranks: int = 1,
    ) -> Cost:
        """The cost of one value and gradient in single precision, with nothing allocated.

        ``box`` is in Mpc/h, and the cutoffs of δ and of the data are in h/Mpc.

        Raises:
            InputError: If the model cannot be built, or not on so many ranks.
        """
        settings = box, cutoff, data_cutoff, redshift_space, epsilon, refinement
        return cls._cost(Design(kept, missing or {}, *settings), ranks)

    @staticmethod
    @abstractmethod
    def _cost(design: Design, ranks: int) -> Cost: ...

    @abstractmethod
    def _prepare(self, design: Design) -> None: ...

    @abstractmethod
    def _value_and_vjp(self, delta: np.ndarray, theta: np.ndarray) -> tuple[np.ndarray, VJP]: ...

    def _begin(self, theta: np.ndarray) -> np.ndarray:
        """θ, checked, at the start of a call that may overwrite the fields of the last."""
        self._calls += 1
        theta = np.asarray(theta, float)
        if theta.shape != self.powers.shape or not np.isfinite(theta).all():
            raise InputError(f"θ must be finite numbers for {', '.join(self.parameters)}")
        return theta


def linear_filters(lattice: Lattice, operators: Sequence[Expression]) -> np.ndarray:
    """What each first-order operator multiplies δ_k by, one a row."""
    filters = np.zeros((len(operators), len(lattice.multiplicity)), lattice.dtype)
    for row, operator in zip(filters, operators, strict=True):
        for (atom,), coefficient in operator.terms:
            row += float(coefficient) * multiplier(
                atom.filter, lattice.fundamental * lattice.wavevectors
            )
    return filters
