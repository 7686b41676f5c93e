"""Posterior samples in the records, and as the files that GetDist opens."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fieldshift.campaign.job import Record
from fieldshift.files import slug, write_whole
from fieldshift.studies.dali.inputs import DaliInputs
from fieldshift.studies.dali.records import label
from fieldshift.studies.dali.settings import ALL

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
    """With no systematic, the unbiased posterior's. None if none could be drawn."""
    job = label("unbiased", cut) if systematic is None else label("shifts", cut, systematic)
    record, key = records[job], repr(amplitude)
    if f"samples {key}" not in record:
        return None
    return Samples(record[f"samples {key}"], record[f"weights {key}"], str(record[f"source {key}"]))


def write_samples(study: DaliInputs, records: Mapping[str, Record], folder: Path) -> None:
    """``<systematic>_<amplitude>`` and ``unbiased``, with ``_dali`` if they are the expansion's."""
    found = []
    for cut in (ALL, *study.cuts):
        tail = f"_{cut}" if cut != ALL else ""
        found.append((f"unbiased{tail}", stored_samples(records, cut)))
        for name in study.systematics:
            for amplitude in study.sampled(name):
                stem = f"{slug(name)}_{amplitude:g}{tail}".replace("+", "")
                found.append((stem, stored_samples(records, cut, name, amplitude)))
    roots = _roots([slug(stem.replace("_-", "_minus")) for stem, _ in found])
    for root, (_, samples) in zip(roots, found, strict=True):
        if samples is not None:
            _save(study, samples, folder / (root if samples.source == "true" else f"{root}_dali"))


def _roots(stems: list[str]) -> list[str]:
    """Names that GetDist keeps apart. It reads ``root_5`` and ``root.5`` as chains of ``root``."""
    roots = list(stems)
    taken: set[str] = set()
    for i in sorted(range(len(roots)), key=lambda i: len(roots[i])):
        while taken & {(own := roots[i].lower()), f"{own}_dali", re.sub(r"[_.]\d+$", "", own)}:
            roots[i] += "x"
        taken |= {own, f"{own}_dali"}
    return roots


def _save(study: DaliInputs, samples: Samples, root: Path) -> None:
    """GetDist's own writer rounds the bounds to eight digits, and is slow to import."""
    space = study.space
    names: list[str] = []
    for name in space.reported_names:
        # GetDist's names hold no blanks, and it gives * and ? a meaning.
        safe = re.sub(r"[\s*?]", "_", name)
        names.append(f"{safe}_{len(names) + 1}" if safe in names else safe)
    bounds = [study.space_inputs["parameters"][name]["bounds"] for name in space.names]
    ranges = [" ".join("N" if end is None else repr(end) for end in pair) for pair in bounds]
    rows = np.column_stack([samples.weights, 0 * samples.weights, samples.values]).tolist()
    files = {
        "txt": [" ".join(map(repr, row)) for row in rows],
        "paramnames": [
            f"{name}{'*' * (i >= space.size)} {study.labels.get(own, '')}".strip()
            for i, (name, own) in enumerate(zip(names, space.reported_names, strict=True))
        ],
        "ranges": [f"{name} {ends}" for name, ends in zip(names, ranges, strict=False)],
        "properties.ini": ["burn_removed=T", "sampler=uncorrelated"],
    }
    for ending, lines in files.items():
        write_whole(Path(f"{root}.{ending}"), "\n".join([*lines, ""]))
