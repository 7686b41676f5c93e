"""A ``dali`` study with its user's functions measured, as its jobs are given them."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import PositiveFloat, PrivateAttr

from fieldshift.errors import InputError
from fieldshift.studies.dali.cache import call_files
from fieldshift.studies.dali.hosting.function import UserFunction
from fieldshift.studies.dali.hosting.remote import Measured
from fieldshift.studies.dali.hosting.version import Version, identify
from fieldshift.studies.dali.settings import DaliSettings

__all__ = ["DaliProblem"]

NEARER = np.array([1, 1e-2, 1e-4, 1e-8])[:, None]
"""Fractions of the way to the second point, for a function that fails there."""


class DaliProblem(DaliSettings):
    timeout: PositiveFloat | None = None
    _model: Measured = PrivateAttr()
    _derivatives: Measured | None = PrivateAttr(None)
    _systematics: dict[str, Measured] = PrivateAttr(default_factory=dict)

    def measure(self) -> None:
        """Call the user's functions to find their versions, for ``problem`` and ``systematic``."""
        for path in self.depends:
            if not path.exists():
                raise InputError(f"depends: there is no {path}")
            if self.cache and self.cache.resolve().is_relative_to(path.resolve()):
                raise InputError(f"depends: {path} holds the results too; list only the inputs")
        fiducial = self.space.arguments(np.zeros((1, self.space.size)))
        model = UserFunction(
            role="model",
            **_located(self.model),
            options=self.options,
            names=self.space.argument_names,
            points=[fiducial, self._away()],
            vectorized=self.vectorized,
            depends=[path.resolve() for path in self.depends],
            timeout=self.timeout,
            seconds=self.resources.seconds_per_call or 0,
        )
        versions: dict[str, Version] = {}

        def measured(**changes: Any) -> Measured:
            version = identify(replace(model, **changes), self.cache)
            return Measured(versions.setdefault(version.name, version))

        self._model = measured()
        self._derivatives = self.derivatives and measured(
            role="derivatives", **_located(self.derivatives), points=[fiducial], vectorized=False
        )
        self._systematics = {
            name: measured(
                role="systematic",
                **_located(block.function),
                options=block.options,
                names=("amplitude",),
                points=[np.zeros((1, 1)), NEARER * (max(self.amplitudes_of(name), key=abs) or 1)],
                vectorized=False,
            )
            for name, block in self.systematics.items()
            if block.function
        }
        self._model.earlier = earlier = call_files(self.cache) if self.cache else []
        self._model.outdated = [path for path in earlier if path.parent.name not in versions]

    @property
    def problem(self) -> dict[str, Any]:
        """The inputs that every job has: the model and its parameters."""
        return {"model": self._model, "derivatives": self._derivatives, **self.space_inputs}

    def systematic(self, name: str) -> dict[str, Any]:
        """A systematic as a job's input."""
        block = self.systematics[name]
        if block.sum:
            return {"sum": [(w, self.systematic(part)) for w, part in block.parts]}
        if block.function:
            return {"function": self._systematics[name]}
        return {"template" if block.contaminated is None else "contaminated": self.vectors[name]}

    def _away(self) -> np.ndarray:
        """An allowed point where every free parameter is off by about 1%, and nearer ones."""
        space = self.space
        # No two steps are alike, so that changes to the model do not cancel.
        sizes = 0.01 * (1 + np.cos(1 + np.arange(space.size)) / 2)
        sizes *= np.where(space.fiducial, np.abs(space.fiducial), 1)
        offset = np.zeros((1, space.size))
        for step in np.diag(sizes):
            tries = offset + np.kron(NEARER, [[1], [-1]]) * step
            offset = np.vstack([tries[space.allows(tries)], offset])[:1]
        return space.arguments(NEARER * offset)


def _located(reference: tuple[Path, str]) -> dict[str, Any]:
    return {"folder": reference[0].resolve(), "reference": reference[1]}
