"""A study's probes, with all their files read: from its own keys, SACC files or a Cobaya input."""

import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from fieldshift.dali.covariance import checked_covariance
from fieldshift.errors import InputError, about
from fieldshift.studies.dali import cobaya_model
from fieldshift.studies.dali.blocks import CovarianceSettings, DataKeys, ScaleSettings
from fieldshift.studies.dali.hosting.function import Part, UserFunction
from fieldshift.studies.dali.hosting.host import Host
from fieldshift.studies.dali.hosting.process import Stopped
from fieldshift.studies.dali.readers import read_covariance, read_vector
from fieldshift.studies.dali.sacc_file import read_sacc

__all__ = ["DataSet", "cobaya_dataset", "describe_cobaya", "named", "read_dataset"]


@dataclass
class DataSet:
    name: str
    model: Part
    covariance: np.ndarray | Part | str
    """A matrix or variances, the function that gives them, or ``poisson``."""
    size: int
    """The number of data points, or 0 while only the model knows it."""
    source: str
    """What ``size`` was taken from."""
    data: np.ndarray | None = None
    scales: dict[str, np.ndarray] = field(default_factory=dict)
    simulations: int | None = None
    derived: Sequence[str] = ()
    pieces: dict[str, slice] = field(default_factory=dict)
    """The data points of each of Cobaya's likelihoods."""


def read_dataset(
    name: str, keys: DataKeys, parameters: list[str] | None, *, hint: int | None, forecast: bool
) -> DataSet:
    """One probe. Its own keys come before what a SACC file holds.

    Args:
        name: Of the probe; empty if it is the study's only one.
        keys: Its part of the config.
        parameters: Those that its model takes, if they are listed.
        hint: The length of a template, which settles a doubt about a covariance file's form.
        forecast: Whether to leave out any observed data.
    """
    assert keys.model
    sacc, data, lengths = None, None, {}
    if keys.data and not isinstance(keys.data, str):
        data = read_vector(keys.data.file, keys.data.column)
        lengths[named(keys.data.file, "the data")] = len(data)
    if keys.sacc:
        with about(keys.sacc.file):
            sacc = read_sacc(keys.sacc)
        data = data if keys.data or forecast else sacc.data
        lengths[str(keys.sacc.file)] = len(sacc.data)
    scales = sacc.scales if sacc else {}
    if isinstance(keys.scales, ScaleSettings):
        kind, listed = keys.scales.source
        scales = {kind: read_vector(listed, keys.scales.column)}
        lengths[named(listed, "the scales")] = len(scales[kind])
    elif keys.scales:
        if keys.scales not in (*scales, "none"):
            raise InputError(f"scales: no point of a SACC file is tagged with {keys.scales}")
        scales = {kind: values for kind, values in scales.items() if kind == keys.scales}

    given = keys.covariance
    covariance: np.ndarray | Part | str = keys.likelihood
    if isinstance(given, CovarianceSettings) and given.function:
        covariance = Part(given.function[1], given.options, False, parameters, "covariance")
    elif given is not None:
        covariance = read_covariance(given, next(iter(lengths.values()), hint))
        lengths = {named(given, "the covariance"): len(covariance), **lengths}
    elif keys.likelihood == "gaussian" and sacc and keys.sacc:
        with about(keys.sacc.file):
            if sacc.covariance is None:
                raise InputError("holds no covariance; give one under `covariance`")
            covariance = checked_covariance(sacc.covariance)
    source, size = next(iter(lengths.items()), (f"the model {keys.model[1]}", 0))
    for other, length in lengths.items():
        if length != size:
            raise InputError(f"{other} has {length} values, but {source} is for {size} data points")
    if data is not None and not np.isfinite(data).all():
        raise InputError("the data hold a NaN or an infinity; for a forecast say `data: fiducial`")
    model = Part(keys.model[1], keys.options, keys.vectorized, parameters)
    data = None if forecast else data
    return DataSet(name, model, covariance, size, source, data, scales, keys.simulations)


def describe_cobaya(
    folder: Path, file: str, wanted: Sequence[str], given: Mapping[str, float], alone: bool
) -> cobaya_model.Description:
    """``cobaya_model.describe``, in a process of its own like all of a user's code."""
    user = UserFunction("model", folder, [Part(f"{cobaya_model.__name__}:predict")], (), [])
    with about(folder / file), Host(user, stdout=subprocess.DEVNULL, cwd=folder) as host:
        if not (folder / file).is_file():
            raise InputError("there is no such file")
        try:
            host.load()
            return host.call(cobaya_model.describe, file, wanted, given, alone)
        except Stopped as stop:
            raise InputError(str(stop)) from None


def cobaya_dataset(file: str, found: cobaya_model.Description, *, forecast: bool) -> DataSet:
    """All its likelihoods are one probe, since one call of the theory serves them all."""
    data, ends = (
        np.concatenate([*found.data.values()]),
        np.cumsum([0, *map(len, found.data.values())]),
    )
    pieces = {name: slice(*ends[i : i + 2].tolist()) for i, name in enumerate(found.data)}
    covariance = np.zeros((len(data), len(data)))
    for name, rows in pieces.items():
        with about(f"{file}: {name}"):
            block = checked_covariance(found.covariances[name])
        covariance[rows, rows] = block if block.ndim == 2 else np.diag(block)
    options = {"file": file, "freed": found.freed, "derived": found.derived}
    model = Part(f"{cobaya_model.__name__}:predict", options, False, list(found.parameters))
    observed = None if forecast else data
    return DataSet(
        "cobaya", model, covariance, len(data), file, observed, derived=found.derived, pieces=pieces
    )


def named(source: object, otherwise: str) -> str:
    """A file's name, for a message."""
    if isinstance(source, CovarianceSettings):
        source = source.source[1]
    return str(source) if isinstance(source, Path) else otherwise
