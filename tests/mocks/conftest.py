import pytest

from fieldshift.inference import PowerSpectrum
from fieldshift.lattice import Lattice
from fieldshift.operators import build_operators
from fieldshift.posterior import ForwardModel


@pytest.fixture(scope="session")
def make_model():
    """A model of the named operators at Λ = 0.1."""

    def make(names, *, box, growth, precision="single", subtract="none", define=None):
        lattice = Lattice(box=box, cutoff=0.1, precision=precision)
        power = PowerSpectrum.default().grown(growth)
        return ForwardModel(lattice, build_operators(names, define), power, subtract=subtract)

    return make
