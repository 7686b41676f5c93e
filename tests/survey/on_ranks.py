"""Run under MPI: the largest difference of a mock's R from that on one rank, in its own units."""

import numpy as np
from mpi4py import MPI
from surveys import make_likelihood

from fieldshift.likelihood import Response, tune

rows = []
for comm in MPI.COMM_WORLD, None:
    likelihood = make_likelihood(
        box=250, ratio=1.2, kept=["g2"], missing=["poisson_noise"], comm=comm
    )
    rows.append(Response(likelihood, tune(likelihood))(3, np.eye(4)[[0, 2]]))
if MPI.COMM_WORLD.rank == 0:
    print((np.abs(rows[0] - rows[1]) / np.abs(rows[1]).max(axis=(0, 1))).max())
