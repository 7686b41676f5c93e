"""The settings that all field-level studies share."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from math import cbrt, pi
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, PositiveFloat, PositiveInt, field_validator, model_validator

from fieldshift.campaign.study import AsList
from fieldshift.errors import InputError, about
from fieldshift.inference import PowerSpectrum
from fieldshift.inference.resolution import table_errors
from fieldshift.lattice import Cost, estimate_cost
from fieldshift.operators import Expression, build_operators
from fieldshift.quadrature import dependent_operators, is_isotropic
from fieldshift.studies.spectrum import SpectrumSettings

__all__ = ["Count", "FieldSettings", "FieldStudy", "Scan", "Sensitivity"]

FEWEST_MODES = 50
BOLTZMANN_ACCURACY = 1e-3
"""CAMB and CLASS know P(k) no better than this, so no more is asked of a table."""

Count = Annotated[int, Field(ge=0, le=100_000)]
"""A number of realizations, fits or the like."""

Scan = Annotated[list[PositiveFloat], AsList, Field(max_length=100)]
"""Values that each get jobs of their own, such as cutoffs."""


class Sensitivity(NamedTuple):
    """How a study's results depend on its table of P(k)."""

    operators: Mapping[str, Expression]
    """Those whose A stands for the results."""
    error: float = 0
    """The relative error that the study will quote, or a lower limit on it."""
    uses_longer_modes: bool = True
    """Whether modes that are longer than the box enter."""
    jacobian: bool = True


class FieldSettings(SpectrumSettings):
    """A linear field in a box, and operators on it."""

    box: PositiveFloat | None = None
    volume: PositiveFloat | None = None
    cutoff: Annotated[Scan, Field(min_length=1)]
    define: dict[str, str] = Field(default_factory=dict)
    b1: PositiveFloat = 1
    ranks: PositiveInt = 1
    seed: Annotated[int, Field(ge=0)] = 1
    precision: Literal["single", "double"] = "single"

    @model_validator(mode="after")
    def _one_size(self) -> Self:
        if (self.box is None) == (self.volume is None):
            raise ValueError("give either `box`, in Mpc/h, or `volume`, in (Mpc/h)³")
        return self

    @property
    def side(self) -> float:
        return self.box or cbrt(self.volume or 0)

    @property
    def cutoffs(self) -> list[float]:
        return sorted(set(self.cutoff))

    @property
    def linear_cutoffs(self) -> list[float]:
        """Those of the linear field, in rising order."""
        return self.cutoffs

    def modes(self, cutoff: float) -> float:
        """About how many the box has below ``cutoff``."""
        return 4 * pi / 3 * (cutoff * self.side / (2 * pi)) ** 3

    def sensitivity(self, cutoff: float) -> Sensitivity:
        """At one of ``linear_cutoffs``. By default it is that of gravity's own operators."""
        return Sensitivity(build_operators(["f2", "delta2", "g2", "f3"]))

    @cached_property
    def spectrum(self) -> PowerSpectrum:
        """With ``growth`` applied, and checked against the box and every cutoff."""
        if (modes := self.modes(self.cutoffs[0])) < FEWEST_MODES:
            raise InputError(
                f"a box of {self.side:g} Mpc/h has too few modes below the cutoff "
                f"{self.cutoffs[0]:g} h/Mpc: about {modes:.0f}, and {FEWEST_MODES} are needed. "
                "Raise `cutoff`, `box` (in Mpc/h) or `volume` (in (Mpc/h)³)"
            )
        table = self.table
        with about(self.power.file if self.power else "box and cutoff"):
            table.require(box=self.side, cutoff=self.linear_cutoffs[-1])
        if self.power:
            for cutoff in sorted({self.linear_cutoffs[0], self.linear_cutoffs[-1]}):
                self._require_enough_rows(self.power.file, cutoff)
        return table.refined().grown(self.growth)

    def _require_enough_rows(self, file: Path, cutoff: float) -> None:
        operators, error, uses_longer_modes, jacobian = self.sensitivity(cutoff)
        spacing, start = table_errors(self.table, operators, cutoff, jacobian=jacobian)
        allowed, lowest = max(error, BOLTZMANN_ACCURACY), self.table.k[0]
        for change, cause, remedy in (
            (start * uses_longer_modes, f"it starts at {lowest:.3g} h/Mpc", "start it at 1e-4"),
            (spacing, "its rows are far apart", "tabulate it at 100 rows a decade"),
        ):
            if not change <= allowed:
                raise InputError(
                    f"{file}: {cause}, which leaves results at the cutoff {cutoff:g} uncertain by "
                    f"{change:.2%}, where {allowed:.2%} is needed; {remedy}"
                )

    def build(
        self, names: Sequence[str], *, key: str, stochastic: bool = False
    ) -> dict[str, Expression]:
        """The operators that ``key`` of the config names."""
        if twice := [name for name in names if names.count(name) > 1]:
            raise InputError(f"{key}: '{twice[0]}' is listed twice")
        build_operators([], self.define)
        try:
            return build_operators(names, self.define, stochastic=stochastic)
        except InputError as error:
            raise InputError(f"{key}: {error}") from None

    def require_independent(self, kept: dict[str, Expression]) -> None:
        if dependent := dependent_operators(kept, self.cutoffs):
            raise InputError(
                f"kept: {', '.join(dependent)} are linearly dependent, or within 1e-4 of it, so "
                "their coefficients cannot be told apart; drop one, or keep their difference"
            )

    def inputs(self, cutoff: float, names: Iterable[str]) -> dict[str, Any]:
        """The part of a job's inputs that ``field_inputs`` turns back into objects."""
        return {
            "k": self.spectrum.k,
            "power": self.spectrum.power,
            "box": self.side,
            "cutoff": cutoff,
            "operators": list(names),
            "define": dict(sorted(self.define.items())),
            "seed": self.seed,
            "precision": self.precision,
        }


class FieldStudy(FieldSettings):
    """What ``operators`` and ``mocks`` add: subtracted operators, and an ensemble of fields."""

    subtract: Annotated[list[str], AsList] = Field(default_factory=lambda: ["all"])
    realizations: Annotated[Count, Field(gt=0)] = 16

    @field_validator("subtract", mode="before")
    @classmethod
    def _not_a_switch(cls, value: Any) -> Any:
        if value is None or isinstance(value, bool):
            raise ValueError("should be `all`, `none` or a list of operators")
        return value

    def build(
        self, names: Sequence[str], *, key: str, stochastic: bool = False
    ) -> dict[str, Expression]:
        operators = super().build(names, key=key, stochastic=stochastic)
        if tilted := [name for name, each in operators.items() if not is_isotropic(each)]:
            raise InputError(
                f"{key}: '{tilted[0]}' has a line of sight, but this kind of study is in real space"
            )
        return operators

    @property
    def subtraction(self) -> str | list[str]:
        """``subtract`` as the numerical packages take it."""
        return self.subtract[0] if self.subtract in (["all"], ["none"]) else sorted(self.subtract)

    def ensemble_error(self, cutoff: float) -> float:
        """The least relative error that a mean over its modes and realizations can have."""
        return (self.modes(cutoff) * self.realizations) ** -0.5

    def inputs(self, cutoff: float, names: Iterable[str]) -> dict[str, Any]:
        return super().inputs(cutoff, names) | {"subtract": self.subtraction}

    def cost(self, expressions: Iterable[Expression], cutoff: float) -> Cost:
        return estimate_cost(
            expressions, box=self.side, cutoff=cutoff, precision=self.precision, ranks=self.ranks
        )
