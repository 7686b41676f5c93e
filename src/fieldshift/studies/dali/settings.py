"""The config of a ``dali`` study."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, model_validator

from fieldshift.campaign.study import AsList, ConfigPath, Study
from fieldshift.errors import unknown
from fieldshift.studies.dali.blocks import (
    Amplitudes,
    ChainSettings,
    CutSettings,
    DataKeys,
    DerivedBlock,
    Located,
    ParameterBlock,
    PriorSettings,
    ProbeSettings,
    Reference,
    RequirementSettings,
    Resources,
    SystematicBlock,
    SystematicSettings,
)

__all__ = ["ALL", "DaliSettings"]

ALL = "all"
"""The name of the data with no scale cut, and of all systematics together."""
Order = Annotated[int, Field(ge=1, le=50)]
MAX_TERMS, MAX_NESTING = 1000, 10
"""Of a sum of systematics, with the sums in it written out."""


class DaliSettings(DataKeys, Study):
    kind: Literal["dali"]
    probes: dict[str, ProbeSettings] = Field(default_factory=dict)
    cobaya: Located | None = None
    derivatives: Reference | None = None
    depends: Annotated[list[ConfigPath], AsList] = Field(default_factory=list)
    parameters: dict[str, ParameterBlock] = Field(default_factory=dict)
    interest: Annotated[list[str], AsList] = Field(default_factory=list)
    priors: Annotated[list[ConfigPath | PriorSettings], AsList] = Field(default_factory=list)
    constraints: Annotated[list[str], AsList] = Field(default_factory=list)
    derived: dict[str, DerivedBlock] = Field(default_factory=dict)
    cuts: dict[str, CutSettings] = Field(default_factory=dict)
    systematics: dict[str, SystematicBlock] = Field(default_factory=dict, max_length=1000)
    amplitudes: Annotated[Amplitudes, Field(min_length=1)] = Field(default_factory=lambda: [1.0])
    estimators: Annotated[list[Literal["map", "mean"]], AsList, Field(min_length=1)] = Field(
        default=["map"]
    )
    requirement: RequirementSettings | None = None
    pairs: list[tuple[str, str]] = Field(default_factory=list)
    samples: Amplitudes | None = None
    check_calls: NonNegativeInt | None = None
    series_order: Order = 5
    response_order: Order = 6
    mcmc: ChainSettings | None = None
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 1
    resources: Resources = Resources()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if bool(self.model) == bool(self.probes or self.cobaya):
            raise ValueError("needs either `model`, or else `probes` or `cobaya`")
        own = self.model_fields_set & {*DataKeys.model_fields, "derivatives"}
        if not self.model and (own := own - ({"data"} if self.data == "fiducial" else set())):
            raise ValueError(f"`{min(own)}` is for a study with one `model`, and not with probes")
        if self.cobaya and "cobaya" in self.probes:
            raise ValueError("probes: 'cobaya' is the name of the Cobaya input; choose another")
        if ALL in self.cuts:
            raise ValueError(f"cuts: {ALL!r} is the name of the data with no cut; choose another")
        if self.requirement and self.requirement.together and self.systematics:
            each = {n: self.largest(n) for n, block in self.systematics.items() if not block.sum}
            whole = SystematicSettings(sum=each, amplitudes=[1])
            if self.systematics.setdefault(ALL, whole) != whole:
                raise ValueError(f"systematics: {ALL!r} is the name of their sum; choose another")
        known = {0, *(a for name in self.systematics for a in self.amplitudes_of(name))}
        for key, listed in (
            ("samples", self.samples),
            ("mcmc", self.mcmc and self.mcmc.amplitudes),
        ):
            if stray := set(listed or ()) - known:
                raise ValueError(f"{key}: {stray.pop():g} is not among the amplitudes")
        return self

    @model_validator(mode="after")
    def _sums_end(self) -> Self:
        def terms(name: str, within: tuple[str, ...]) -> Iterator[str]:
            if name not in self.systematics:
                raise ValueError(f"{within[-1]}: {unknown('systematic', name, self.systematics)}")
            if name in within:
                raise ValueError(f"the systematic {name!r} is a sum that contains itself")
            if len(within) > MAX_NESTING:
                raise ValueError(
                    f"{within[0]}: sums are nested over {MAX_NESTING} deep; flatten it"
                )
            for _, part in self.systematics[name].parts:
                yield part
                yield from terms(part, (*within, name))

        for name in self.systematics:
            if list(islice(terms(name, ()), MAX_TERMS, MAX_TERMS + 1)):
                raise ValueError(
                    f"{name}: has over {MAX_TERMS} terms once its sums are written out; "
                    "list each systematic once, with its total weight"
                )
        return self

    @property
    def folder(self) -> Path:
        """That of the config, in which the user's functions run."""
        return (self.model or self.cobaya or next(iter(self.probes.values())).model)[0].resolve()

    @property
    def joined(self) -> list[tuple[str, str]]:
        """The pairs whose joint shifts are given."""
        return [
            *dict.fromkeys([*(self.requirement.pairs if self.requirement else ()), *self.pairs])
        ]

    @property
    def leading(self) -> list[str]:
        """The parameters of interest, which by default are those of the requirement and pairs."""
        groups = [*(self.requirement.groups if self.requirement else ()), *self.pairs]
        return [*dict.fromkeys(self.interest or [name for group in groups for name in group])]

    def largest(self, name: str) -> float:
        return max(self.amplitudes_of(name), key=lambda amplitude: (abs(amplitude), amplitude))

    def amplitudes_of(self, name: str) -> list[float]:
        return self.systematics[name].amplitudes or self.amplitudes

    def sampled(self, name: str) -> list[float]:
        """The amplitudes whose posteriors are drawn and exported."""
        own = self.amplitudes_of(name)
        wanted = [self.largest(name)] if self.samples is None else self.samples
        return [amplitude for amplitude in own if amplitude and amplitude in wanted]

    def chained(self, name: str) -> list[float]:
        """The amplitudes, other than zero, at which emcee runs."""
        wanted = self.mcmc and (self.mcmc.amplitudes or self.amplitudes_of(name))
        return [a for a in self.amplitudes_of(name) if a and a in (wanted or ())]
