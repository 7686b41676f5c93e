"""Posterior samples in the records, and as the files that GetDist opens."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fieldshift.campaign.job import Record
from fieldshift.files import slug
from fieldshift.studies.dali.records import label

if TYPE_CHECKING:
    from fieldshift.studies.dali.settings import DaliSettings

__all__ = ["Samples", "stored_samples", "write_samples"]


@dataclass(frozen=True)
class Samples:
    values: np.ndarray
    weights: np.ndarray
    source: str
    """``true`` or ``dali``: whose posterior they are of."""


def stored_samples(
    records: Mapping[str, Record], cut: str, systematic: str | None = None, amplitude: float = 0
) -> Samples | None:
    """With no systematic, the unbiased posterior's. None if the sampling did not converge."""
    job = label("unbiased", cut) if systematic is None else label("shifts", cut, systematic)
    record, key = records[job], repr(amplitude)
    if f"samples {key}" not in record:
        return None
    return Samples(record[f"samples {key}"], record[f"weights {key}"], str(record[f"source {key}"]))


def write_samples(study: DaliSettings, records: Mapping[str, Record], folder: Path) -> None:
    """``<systematic>_<amplitude>`` and ``unbiased``, with ``_dali`` if they are the expansion's."""
    space = study.space
    # GetDist's names hold no blanks, and it gives * and ? a meaning.
    names = _distinct([re.sub(r"[\s*?]", "_", name) for name in space.reported_names])
    marks = [""] * space.size + ["*"] * len(study.derived)
    limits = [study.space_inputs["parameters"][name]["bounds"] for name in space.names]
    ranges = [["N" if bound is None else repr(bound) for bound in pair] for pair in limits]
    found = []
    for cut in study.masks:
        tail = f"_{cut}" if study.masks[cut] is not None else ""
        found.append((f"unbiased{tail}", stored_samples(records, cut)))
        for name in study.systematics:
            for amplitude in study.sampled(name):
                stem = f"{slug(name)}_{amplitude:g}{tail}".replace("+", "")
                found.append((stem, stored_samples(records, cut, name, amplitude)))
    stems = _distinct([slug(stem.replace("_-", "_minus")) for stem, _ in found], str.lower)
    for stem, (_, samples) in zip(stems, found, strict=True):
        if samples is None:
            continue
        root = folder / (stem if samples.source == "true" else f"{stem}_dali")
        folder.mkdir(exist_ok=True)
        rows = np.column_stack([samples.weights, 0 * samples.weights, samples.values])
        np.savetxt(f"{root}.txt", rows, fmt="%.10g")
        lines = [f"{name}{mark}\n" for name, mark in zip(names, marks, strict=True)]
        Path(f"{root}.paramnames").write_text("".join(lines), encoding="utf-8")
        lines = [f"{name} {' '.join(pair)}\n" for name, pair in zip(names, ranges, strict=False)]
        Path(f"{root}.ranges").write_text("".join(lines), encoding="utf-8")
        Path(f"{root}.properties.ini").write_text("burn_removed=T\nsampler=uncorrelated\n")


def _distinct(names: list[str], fold: Callable[[str], str] = str) -> list[str]:
    folded = list(map(fold, names))
    return [f"{n}_{i + 1}" if folded[i] in folded[:i] else n for i, n in enumerate(names)]
