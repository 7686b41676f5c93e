"""The jobs of an ``operators`` study. Each stores its estimates of A for the box, at b1 = 1."""

import numpy as np

from fieldshift.campaign.job import Context, Record
from fieldshift.inference import FisherMatrix, lattice_fisher, quadrature_fisher
from fieldshift.studies.field_inputs import Inputs, lattice_of, operators_of, spectrum_of

__all__ = ["lattice", "quadrature"]


def lattice(inputs: Inputs, context: Context) -> Record:
    fisher = lattice_fisher(
        operators_of(inputs),
        spectrum_of(inputs),
        lattice_of(inputs, context.comm),
        realizations=context.each_draw(),
        **{key: inputs[key] for key in ("seed", "subtract", "jacobian")},
    )
    return _record(fisher)


def quadrature(inputs: Inputs, context: Context) -> Record:
    keys = ("box", "cutoff", "seed", "subtract", "jacobian", "noise", "points")
    options = {key: inputs[key] for key in keys}
    return _record(quadrature_fisher(operators_of(inputs), spectrum_of(inputs), **options))


def _record(fisher: FisherMatrix) -> Record:
    record = {
        "data_term": fisher.data_term,
        "epsilon": np.full(len(fisher.data_term), fisher.epsilon),
    }
    if fisher.jacobian_term is not None:
        record["jacobian_term"] = fisher.jacobian_term
    return record
