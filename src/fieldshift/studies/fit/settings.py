"""The config of a ``fit`` study, its checks, and what follows from it."""

from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    StrictBool,
    model_validator,
)

from fieldshift.campaign.study import AsList, ConfigPath, Settings
from fieldshift.errors import InputError, unknown
from fieldshift.likelihood.scoring import TOLERANCE
from fieldshift.likelihood.tuning import ACCURACY
from fieldshift.operators import Expression
from fieldshift.studies.field import FieldSettings, Sensitivity
from fieldshift.studies.survey.study import SurveyStudy

__all__ = ["FitSettings", "GridFile", "TableFile"]


class GridFile(Settings):
    file: ConfigPath
    dataset: str | None = None

    @model_validator(mode="after")
    def _dataset_of_hdf5(self) -> Self:
        if self.dataset and self.file.suffix in (".npy", ".txt", ".csv", ".dat"):
            raise ValueError("`dataset` is for HDF5 files")
        return self


class TableFile(GridFile):
    columns: Annotated[list[NonNegativeInt | str], AsList] = Field(default_factory=list)


_bare = BeforeValidator(lambda value: {"file": value} if isinstance(value, str | Path) else value)
Grid = Annotated[GridFile, _bare] | None
Table = Annotated[TableFile, _bare] | None


class FitSettings(FieldSettings):
    kind: Literal["fit"]
    field: Grid = None
    window: Literal["none", "ngp", "cic", "tsc", "pcs"] = "none"
    catalogue: Table = None
    weights: Table = None
    velocities: Table = None
    conformal_hubble: PositiveFloat | None = None
    initial_field: Grid = None
    noise: PositiveFloat | None = None
    cutoff_ratio: Annotated[float, Field(ge=1, le=3)] = 1.2
    model: Literal["lagrangian", "eulerian"] = "lagrangian"
    growth_rate: StrictBool | Annotated[float, Field(ge=0, le=2)] = False
    kept: Annotated[list[str], AsList, Field(max_length=100)]
    coefficients: dict[str, float] = Field(default_factory=dict)
    priors: dict[str, NonNegativeFloat] = Field(default_factory=dict)
    accuracy: Annotated[float, Field(ge=0.01, le=0.5)] = ACCURACY
    tolerance: Annotated[float, Field(ge=0.05, le=0.5)] = TOLERANCE

    @model_validator(mode="after")
    def _one_field(self) -> Self:
        if (self.field is None) == (self.catalogue is None):
            raise ValueError("give either `field`, a grid, or `catalogue`, a list of positions")
        if self.field and (self.weights or self.velocities):
            raise ValueError("`weights` and `velocities` are for a `catalogue`, not a `field`")
        if self.catalogue and self.window != "none":
            raise ValueError("`window` is for a `field`; a catalogue is not painted")
        if (self.velocities is None) != (self.conformal_hubble is None):
            raise ValueError(
                "`velocities` and `conformal_hubble` go together. That is aH in the velocities' "
                "unit per Mpc/h: for km/s, 100 E(z)/(1 + z)"
            )
        if self.growth_rate is True and (self.cosmology is None or self.growth != 1):
            raise ValueError("`growth_rate: true` needs `cosmology` and no `growth`; or give f")
        if self.velocities and self.growth_rate is False:
            raise ValueError("`velocities` lead to redshift space, so give `growth_rate` too")
        if self.field and not (self.initial_field or self.noise):
            raise ValueError(
                "without `initial_field`, a `field` needs `noise`: the centre of its prior, such "
                "as the shot noise 1/n, in (Mpc/h)³"
            )
        return self

    @property
    def linear_cutoffs(self) -> list[float]:
        return [self.cutoff_ratio * cutoff for cutoff in self.cutoffs]

    def sensitivity(self, cutoff: float) -> Sensitivity:
        # With an initial field, the spectrum only checks it.
        error = 0.02 if self.initial_field else self.modes(cutoff) ** -0.5
        return super().sensitivity(cutoff)._replace(error=error, uses_longer_modes=False)

    @cached_property
    def survey(self) -> SurveyStudy:
        """The forecast for this analysis, whose model and checks are the same."""
        shared = SurveyStudy.model_fields.keys() & type(self).model_fields.keys()
        keys = {name: getattr(self, name) for name in shared}
        keys.update(kind="survey", noise=self.noise or 1)
        return SurveyStudy.model_construct(**keys)

    @cached_property
    def operators(self) -> dict[str, Expression]:
        for name in self.survey.operators.kept_noise:
            raise InputError(f"kept: a fit's noise is white, so it cannot have '{name}'")
        return self.survey.operators.kept

    @cached_property
    def centres(self) -> dict[str, float]:
        """Where the model's parameters start, and the centres of their priors."""
        truth = self.survey.truth
        for name in self.priors:
            if name not in truth:
                raise InputError(f"priors: {unknown('parameter', name, truth)}")
        return {name: value for name, value in truth.items() if name != "noise"}

    @property
    def files(self) -> dict[str, GridFile]:
        """Those that are given, by their keys."""
        keys = "field", "catalogue", "weights", "velocities", "initial_field"
        return {key: source for key in keys if (source := getattr(self, key))}
