"""Run under MPI: how far this world's forward models are from one rank's."""

import numpy as np
from mpi4py import MPI

from fieldshift.forward import EulerianModel, LagrangianModel
from fieldshift.lattice import Lattice
from fieldshift.operators import build_operators

KEPT, MISSING = build_operators(["laplacian_delta", "delta2", "o_td"]), build_operators(["k3"])


def results(kind, box, comm):
    """Products of all that a model returns with random fields, which belong to the modes."""
    linear, data = (Lattice(box=box, cutoff=k, comm=comm, precision="double") for k in (0.24, 0.2))
    model = kind(linear, data, KEPT, missing=MISSING, redshift_space=kind is LagrangianModel)
    theta = np.linspace(1, 2, len(model.parameters))
    delta = 0.5 * linear.white_noise(1, 0) / np.sqrt(linear.mode_count)
    value, vjp = model.value_and_vjp(delta, theta)
    gradient = linear.gram(vjp(data.white_noise(2, 0)), linear.white_noise(3, 0))
    rows = value, model.parameter_derivatives(delta, theta), model.missing_derivatives(delta, theta)
    return np.append(data.gram(np.vstack(rows), data.white_noise(4, 0)), gradient)


# The smaller box leaves some ranks with no modes.
worst = max(
    np.abs(results(kind, box, MPI.COMM_WORLD) / results(kind, box, None) - 1).max()
    for kind in (LagrangianModel, EulerianModel)
    for box in (50, 170)
)
if MPI.COMM_WORLD.rank == 0:
    print(worst)
