"""The settings that all field-level studies share."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from math import cbrt, pi
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, field_validator, model_validator

from fieldshift.campaign.cosmology import camb_power
from fieldshift.campaign.spectra import power_notes, read_power
from fieldshift.campaign.study import AsList, ConfigPath, Study
from fieldshift.errors import InputError
from fieldshift.inference import PowerSpectrum
from fieldshift.lattice import Cost, estimate_cost
from fieldshift.operators import Expression, build_operators
from fieldshift.quadrature import dependent_operators

__all__ = ["Count", "FieldSettings", "FieldStudy", "Scan"]

FEWEST_MODES = 50

Count = Annotated[int, Field(ge=0, le=100_000)]
"""A number of realizations, fits or the like."""

Scan = Annotated[list[PositiveFloat], AsList, Field(max_length=100)]
"""Values that each get jobs of their own, such as cutoffs."""


class FieldSettings(Study):
    """A linear field in a box, and operators on it."""

    power: ConfigPath | None = None
    cosmology: dict[str, int | float | bool | str] | None = None
    redshift: Annotated[float, Field(ge=0)] = 0
    growth: PositiveFloat = 1
    box: PositiveFloat | None = None
    volume: PositiveFloat | None = None
    cutoff: Annotated[Scan, Field(min_length=1)]
    define: dict[str, str] = Field(default_factory=dict)
    b1: PositiveFloat = 1
    ranks: PositiveInt = 1
    seed: Annotated[int, Field(ge=0)] = 1
    precision: Literal["single", "double"] = "single"

    @model_validator(mode="after")
    def _one_of_each(self) -> Self:
        if (self.box is None) == (self.volume is None):
            raise ValueError("give either `box`, in Mpc/h, or `volume`, in (Mpc/h)³")
        if self.cosmology is not None and self.power:
            raise ValueError("give either `power` or `cosmology`, not both")
        if self.redshift and self.cosmology is None:
            raise ValueError("`redshift` needs `cosmology`; scale a tabulated spectrum by `growth`")
        if self.redshift and self.growth != 1:
            raise ValueError("`growth` would scale the spectrum at `redshift` a second time")
        return self

    @property
    def side(self) -> float:
        return self.box or cbrt(self.volume or 0)

    @property
    def cutoffs(self) -> list[float]:
        return sorted(set(self.cutoff))

    @cached_property
    def spectrum(self) -> PowerSpectrum:
        """With ``growth`` applied, and checked against the box and every cutoff."""
        modes = 4 * pi / 3 * (self.cutoffs[0] * self.side / (2 * pi)) ** 3
        if modes < FEWEST_MODES:
            raise InputError(
                f"a box of {self.side:g} Mpc/h has too few modes below the cutoff "
                f"{self.cutoffs[0]:g} h/Mpc: about {modes:.0f}, and {FEWEST_MODES} are needed. "
                "Raise `cutoff`, `box` (in Mpc/h) or `volume` (in (Mpc/h)³)"
            )
        if self.power:
            spectrum = PowerSpectrum(*read_power(self.power, growth=self.growth))
        elif self.cosmology is not None:
            spectrum = PowerSpectrum(*camb_power(self.cosmology, self.redshift))
        else:
            spectrum = PowerSpectrum.default()
        try:
            spectrum.require(box=self.side, cutoff=self.cutoffs[-1])
        except InputError as error:
            raise InputError(f"{self.power or 'box and cutoff'}: {error}") from None
        return spectrum.grown(self.growth)

    def build(self, names: Sequence[str], *, key: str) -> dict[str, Expression]:
        """The operators that ``key`` of the config names."""
        if twice := [name for name in names if names.count(name) > 1]:
            raise InputError(f"{key}: '{twice[0]}' is listed twice")
        build_operators([], self.define)
        try:
            return build_operators(names, self.define)
        except InputError as error:
            raise InputError(f"{key}: {error}") from None

    def require_independent(self, kept: dict[str, Expression]) -> None:
        if dependent := dependent_operators(kept):
            raise InputError(
                f"kept: {', '.join(dependent)} are linearly dependent, so no data can tell their "
                "coefficients apart; drop one of them"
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

    def notes(self) -> list[str]:
        sigma8 = self.spectrum.sigma8
        grown = "" if self.growth == 1 else f", and {sigma8:.3g} after growth"
        read = power_notes(self.power) if self.power else []
        if self.spectrum.k[-1] < 0.5:
            read.append(f"That σ8 lacks the modes beyond {self.spectrum.k[-1]:.3g} h/Mpc.")
        return [f"The spectrum has σ8 = {sigma8 / self.growth:.3f}{grown}.", *read]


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

    @property
    def subtraction(self) -> str | list[str]:
        """``subtract`` as the numerical packages take it."""
        return self.subtract[0] if self.subtract in (["all"], ["none"]) else sorted(self.subtract)

    def inputs(self, cutoff: float, names: Iterable[str]) -> dict[str, Any]:
        return super().inputs(cutoff, names) | {"subtract": self.subtraction}

    def cost(self, expressions: Iterable[Expression], cutoff: float) -> Cost:
        return estimate_cost(
            expressions, box=self.side, cutoff=cutoff, precision=self.precision, ranks=self.ranks
        )
