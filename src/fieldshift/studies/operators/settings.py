"""The config block of an ``operators`` study, its checks, and what follows from it."""

from functools import cached_property
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat

from fieldshift.campaign.study import AsList
from fieldshift.errors import InputError, unknown
from fieldshift.inference.ensemble import POINTS
from fieldshift.inference.limits import (
    Precision,
    common_order,
    least_precision,
    why_no_lattice,
    why_no_quadrature,
)
from fieldshift.inference.subtraction import needs_counterterms
from fieldshift.operators import Expression
from fieldshift.quadrature import dependent_operators
from fieldshift.studies.field import FieldStudy, Sensitivity

__all__ = ["OperatorsSettings", "label"]

Method = Literal["lattice", "quadrature"]


def label(method: str, cutoff: float) -> str:
    """That of a job, and so of its record."""
    return f"{method}-{cutoff!r}"


class OperatorsSettings(FieldStudy):
    kind: Literal["operators"]
    kept: Annotated[list[str], AsList, Field(min_length=1, max_length=100)]
    missing: Annotated[list[str], AsList, Field(min_length=1, max_length=100)]
    coefficients: dict[str, float] = Field(default_factory=dict)
    threshold: PositiveFloat = 0.5
    methods: Annotated[list[Method], AsList, Field(min_length=1)] | None = None
    jacobian: bool = True
    noise: NonNegativeFloat = 0
    points: Annotated[int, Field(ge=64, le=10**7)] = POINTS

    @cached_property
    def operators(self) -> dict[str, Expression]:
        """Kept and missing, by name, so that moving one between the lists recomputes nothing."""
        kept, missing = self.build(self.kept, key="kept"), self.build(self.missing, key="missing")
        if both := [name for name in kept if name in missing]:
            raise InputError(f"'{both[0]}' is both kept and missing")
        for name in self.coefficients.keys() - missing.keys():
            raise InputError(f"coefficients: {unknown('missing operator', name, missing)}")
        common_order(kept | missing)
        self.require_independent(kept)
        for name, operator in missing.items():
            if dependent_operators({name: operator}, within=1e-12):
                raise InputError(f"missing: '{name}' is zero for every field; drop it")
        return dict(sorted((kept | missing).items()))

    @property
    def sizes(self) -> dict[str, float]:
        """The coefficient of every missing operator."""
        return dict.fromkeys(self.missing, 1.0) | self.coefficients

    @cached_property
    def obstacles(self) -> dict[Method, str | None]:
        """For each method that is asked for, the reason that it cannot give A, or None."""
        operators, subtract, noise = self.operators, self.subtraction, self.noise
        reasons: dict[Method, str | None] = {
            "lattice": why_no_lattice(operators, subtract=subtract, noise=noise),
            "quadrature": why_no_quadrature(
                operators, self.table.refined(), self.cutoffs[0], subtract=subtract, noise=noise
            ),
        }
        return {name: why for name, why in reasons.items() if name in (self.methods or reasons)}

    @property
    def chosen_methods(self) -> list[Method]:
        supported = [method for method, reason in self.obstacles.items() if not reason]
        if not supported or (self.methods and len(supported) < len(self.obstacles)):
            reasons = "; ".join(filter(None, self.obstacles.values()))
            raise InputError(f"methods: this study is not supported, because {reasons}")
        return supported

    @property
    def quoted_method(self) -> Method:
        """Quadrature where it applies: it has neither a realization's noise nor discrete modes."""
        return self.chosen_methods[-1]

    def sensitivity(self, cutoff: float) -> Sensitivity:
        if self.quoted_method == "quadrature":
            return Sensitivity(self.operators, 0, True, self.jacobian)
        integrates = needs_counterterms(self.operators, self.subtraction)
        return Sensitivity(self.operators, self.ensemble_error(cutoff), integrates, self.jacobian)

    def precision_at(self, cutoff: float) -> Precision:
        """Double if it is asked for, or if single would not do."""
        needed = least_precision(
            self.operators, self.spectrum, cutoff, kept=self.kept, coefficients={"delta": self.b1}
        )
        return self.precision if needed == "single" else needed
