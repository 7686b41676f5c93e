"""What a job makes from ``FieldSettings.inputs``."""

from collections.abc import Mapping
from typing import Any

from fieldshift.inference import PowerSpectrum
from fieldshift.lattice import Lattice
from fieldshift.operators import Expression, build_operators

__all__ = ["Inputs", "lattice_of", "operators_of", "spectrum_of"]

Inputs = Mapping[str, Any]


def spectrum_of(inputs: Inputs) -> PowerSpectrum:
    return PowerSpectrum(inputs["k"], inputs["power"])


def operators_of(inputs: Inputs) -> dict[str, Expression]:
    return build_operators(inputs["operators"], inputs["define"])


def lattice_of(inputs: Inputs, comm: Any) -> Lattice:
    return Lattice(
        box=inputs["box"], cutoff=inputs["cutoff"], comm=comm, precision=inputs["precision"]
    )
