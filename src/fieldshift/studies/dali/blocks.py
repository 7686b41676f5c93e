"""The blocks inside the config of a ``dali`` study."""

import re
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    AllowInfNan,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    model_validator,
)

from fieldshift.campaign.study import AsList, ConfigPath, Settings

__all__ = [
    "Amplitudes",
    "AsList",
    "ChainSettings",
    "CovarianceSettings",
    "CutSettings",
    "Numbers",
    "ParameterBlock",
    "PriorSettings",
    "Reference",
    "RequirementSettings",
    "Resources",
    "SystematicBlock",
    "SystematicSettings",
]

Amplitudes = Annotated[
    list[float], AsList, Field(max_length=1000), AfterValidator(lambda a: list(dict.fromkeys(a)))
]
Numbers = list[float] | list[list[float]] | ConfigPath
Bound = Annotated[float, AllowInfNan()] | None


def _located(text: str, info: ValidationInfo) -> tuple[Path, str]:
    if not re.fullmatch(r".+:\w+", text):
        raise ValueError(f"{text!r} must name a function, as in model.py:predict")
    return (info.context or {}).get("folder", Path.cwd()), text


Reference = Annotated[tuple[Path, str], BeforeValidator(lambda v, info: _located(str(v), info))]
"""``file.py:function`` or ``package.module:function``, with the folder of the config."""


def _shorthand(key: str) -> BeforeValidator:
    """A bare value stands for a block with that one key."""
    return BeforeValidator(lambda v: v if isinstance(v, dict | Settings) else {key: v})


class ParameterSettings(Settings):
    fiducial: float
    bounds: tuple[Bound, Bound] = (None, None)
    prior_sigma: PositiveFloat | None = None
    step: PositiveFloat | None = None
    fixed: bool = False


class CovarianceSettings(Settings):
    matrix: Numbers | None = None
    variances: Numbers | None = None
    errors: Numbers | None = None
    inverse: Numbers | None = None
    column: NonNegativeInt | str | None = None

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if len(self._forms()) != 1:
            raise ValueError("needs exactly one of matrix, variances, errors and inverse")
        if self.column is not None and not isinstance(self.source[1], Path):
            raise ValueError("`column` is for a file")
        return self

    def _forms(self) -> list[tuple[str, Numbers]]:
        return [(key, value) for key, value in self if key != "column" and value is not None]

    @property
    def source(self) -> tuple[str, Numbers]:
        """The key that was given, and its value."""
        return self._forms()[0]


class PriorSettings(Settings):
    covariance: ConfigPath | None = None
    fisher: ConfigPath | None = None
    names: list[str] | None = None
    rename: dict[str, str] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if bool(self.covariance) == bool(self.fisher):
            raise ValueError("needs exactly one of covariance and fisher")
        return self

    @property
    def path(self) -> Path:
        return self.covariance or self.fisher or Path()


class SystematicSettings(Settings):
    template: list[float] | ConfigPath | None = None
    contaminated: list[float] | ConfigPath | None = None
    function: Reference | None = None
    sum: Annotated[dict[str, float] | list[str], Field(min_length=1)] | None = None
    column: NonNegativeInt | str | None = None
    options: dict[str, Any] = Field(default_factory=dict)
    amplitudes: Annotated[Amplitudes, Field(min_length=1)] | None = None

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        forms = (self.template, self.contaminated, self.function, self.sum)
        if len([form for form in forms if form is not None]) != 1:
            raise ValueError("needs exactly one of template, contaminated, function and sum")
        if self.options and not self.function:
            raise ValueError("options are for a function")
        return self

    @property
    def parts(self) -> list[tuple[float, str]]:
        """The weights and names in a sum."""
        if isinstance(self.sum, dict):
            return [(weight, name) for name, weight in self.sum.items()]
        return [(1.0, name) for name in self.sum or ()]


class CutSettings(Settings):
    keep: Annotated[list[NonNegativeInt | str], AsList] | None = None
    drop: Annotated[list[NonNegativeInt | str], AsList] | None = None
    mask: list[float] | ConfigPath | None = None


class RequirementSettings(Settings):
    parameters: Annotated[list[str], AsList, Field(min_length=1)]
    fraction: PositiveFloat = 0.3
    max_amplitude: PositiveFloat | None = None


class ChainSettings(Settings):
    walkers: Annotated[int, Field(ge=4)] = 32
    steps: Annotated[int, Field(ge=100)] = 10_000
    amplitudes: Amplitudes | None = None


class Resources(Settings):
    cores: PositiveInt | None = None
    jobs: Annotated[int, Field(ge=1, le=1000)] = 1
    memory_mb: PositiveFloat = 300
    seconds_per_call: PositiveFloat | None = None


ParameterBlock = Annotated[ParameterSettings, _shorthand("fiducial")]
SystematicBlock = Annotated[SystematicSettings, _shorthand("template")]
