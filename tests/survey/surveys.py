"""Surveys like DESI's red and bright galaxies, through the Python API."""

from fieldshift.forward import MODELS
from fieldshift.inference import PowerSpectrum
from fieldshift.lattice import Lattice
from fieldshift.likelihood import Likelihood
from fieldshift.likelihood.noise import split_stochastic
from fieldshift.operators import build_operators

SECOND_ORDER = ["laplacian_delta", "delta2", "g2"]
CUBIC = ["delta3", "k3", "o_td", "delta_g2"]
DEFINE = {"delta4": "delta**4"}


def make_likelihood(
    *,
    box,
    cutoff=0.1,
    ratio=1,
    growth=0.66,
    noise=2500,
    kept=SECOND_ORDER,
    missing=(),
    model="lagrangian",
    refinement=1,
    precision="single",
    comm=None,
    **truth,
):
    power = PowerSpectrum.default().grown(growth)
    linear, data = (
        Lattice(box=box, cutoff=k, precision=precision, comm=comm) for k in (ratio * cutoff, cutoff)
    )
    (kept, kept_noise), (missing, missing_noise) = (
        split_stochastic(build_operators(names, DEFINE, stochastic=True))
        for names in (kept, missing)
    )
    forward = MODELS[model](
        linear,
        data,
        kept,
        missing=missing,
        redshift_space="f" in truth,
        epsilon=power.variance(ratio * cutoff),
        refinement=refinement,
    )
    return Likelihood(
        forward, power, noise=noise, truth={"b1": 2} | truth, kept=kept_noise, missing=missing_noise
    )
