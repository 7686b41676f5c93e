"""The blocks inside the config of a ``dali`` study."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    AllowInfNan,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from fieldshift.campaign.study import AsList, ConfigPath, Settings

__all__ = [
    "SCALES",
    "Amplitudes",
    "ChainSettings",
    "CovarianceSettings",
    "CutSettings",
    "DataKeys",
    "DerivedBlock",
    "Located",
    "Numbers",
    "ParameterBlock",
    "PriorSettings",
    "ProbeSettings",
    "Reference",
    "RequirementSettings",
    "Resources",
    "SaccSettings",
    "ScaleSettings",
    "SystematicBlock",
    "SystematicSettings",
]

SCALES = {"ell": ("ℓ", 1), "k": ("k", 1), "theta": ("θ", -1), "r": ("r", -1)}
"""Each kind's symbol, and 1 if a cut drops its largest values or −1 if its smallest."""
FUNCTION = r".+\.py:\w+|[\w.]+:\w+"
Names = Annotated[list[str], AsList, Field(min_length=1)]
Amplitudes = Annotated[
    list[float], AsList, Field(max_length=1000), AfterValidator(lambda a: list(dict.fromkeys(a)))
]
Numbers = list[float] | list[list[float]] | ConfigPath
Bound = Annotated[float, AllowInfNan()] | None


def _located(text: object, info: ValidationInfo) -> tuple[Path, str]:
    return (info.context or {}).get("folder", Path.cwd()), str(text)


def _function(located: tuple[Path, str]) -> tuple[Path, str]:
    if not re.fullmatch(r".+:\w+", located[1]):
        raise ValueError(f"{located[1]!r} must name a function, as in model.py:predict")
    return located


Located = Annotated[tuple[Path, str], BeforeValidator(_located)]
"""Text, with the folder of the config."""
Reference = Annotated[Located, AfterValidator(_function)]
"""``file.py:function`` or ``package.module:function``."""


def _shorthand(key: str) -> BeforeValidator:
    """A bare value stands for a block with that one key."""
    return BeforeValidator(lambda v: v if isinstance(v, dict | Settings) else {key: v})


def _chosen(block: Settings, keys: Iterable[str]) -> tuple[str, Any]:
    """The one of ``keys`` that a block has, and its value."""
    given = [(key, getattr(block, key)) for key in keys if getattr(block, key) is not None]
    if len(given) != 1:
        *most, last = keys
        raise ValueError(f"needs exactly one of {', '.join(most)} and {last}")
    return given[0]


class ParameterSettings(Settings):
    fiducial: float | None = None
    bounds: tuple[Bound, Bound] = (None, None)
    prior_sigma: PositiveFloat | None = None
    step: PositiveFloat | None = None
    fixed: bool = False
    prior_mean: float | None = None
    label: str | None = None


class DerivedSettings(Settings):
    formula: str
    label: str | None = None


class CovarianceSettings(Settings):
    matrix: Numbers | None = None
    variances: Numbers | None = None
    errors: Numbers | None = None
    inverse: Numbers | None = None
    function: Reference | None = None
    column: NonNegativeInt | str | None = None
    options: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if not isinstance(self.source[1], Path) and self.column is not None:
            raise ValueError("`column` is for a file")
        if self.options and not self.function:
            raise ValueError("options are for a function")
        return self

    @property
    def source(self) -> tuple[str, Numbers]:
        return _chosen(self, ("matrix", "variances", "errors", "inverse", "function"))


class ScaleSettings(Settings):
    ell: list[float] | ConfigPath | None = None
    k: list[float] | ConfigPath | None = None
    theta: list[float] | ConfigPath | None = None
    r: list[float] | ConfigPath | None = None
    column: NonNegativeInt | str | None = None

    @property
    def source(self) -> tuple[str, list[float] | Path]:
        return _chosen(self, SCALES)


class ColumnSettings(Settings):
    file: list[float] | ConfigPath
    column: NonNegativeInt | str | None = None


