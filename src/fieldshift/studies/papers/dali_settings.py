"""The config of the study that repeats the DALI paper's benchmark."""

from typing import Annotated

import numpy as np
from pydantic import Field

from fieldshift.campaign.study import Settings
from fieldshift.errors import InputError
from fieldshift.studies.dali.inputs import DaliInputs

__all__ = ["SCAN_TOLERANCE", "DaliPaperSettings"]

SCAN_TOLERANCE = 0.01
"""The change of the mean, in Fisher distance, under which appendix B.3 calls a grid converged."""


class PaperSettings(Settings):
    grid: Annotated[int, Field(ge=101, le=10_001)] = 2301


class DaliPaperSettings(DaliInputs):
    paper: PaperSettings

    def check(self) -> None:
        super().check()
        if not (
            self.space.reported_names == ("u", "v")
            and np.isfinite(self.space.upper - self.space.lower).all()
            and list(self.systematics) == ["alpha", "beta", "alpha+beta"]
            and all(0 in self.amplitudes_of(name) for name in self.systematics)
            and all({5, 10, 15, 20} <= set(self.chained(name)) for name in self.systematics)
            and "map" in self.estimators
        ):
            raise InputError(
                "paper: this repeats the tables of the paper's own benchmark, and needs its "
                "parameters, systematics, amplitudes and chains, as in the default config"
            )
