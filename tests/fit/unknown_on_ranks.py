"""Prints a fit with an unknown linear field, from however many ranks it is run on."""

from fields import KEPT, POWER, make_mock, make_model
from mpi4py import MPI

from fieldshift.likelihood.scoring import fit_unknown

model = make_model(box=620, ratio=1, comm=MPI.COMM_WORLD)
data, _ = make_mock(model, 0, {"b1": 2}, 2500)
options = {"priors": dict.fromkeys(KEPT, 0), "accuracy": 0.3, "tolerance": 0.5}
fit = fit_unknown(model, data, POWER, centres={"noise": 2500}, **options)
if MPI.COMM_WORLD.rank == 0:
    print(*fit.values, *fit.sigma)