class SaccSettings(Settings):
    file: ConfigPath
    data_types: Names | None = None
    tracers: Names | None = None


class DataKeys(Settings):
    """What each probe has, and so does a study with only one."""

    model: Reference | None = None
    vectorized: bool = False
    options: dict[str, Any] = Field(default_factory=dict)
    likelihood: Literal["gaussian", "poisson"] = "gaussian"
    covariance: Numbers | CovarianceSettings | None = None
    simulations: PositiveInt | None = None
    data: Literal["fiducial"] | Annotated[ColumnSettings, _shorthand("file")] | None = None
    scales: ScaleSettings | Literal["ell", "k", "theta", "r", "none"] | None = None
    sacc: Annotated[SaccSettings, _shorthand("file")] | None = None

    @field_validator("covariance", mode="before")
    @classmethod
    def _may_be_a_function(cls, value: Any) -> Any:
        is_function = isinstance(value, str) and re.fullmatch(FUNCTION, value)
        return {"function": value} if is_function else value

    @field_validator("scales", mode="before")
    @classmethod
    def _of_one_kind(cls, value: Any) -> Any:
        kinds = [key for key in value if key in SCALES] if isinstance(value, dict) else [value]
        if len(kinds) != 1 or kinds[0] not in (*SCALES, "none", None):
            raise ValueError("must say which scale it is: {ell: FILE}, or k, theta or r for ell")
        return value

    @model_validator(mode="after")
    def _one_likelihood(self) -> Self:
        counted = self.likelihood == "poisson"
        if counted and self.covariance is not None:
            raise ValueError("`likelihood: poisson` takes the place of `covariance`")
        if self.model and not (counted or self.sacc) and self.covariance is None:
            raise ValueError("needs `covariance`, `sacc` or `likelihood: poisson`")
        if self.simulations and (counted or getattr(self.covariance, "function", None)):
            raise ValueError("`simulations` is for a covariance that is fixed")
        return self


class ProbeSettings(DataKeys):
    model: Reference
    parameters: Names | None = None


class PriorSettings(Settings):
    covariance: ConfigPath | None = None
    fisher: ConfigPath | None = None
    names: list[str] | None = None
    rename: dict[str, str] = Field(default_factory=dict)
    mean: dict[str, float] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        _chosen(self, ("covariance", "fisher"))
        return self

    @property
    def path(self) -> Path:
        return self.covariance or self.fisher or Path()


class SystematicSettings(Settings):
    template: list[float] | ConfigPath | None = None
    contaminated: list[float] | ConfigPath | None = None
    function: Reference | None = None
    parameter: str | None = None
    probe: str | None = None
    sum: Annotated[dict[str, float] | list[str], Field(min_length=1)] | None = None
    column: NonNegativeInt | str | None = None
    options: dict[str, Any] = Field(default_factory=dict)
    amplitudes: Annotated[Amplitudes, Field(min_length=1)] | None = None

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        form, _ = _chosen(self, ("template", "contaminated", "function", "parameter", "sum"))
        if self.probe and form in ("parameter", "sum"):
            raise ValueError(f"a {form} takes no `probe`")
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
    scales: tuple[Bound, Bound] | None = None
    probe: str | None = None


class RequirementSettings(Settings):
    parameters: Annotated[list[str], AsList] = Field(default_factory=list)
    pairs: list[tuple[str, str]] = Field(default_factory=list)
    fraction: PositiveFloat = 0.3
    sigma: Literal["auto", "fisher", "posterior"] = "auto"
    together: bool = False
    max_amplitude: PositiveFloat | None = None

    @model_validator(mode="after")
    def _not_empty(self) -> Self:
        if not self.groups:
            raise ValueError("needs parameters or pairs")
        return self

    @property
    def groups(self) -> list[tuple[str, ...]]:
        return [*((name,) for name in self.parameters), *self.pairs]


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
DerivedBlock = Annotated[DerivedSettings, _shorthand("formula")]
SystematicBlock = Annotated[SystematicSettings, _shorthand("template")]
