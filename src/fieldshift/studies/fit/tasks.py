"""The jobs of a ``fit`` study: reading the files, and the fit at one cutoff."""

import io
from dataclasses import asdict

import numpy as np

from fieldshift.campaign.code import trace_code
from fieldshift.campaign.fingerprint import fingerprint
from fieldshift.campaign.job import Context, Record
from fieldshift.errors import InputError, about
from fieldshift.files import write_whole
from fieldshift.forward import MODELS, Model
from fieldshift.lattice import Lattice
from fieldshift.likelihood.estimate import Estimate
from fieldshift.likelihood.known import fit_known
from fieldshift.likelihood.marginal import Checkpoint
from fieldshift.likelihood.scoring import fit_unknown
from fieldshift.measurement import (
    CatalogueSum,
    binned_spectra,
    grid_from_modes,
    modes_from_grid,
    require_power,
)
from fieldshift.studies.field_inputs import Inputs, lattice_of, operators_of, spectrum_of
from fieldshift.studies.fit.arrays import open_columns, open_grid

__all__ = ["known", "read", "unknown"]

MOST_BINS = 24
FEWEST_PIXELS = 64


def read(inputs: Inputs, context: Context) -> Record:
    """The fields below the highest cutoffs, as the smallest grids that hold their modes."""
    files, record = inputs["files"], {}
    data, linear = (
        Lattice(box=inputs["box"], cutoff=k, precision="double") for k in inputs["cutoffs"]
    )
    if source := files.get("initial_field"):
        grid = open_grid(**source)
        with about(source["file"]):
            modes = inputs["growth"] * modes_from_grid(linear, grid)
            require_power(linear, modes, spectrum_of(inputs))
        record["initial_field"] = grid_from_modes(linear, modes)
    if source := files.get("field"):
        grid = open_grid(**source)
        with about(source["file"]):
            modes = modes_from_grid(data, grid, window=inputs["window"])
    else:
        total, positions = CatalogueSum(data), open_columns(**files["catalogue"], positions=True)
        more = {key: open_columns(**files[key]) for key in files.keys() & {"weights", "velocities"}}
        with about(files["catalogue"]["file"]):
            total.add(positions, conformal_hubble=inputs["conformal_hubble"], **more)
            modes = total.modes()
        record |= {"objects": np.array(total.count), "shot_noise": np.array(total.shot_noise)}
    if fingerprint([source["file"] for source in files.values()]) != inputs["contents"]:
        raise InputError("an input file changed while the run was using it; run again")
    return record | {"field": grid_from_modes(data, modes)}


def known(inputs: Inputs, context: Context) -> Record:
    """The fit with a known initial field."""
    model, fields = _model(inputs, context), context.needs["modes"]
    data = modes_from_grid(model.data, fields["field"])
    linear = modes_from_grid(model.linear, fields["initial_field"])
    estimate = fit_known(model, data, linear, centres=inputs["centres"], priors=inputs["priors"])
    return _record(model.data, data, estimate)


def unknown(inputs: Inputs, context: Context) -> Record:
    """The fit with the linear field marginalized. It carries on from its last checkpoint."""
    model, fields = _model(inputs, context), context.needs["modes"]
    key = fingerprint(inputs, fields, trace_code([f"{__name__}:unknown"]).digest)
    path, resume = context.cache / f"checkpoint.{key}.npz", None
    if path.exists() and not context.afresh:
        with np.load(path) as saved:
            resume = Checkpoint(**{n: a if a.ndim else a.item() for n, a in saved.items()})

    def report(checkpoint: Checkpoint, done: float) -> None:
        if model.data.rank == 0:
            np.savez(content := io.BytesIO(), **asdict(checkpoint))
            write_whole(path, content.getvalue())
        context.progress(done, 1)

    data = modes_from_grid(model.data, fields["field"])
    estimate = fit_unknown(
        model,
        data,
        spectrum_of(inputs),
        centres=inputs["centres"] | {"noise": inputs["noise"] or float(fields["shot_noise"])},
        resume=resume,
        report=report,
        **{key: inputs[key] for key in ("priors", "accuracy", "tolerance", "seed")},
    )
    record = _record(model.data, data, estimate)
    path.unlink(missing_ok=True)
    return record


def _model(inputs: Inputs, context: Context) -> Model:
    linear, data = (
        lattice_of({**inputs, "cutoff": inputs[key]}, context.comm)
        for key in ("linear_cutoff", "cutoff")
    )
    return MODELS[inputs["model"]](linear, data, operators_of(inputs), **inputs["options"])


def _record(lattice: Lattice, data: np.ndarray, estimate: Estimate) -> Record:
    """The estimate, with the spectra and a slice of the field, the model and the residual."""
    fields = data, estimate.model, data - estimate.model
    pixels = max(3 * lattice.extent, FEWEST_PIXELS)
    return {
        "parameters": np.array(estimate.parameters),
        "values": estimate.values,
        "errors": estimate.errors,
        "covariance": estimate.covariance,
        "doubt": np.array(estimate.doubt),
        "slices": np.array([grid_from_modes(lattice, f, pixels)[:, 0].copy() for f in fields]),
        **binned_spectra(lattice, fields, bins=min(lattice.extent, MOST_BINS))._asdict(),
    }
