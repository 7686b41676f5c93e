"""The config of a ``dali`` study, checked and read."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from fieldshift.campaign.study import ConfigPath, Study
from fieldshift.dali.covariance import hartlap_factor
from fieldshift.dali.formulas import find_name
from fieldshift.dali.parameters import ParameterSpace
from fieldshift.errors import InputError, about, unknown
from fieldshift.studies.dali import readers
from fieldshift.studies.dali.blocks import (
    Amplitudes,
    AsList,
    ChainSettings,
    CovarianceSettings,
    CutSettings,
    Numbers,
    ParameterBlock,
    PriorSettings,
    Reference,
    RequirementSettings,
    Resources,
    SystematicBlock,
)
from fieldshift.studies.dali.setup import space_of

__all__ = ["ALL", "DaliSettings"]

ALL = "all"
"""The name of the data with no scale cut."""
Order = Annotated[int, Field(ge=1, le=50)]
MAX_TERMS, MAX_NESTING = 1000, 10
"""Of a sum of systematics, with the sums in it written out."""


class DaliSettings(Study):
    kind: Literal["dali"]
    model: Reference
    vectorized: bool = False
    options: dict[str, Any] = Field(default_factory=dict)
    derivatives: Reference | None = None
    depends: Annotated[list[ConfigPath], AsList] = Field(default_factory=list)
    parameters: dict[str, ParameterBlock]
    priors: Annotated[list[ConfigPath | PriorSettings], AsList] = Field(default_factory=list)
    constraints: Annotated[list[str], AsList] = Field(default_factory=list)
    derived: dict[str, str] = Field(default_factory=dict)
    covariance: Numbers | CovarianceSettings
    simulations: PositiveInt | None = None
    cuts: dict[str, CutSettings] = Field(default_factory=dict)
    systematics: Annotated[dict[str, SystematicBlock], Field(min_length=1, max_length=1000)]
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

    @cached_property
    def space_inputs(self) -> dict[str, Any]:
        """The parameters and all that is known of them, as a job's inputs."""
        return {
            "parameters": {name: _parameter(block) for name, block in self.parameters.items()},
            "priors": [readers.read_prior(prior, self.parameters) for prior in self.priors],
            "constraints": self.constraints,
            "derived": self.derived,
        }

    @cached_property
    def space(self) -> ParameterSpace:
        return space_of(self.space_inputs)

    @cached_property
    def matrix(self) -> np.ndarray:
        """The covariance, or the variances, checked against every template's length."""
        lengths = {name: len(vector) for name, vector in self.vectors.items()}
        matrix = readers.read_covariance(self.covariance, next(iter(lengths.values()), None))
        for name, length in lengths.items():
            if length != len(matrix):
                source = self.systematics[name].template or self.systematics[name].contaminated
                raise InputError(
                    f"{_named(source, f'the systematic {name!r}')} has {length} values, but "
                    f"{_named(self.covariance, 'the covariance')} is for {len(matrix)} data points"
                )
        return matrix

    @cached_property
    def masks(self) -> dict[str, np.ndarray | None]:
        """The data points of each scale cut."""
        if ALL in self.cuts:
            raise InputError(f"cuts: {ALL!r} is the name of the data with no cut; choose another")
        masks: dict[str, np.ndarray | None] = {ALL: None}
        for name, cut in self.cuts.items():
            with about(f"cuts.{name}"):
                masks[name] = readers.read_cut(cut, len(self.matrix))
        return masks

    def amplitudes_of(self, name: str) -> list[float]:
        return self.systematics[name].amplitudes or self.amplitudes

    def sampled(self, name: str) -> list[float]:
        """The amplitudes whose posteriors are drawn and exported."""
        own = self.amplitudes_of(name)
        wanted = [max(own, key=lambda a: (abs(a), a))] if self.samples is None else self.samples
        return [amplitude for amplitude in own if amplitude and amplitude in wanted]

    def chained(self, name: str) -> list[float]:
        """The amplitudes, other than zero, at which emcee runs."""
        wanted = self.mcmc and (self.mcmc.amplitudes or self.amplitudes_of(name))
        return [a for a in self.amplitudes_of(name) if a and a in (wanted or ())]

    @cached_property
    def vectors(self) -> dict[str, np.ndarray]:
        return {
            name: readers.read_vector(source, block.column)
            for name, block in self.systematics.items()
            for source in (block.template, block.contaminated)
            if source is not None
        }

    def check(self) -> None:
        """All that can be known to be wrong without calling the model."""
        names = self.space.reported_names
        for name in self.requirement.parameters if self.requirement else ():
            with about("requirement"):
                find_name(name, names, "free or derived parameter")
        for pair in self.pairs:
            with about("pairs"):
                if len({find_name(name, names, "free or derived parameter") for name in pair}) < 2:
                    raise InputError(f"a pair needs two different parameters, not {pair[0]} twice")
        if self.simulations:
            hartlap_factor(self.simulations, self.matrix)
        known = {0, *(a for name in self.systematics for a in self.amplitudes_of(name))}
        for key, listed in (
            ("samples", self.samples),
            ("mcmc", self.mcmc and self.mcmc.amplitudes),
        ):
            if stray := set(listed or ()) - known:
                raise InputError(f"{key}: {stray.pop():g} is not among the amplitudes")
        if self.mcmc and ("mean" not in self.estimators or self.mcmc.walkers < 2 * self.space.size):
            raise InputError("mcmc needs `mean` among the estimators, and two walkers a parameter")


def _parameter(block: Any) -> dict[str, Any]:
    finite = [bound if bound is None or abs(bound) != np.inf else None for bound in block.bounds]
    return block.model_dump() | {"bounds": finite}


def _named(source: Any, otherwise: str) -> str:
    if isinstance(source, CovarianceSettings):
        source = source.source[1]
    return str(source) if isinstance(source, Path) else otherwise
