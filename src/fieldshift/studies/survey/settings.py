"""The config of a ``survey`` study, its checks, and what follows from it."""

from functools import cached_property
from math import ceil, pi
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, StrictBool, model_validator

from fieldshift.campaign.cosmology import camb_growth_rate
from fieldshift.campaign.study import AsList
from fieldshift.errors import InputError, about, unknown
from fieldshift.inference.limits import least_precision
from fieldshift.likelihood import Analysis, simulation_box
from fieldshift.likelihood.analysis import ALL
from fieldshift.likelihood.noise import noise_shape, split_stochastic
from fieldshift.likelihood.tuning import ACCURACY
from fieldshift.operators import Expression, build_operators, delta, field
from fieldshift.studies.field import FieldSettings, Sensitivity

__all__ = ["SurveySettings"]

RESERVED = ("alpha", "b1", "f", "f_alpha", "noise", ALL)
NOISE_PRIOR = 0.1
# The least cutoff in units of a simulation box's fundamental: about 500 modes.
SMALLEST_RADIUS = 5
# The smallest share of the field whose differences between chains single precision resolves.
RESOLUTION = 3e-3

Names = Annotated[list[str], AsList, Field(max_length=100)]


class Operators(NamedTuple):
    """Those of δ alone, which the forward model holds, and the stochastic ones."""

    kept: dict[str, Expression]
    missing: dict[str, Expression]
    kept_noise: dict[str, Expression]
    missing_noise: dict[str, Expression]


class SurveySettings(FieldSettings):
    kind: Literal["survey"]
    noise: float = 0
    cutoff_ratio: Annotated[float, Field(ge=1, le=3)] = 1.2
    model: Literal["lagrangian", "eulerian"] = "lagrangian"
    growth_rate: StrictBool | float = False
    kept: Names
    missing: Names = Field(default_factory=list)
    coefficients: dict[str, float] = Field(default_factory=dict)
    priors: dict[str, NonNegativeFloat] = Field(default_factory=dict)
    threshold: PositiveFloat = 0.5
    accuracy: Annotated[float, Field(ge=0.002, le=0.5)] = ACCURACY
    simulation_box: PositiveFloat | None = None

    @model_validator(mode="after")
    def _noise_and_rate(self) -> Self:
        if self.noise <= 0:
            raise ValueError(
                "a survey needs `noise` above 0: the shot noise 1/n, in (Mpc/h)³. "
                "For the limit of no noise, use `kind: operators` or `kind: mocks`"
            )
        if self.growth_rate is True and (self.cosmology is None or self.growth != 1):
            raise ValueError(
                "`growth_rate: true` needs `cosmology`, with `redshift` and no `growth`; or give f"
            )
        if not 0 <= self.growth_rate <= 2:
            raise ValueError("`growth_rate` is f, from 0 to 2, or `true` to take it from CAMB")
        return self

    @property
    def linear_cutoffs(self) -> list[float]:
        return [self.cutoff_ratio * cutoff for cutoff in self.cutoffs]

    def sensitivity(self, cutoff: float) -> Sensitivity:
        return super().sensitivity(cutoff)._replace(error=self.accuracy / 2)

    @cached_property
    def operators(self) -> Operators:
        if both := [name for name in self.kept if name in self.missing]:
            raise InputError(f"'{both[0]}' is both kept and missing")
        for name in (*self.kept, *self.missing):
            if name in RESERVED and name in self.define:
                raise InputError(f"define: '{name}' has its own meaning here; choose another name")
            if name in self._own_parameters:
                raise InputError(f"'{name}' is no operator; it is fitted unless its prior is 0")
        kept, kept_noise = split_stochastic(self.build(self.kept, key="kept", stochastic=True))
        missing, missing_noise = split_stochastic(
            self.build(self.missing, key="missing", stochastic=True)
        )
        mu = np.linspace(0, 1, 33)
        directions = np.array([np.sqrt(1 - mu**2), 0 * mu, mu])
        with about("kept"):
            noise_shape(
                kept_noise, self.coefficients, directions[..., None] * mu * self.cutoffs[-1]
            )
        self._require_distinct(kept | {"the δ of b1": delta})
        self._require_distinct(kept_noise | {"the white noise": field("noise")})
        if self.model == "eulerian" and all(o.order < 3 for o in (kept | missing).values()):
            # There α is nothing but the coefficient of f2.
            terms = kept | {"the f2 of alpha": build_operators(["f2"])["f2"]}
            if "alpha" not in self.priors:
                self._require_distinct({n: o for n, o in terms.items() if n not in self.priors})
        return Operators(kept, missing, kept_noise, missing_noise)

    @cached_property
    def truth(self) -> dict[str, float]:
        """The true value of every parameter, in the likelihood's order."""
        for name in self.coefficients:
            if name not in (named := [*self.kept, *self.missing]):
                raise InputError(
                    f"coefficients: {unknown('kept or missing operator', name, named)}"
                )
        *first, noise = self._own_parameters.items()
        names = self.operators.kept | self.operators.kept_noise
        return dict([*first, *((name, self.coefficients.get(name, 0.0)) for name in names), noise])

    @cached_property
    def analysis(self) -> Analysis:
        names = self.operators.missing | self.operators.missing_noise
        return Analysis(
            parameters=list(self.truth),
            volume=self.side**3,
            missing={name: self.coefficients.get(name, 1.0) for name in names},
            priors={"noise": NOISE_PRIOR * self.noise} | self.priors,
            growth_rate=self.rate,
        )

    @cached_property
    def rate(self) -> float | None:
        """The true growth rate f, or None in real space."""
        if self.growth_rate is True and self.cosmology is not None:
            return camb_growth_rate(self.cosmology, self.redshift)
        return None if self.growth_rate is False else self.growth_rate

    def notes(self) -> list[str]:
        from_camb = [f"CAMB gives f = {self.rate:.3f}."] if self.growth_rate is True else []
        return super().notes() + from_camb

    def precision_at(self, cutoff: float) -> str:
        """Double precision if it is asked for, or if single would lose the nonlinear terms."""
        kept, missing, *_ = self.operators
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
        rate = {} if self.rate is None else {"f": self.rate}
        return {"alpha": 1.0, "b1": self.b1, **rate, "noise": self.noise}

    def _require_distinct(self, terms: dict[str, Expression]) -> None:
        for order in {each.order for each in terms.values()}:
            self.require_independent({n: each for n, each in terms.items() if each.order == order})
