"""The CPU time of a fit, in gradients of the same box, and of reading a catalogue.

python benchmarks/fit.py [--boxes 1000 2000] [--objects 1e7]
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import numpy as np

from fieldshift.forward import LagrangianModel
from fieldshift.inference import PowerSpectrum
from fieldshift.lattice import Lattice
from fieldshift.likelihood import Likelihood
from fieldshift.likelihood.known import fit_known
from fieldshift.likelihood.scoring import fit_unknown
from fieldshift.measurement import modes_from_catalogue
from fieldshift.operators import build_operators
from fieldshift.studies.fit.arrays import open_columns

CUTOFF, NOISE = 0.1, 2500
POWER = PowerSpectrum.default().grown(0.66)
KEPT = build_operators(["laplacian_delta", "delta2", "g2"])
TRUTH = {"b1": 2, "delta2": 0.3, "g2": -0.2}
PIECE = 10**6


def timed(function, *arguments, **options):
    start = time.process_time()
    result = function(*arguments, **options)
    return time.process_time() - start, result


def peak_mib():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def fits(box):
    """A row for each kind of fit, from a start that is 20% off in σ8."""
    lattice = Lattice(box=box, cutoff=CUTOFF)
    model = LagrangianModel(lattice, lattice, KEPT, epsilon=POWER.variance(CUTOFF))
    likelihood = Likelihood(model, POWER, noise=NOISE, truth=TRUTH)
    mock = likelihood.mock(1, 0)
    data, linear = (NOISE / box**3) ** 0.5 * mock.data, likelihood.amplitude * mock.linear
    theta = model.scaled(TRUTH)
    gradient = min(timed(lambda: model.value_and_vjp(linear, theta)[1](data))[0] for _ in range(5))
    unknown = {"centres": {"alpha": 0.8, "noise": NOISE}, "priors": {"laplacian_delta": 20}}
    for name, function, given, options in (
        ("known", fit_known, linear, {"centres": {"alpha": 0.8}}),
        ("unknown", fit_unknown, POWER, unknown | {"seed": 2}),
    ):
        seconds, fit = timed(function, model, data, given, **options)
        alpha = fit.doubt or f"{fit.values[0]:.3f} ± {fit.sigma[0]:.3f}"
        cost = f"{seconds:.2f} | {seconds / gradient:.0f} | {peak_mib():.0f}"
        yield f"| {box:g} | {name} | {alpha} | {cost} |"


def catalogue(count):
    with tempfile.TemporaryDirectory() as folder:
        path, random = Path(folder, "objects.npy"), np.random.default_rng(1)
        np.lib.format.open_memmap(path, "w+", np.float32, (count, 3))
        for first in range(0, count, PIECE):
            piece = np.load(path, "r+")[first : first + PIECE]
            piece[:] = random.uniform(0, 2000, piece.shape)
        lattice = Lattice(box=2000, cutoff=CUTOFF)
        seconds, _ = timed(modes_from_catalogue, lattice, open_columns(path))
    print(f"{count:.0e} objects take {seconds:.1f} s, and {peak_mib():.0f} MiB at the peak.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--boxes", type=float, nargs="*", default=[1000, 2000])
    parser.add_argument("--objects", type=float, default=1e7)
    options = parser.parse_args()
    catalogue(int(options.objects))
    next(fits(400))  # Numba's kernels are compiled once for each installation.
    print("| Box | Initial conditions | α | Seconds | Gradients | Peak MiB so far |")
    print("|---|---|---|---|---|---|")
    for box in options.boxes:
        for row in fits(box):
            print(row, flush=True)


if __name__ == "__main__":
    main()
