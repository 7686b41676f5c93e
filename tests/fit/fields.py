"""Mock fields for the tests of fits."""

import numpy as np

from fieldshift.forward import MODELS
from fieldshift.inference import PowerSpectrum
from fieldshift.lattice import Lattice
from fieldshift.operators import build_operators

KEPT = ["laplacian_delta", "delta2", "g2"]
GROWTH = 0.66
POWER = PowerSpectrum.default().grown(GROWTH)


def make_model(*, box=500, cutoff=0.1, ratio=1.2, kind="lagrangian", comm=None, **options):
    linear, data = (Lattice(box=box, cutoff=k, comm=comm) for k in (ratio * cutoff, cutoff))
    epsilon = POWER.variance(ratio * cutoff)
    return MODELS[kind](linear, data, build_operators(KEPT), epsilon=epsilon, **options)


def linear_field(lattice, number):
    return lattice.radial(lambda k: np.sqrt(POWER(k) / lattice.volume)) * lattice.white_noise(
        5, number
    )


def make_mock(model, number, truth, noise):
    """The data, and the linear field."""
    linear = linear_field(model.linear, number)
    eta = (noise / model.data.volume) ** 0.5 * model.data.white_noise(5, number, stream=1)
    return model(linear, model.scaled(truth)) + eta, linear
