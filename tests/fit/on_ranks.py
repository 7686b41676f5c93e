"""Prints a fit to a grid, and a spectrum, from however many ranks it is run on."""

from fields import make_mock, make_model
from mpi4py import MPI

from fieldshift.likelihood.known import fit_known
from fieldshift.measurement import binned_spectra, grid_from_modes, modes_from_grid

model = make_model(comm=MPI.COMM_WORLD)
data, linear = make_mock(model, 0, {"b1": 2, "laplacian_delta": 20, "delta2": 1, "g2": 1}, 100)
grid = grid_from_modes(model.data, data)
fit = fit_known(model, modes_from_grid(model.data, grid), linear)
power = binned_spectra(model.data, data).power
if MPI.COMM_WORLD.rank == 0:
    print(*fit.values, *fit.sigma, *power, grid[1, 2, 3])
