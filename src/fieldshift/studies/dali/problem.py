"""A ``dali`` study with its user's functions measured, as its jobs are given them."""

from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import PositiveFloat, PrivateAttr

from fieldshift.errors import InputError
from fieldshift.studies.dali.cache import call_files
from fieldshift.studies.dali.hosting.function import Part, UserFunction
from fieldshift.studies.dali.hosting.remote import Measured
from fieldshift.studies.dali.hosting.version import Version, identify
from fieldshift.studies.dali.inputs import DaliInputs

__all__ = ["DaliProblem"]

NEARER = np.array([1, 1e-2, 1e-4, 1e-8])[:, None]
"""Fractions of the way to the second point, for a function that fails there."""


class DaliProblem(DaliInputs):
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
            folder=self.folder,
            parts=[
                p for x in self.datasets for p in (x.model, x.covariance) if isinstance(p, Part)
            ],
            names=self.space.argument_names,
            points=[fiducial, self._away()],
            depends=[path.resolve() for path in self.depends],
            timeout=self.timeout,
            seconds=self.resources.seconds_per_call or 0,
        )
        versions: dict[str, Version] = {}

        def measured(**changes: Any) -> Measured:
            version = identify(replace(model, **changes), self.cache)
            return Measured(versions.setdefault(version.name, version))

        self._model = measured()
        models = [part for part in self._model.version.user.parts if not part.role]
        for dataset, part in zip(self.datasets, models, strict=True):
            if not (dataset.size or part.size):
                raise InputError(f"{dataset.source} raised {part.failure} at the fiducial point")
            dataset.size = dataset.size or part.size
        self.check_lengths()
        self._derivatives = self.derivatives and measured(
            role="derivatives", parts=[Part(self.derivatives[1], self.options)], points=[fiducial]
        )
        self._systematics = {
            name: measured(
                role="systematic",
                parts=[Part(block.function[1], block.options)],
                names=("amplitude",),
                points=[np.zeros((1, 1)), NEARER * (max(self.amplitudes_of(name), key=abs) or 1)],
            )
            for name, block in self.systematics.items()
            if block.function
        }
        self._model.earlier = earlier = call_files(self.cache) if self.cache else []
        self._model.outdated = [path for path in earlier if path.parent.name not in versions]

    @property
    def problem(self) -> dict[str, Any]:
        """The inputs that every job has: the model and its parameters."""
        probes = [
            {"name": each.name, "derived": each.derived, "counts": isinstance(each.covariance, str)}
            for each in self.datasets
        ]
        functions = {"model": self._model, "derivatives": self._derivatives, "probes": probes}
        return functions | self.space_inputs

    @property
    def timed_call(self) -> float:
        """The seconds of one call of all the model's parts that take one point at a time."""
        parts = self._model.version.user.parts
        return sum(part.seconds for part in parts if part.size and not part.vectorized)

    def systematic(self, name: str) -> dict[str, Any]:
        """A systematic as a job's input."""
        block = self.systematics[name]
        if block.sum:
            return {"sum": [(w, self.systematic(part)) for w, part in block.parts]}
        if block.parameter:
            return {"parameter": block.parameter}
        rows, form = (
            self.rows(block.probe),
            "template" if block.contaminated is None else "contaminated",
        )
        own = (
            {"function": self._systematics[name]} if block.function else {form: self.vectors[name]}
        )
        return own | {"points": [rows.start, rows.stop]}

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
