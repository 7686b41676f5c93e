"""Run under MPI: how far this world's results are from one rank's, as JSON."""

import json

import numpy as np
from mpi4py import MPI

from fieldshift.inference import PowerSpectrum
from fieldshift.inference.ensemble import LatticeTerms
from fieldshift.lattice import Lattice
from fieldshift.operators import THIRD_ORDER, build_operators

worst = {}
for precision in ("single", "double"):
    # The smallest box leaves some ranks with no modes.
    for box, grid in ((50, None), (170, 25), (170, 26), (380, None)):
        together, alone = (
            LatticeTerms(
                Lattice(box=box, cutoff=0.2, comm=comm, precision=precision),
                build_operators(THIRD_ORDER),
                PowerSpectrum.default(),
                grid=grid,
            ).draw(5, 2)
            for comm in (MPI.COMM_WORLD, None)
        )
        unit = np.sqrt(np.diag(alone[0]))
        difference = np.abs((together - alone) / np.outer(unit, unit)).max()
        worst[precision] = float(np.max([worst.get(precision, 0), difference]))
if MPI.COMM_WORLD.rank == 0:
    print(json.dumps(worst))
