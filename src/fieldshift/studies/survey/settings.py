"""The config of a ``survey`` study, its checks, and what follows from it."""

from functools import cached_property
from math import ceil, pi
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from fieldshift.campaign.study import AsList
from fieldshift.errors import InputError, about, unknown
from fieldshift.inference.limits import least_precision
from fieldshift.likelihood import Analysis, simulation_box
from fieldshift.likelihood.analysis import ALL
from fieldshift.likelihood.posterior import POISSON
from fieldshift.likelihood.tuning import ACCURACY
from fieldshift.operators import Expression, build_operators, delta
from fieldshift.studies.field import FieldSettings, Sensitivity

__all__ = ["SurveySettings"]

RESERVED = ("alpha", "b1", "f", "f_alpha", "noise", ALL)
NOISE_PRIOR = 0.1
# The least cutoff in units of a simulation box's fundamental: about 500 modes.
SMALLEST_RADIUS = 5
# The smallest share of the field whose differences between chains single precision resolves.
RESOLUTION = 3e-3

Names = Annotated[list[str], AsList, Field(max_length=100)]


class SurveySettings(FieldSettings):
    kind: Literal["survey"]
    noise: float = 0
    cutoff_ratio: Annotated[float, Field(ge=1, le=3)] = 1.2
    model: Literal["lagrangian", "eulerian"] = "lagrangian"
    growth_rate: Annotated[float, Field(ge=0, le=2, strict=True)] | None = None
    kept: Names
    missing: Names = Field(default_factory=list)
    coefficients: dict[str, float] = Field(default_factory=dict)
    priors: dict[str, NonNegativeFloat] = Field(default_factory=dict)
    threshold: PositiveFloat = 0.5
    accuracy: Annotated[float, Field(ge=0.002, le=0.5)] = ACCURACY
    simulation_box: PositiveFloat | None = None

    @model_validator(mode="after")
    def _has_noise(self) -> Self:
        if self.noise <= 0:
            raise ValueError(
                "a survey needs `noise` above 0: the shot noise 1/n, in (Mpc/h)³. "
                "For the limit of no noise, use `kind: operators` or `kind: mocks`"
            )
        return self

    @property
    def linear_cutoffs(self) -> list[float]:
        return [self.cutoff_ratio * cutoff for cutoff in self.cutoffs]

    def sensitivity(self, cutoff: float) -> Sensitivity:
        return super().sensitivity(cutoff)._replace(error=self.accuracy / 2)

    @cached_property
    def operators(self) -> tuple[dict[str, Expression], dict[str, Expression]]:
        """The kept and the missing ones, but for Poisson noise, which is no function of δ."""
        if both := [name for name in self.kept if name in self.missing]:
            raise InputError(f"'{both[0]}' is both kept and missing")
        if POISSON in self.kept:
            raise InputError(
                f"kept: the likelihood is Gaussian, so '{POISSON}' can only be missing"
            )
        for name in (*RESERVED, POISSON):
            if name in self.define and name in (*self.kept, *self.missing):
                raise InputError(f"define: '{name}' has its own meaning here; choose another name")
        if always := [name for name in (*self.kept, *self.missing) if name in self._own_parameters]:
            raise InputError(f"'{always[0]}' is no operator; it is fitted unless its prior is 0")
        if self.missing.count(POISSON) > 1:
            raise InputError(f"missing: '{POISSON}' is listed twice")
        kept = self.build(self.kept, key="kept")
        missing = self.build([name for name in self.missing if name != POISSON], key="missing")
        self._require_distinct(kept | {"the δ of b1": delta})
        if self.model == "eulerian" and all(o.order < 3 for o in (kept | missing).values()):
            # There α is nothing but the coefficient of f2.
            terms = kept | {"the f2 of alpha": build_operators(["f2"])["f2"]}
            if "alpha" not in self.priors:
                self._require_distinct({n: o for n, o in terms.items() if n not in self.priors})
        return kept, missing

    @cached_property
    def truth(self) -> dict[str, float]:
        """The true value of every parameter, in the likelihood's order."""
        for name in self.coefficients:
            if name not in (named := [*self.kept, *self.missing]):
                raise InputError(
                    f"coefficients: {unknown('kept or missing operator', name, named)}"
                )
        *first, noise = self._own_parameters.items()
        kept = [(name, self.coefficients.get(name, 0.0)) for name in self.kept]
        return dict([*first, *kept, noise])

    @cached_property
    def analysis(self) -> Analysis:
        names = sorted(self.missing, key=lambda name: name == POISSON)
        return Analysis(
            parameters=list(self.truth),
            volume=self.side**3,
            missing={name: self.coefficients.get(name, 1.0) for name in names},
            priors={"noise": NOISE_PRIOR * self.noise} | self.priors,
            growth_rate=self.growth_rate,
        )

    def precision_at(self, cutoff: float) -> str:
        """Double precision if it is asked for, or if single would lose the nonlinear terms."""
        kept, missing = self.operators
        least = least_precision(
            kept | missing | {"gravity's f2": build_operators(["f2"])["f2"]},
            self.spectrum,
            self.cutoff_ratio * cutoff,
            coefficients={"gravity's f2": 1},
            resolution=RESOLUTION,
        )
        return "double" if "double" in (least, self.precision) else "single"

    def simulated_side(self, cutoff: float) -> float:
        """The side of the box in which R is measured, in Mpc/h."""
        if not self.simulation_box:
            return min(simulation_box(cutoff, self.cutoff_ratio * cutoff, self.accuracy), self.side)
        with about("simulation_box"):
            if self.simulation_box < (least := SMALLEST_RADIUS * 2 * pi / cutoff):
                raise InputError(
                    f"too few modes are below the cutoff {cutoff:g} h/Mpc; give at least "
                    f"{ceil(least)} Mpc/h, or leave it out"
                )
            self.spectrum.require(box=self.simulation_box, cutoff=self.cutoff_ratio * cutoff)
        return self.simulation_box

    @property
    def _own_parameters(self) -> dict[str, float]:
        rate = {} if self.growth_rate is None else {"f": self.growth_rate}
        return {"alpha": 1.0, "b1": self.b1, **rate, "noise": self.noise}

    def _require_distinct(self, terms: dict[str, Expression]) -> None:
        for order in {each.order for each in terms.values()}:
            self.require_independent({n: each for n, each in terms.items() if each.order == order})
