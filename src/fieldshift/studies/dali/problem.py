"""A ``dali`` study with its user's functions identified, as its jobs are given them."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

from fieldshift.errors import InputError, unknown
from fieldshift.studies.dali.settings import DaliSettings
from fieldshift.studies.dali.source import describe_function

if TYPE_CHECKING:
    pass

__all__ = ["DaliProblem"]


class DaliProblem(DaliSettings):
    @cached_property
    def problem(self) -> dict[str, Any]:
        """The inputs that every job has: the model and its parameters."""
        exact = self.derivatives and describe_function(self.derivatives, self.options, self.depends)
        return {
            "model": describe_function(self.model, self.options, self.depends),
            "vectorized": self.vectorized,
            "derivatives": exact,
            **self.space_inputs,
        }

    def systematic(self, name: str, within: tuple[str, ...] = ()) -> dict[str, Any]:
        """A systematic as a job's input."""
        if name not in self.systematics:
            raise InputError(f"{within[-1]}: {unknown('systematic', name, self.systematics)}")
        if name in within:
            raise InputError(f"the systematic {name!r} is a sum that contains itself")
        block = self.systematics[name]
        if block.sum:
            return {"sum": [(w, self.systematic(part, (*within, name))) for w, part in block.parts]}
        if block.function:
            return {"function": describe_function(block.function, block.options, self.depends)}
        return {"template" if block.contaminated is None else "contaminated": self.vectors[name]}
