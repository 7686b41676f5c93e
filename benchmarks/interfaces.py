"""Each kind of study, small and large, through each interface and beside what `plan` predicts.

python benchmarks/interfaces.py [--only survey fit] [--sizes small large] [--through Python]

All run on one core. Python makes the tables; the two commands make the figures and the report too.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import ONE_THREAD

from fieldshift.campaign.bundled import SNAKEFILE
from fieldshift.campaign.config import load_config
from fieldshift.campaign.machine import Machine
from fieldshift.campaign.plan import plan_studies
from fieldshift.forward import LagrangianModel
from fieldshift.inference import PowerSpectrum
from fieldshift.lattice import Lattice
from fieldshift.measurement import grid_from_modes
from fieldshift.report.plan import predicted_seconds

SECOND = ["laplacian_delta", "delta2", "g2"]
CUBIC = ["delta3", "k3", "o_td", "delta_g2"]
GROWTH, NOISE = 0.7, 1500
GALAXIES = {"growth": GROWTH, "b1": 1.7, "noise": NOISE, "priors": {"laplacian_delta": 20}}
SURVEY = {"kind": "survey", "volume": 5e9, "kept": SECOND, "missing": ["delta3"]} | GALAXIES
FIT = {"kind": "fit", "cutoff": 0.13, "cutoff_ratio": 1, "kept": SECOND, "field": "field.npy"}
KNOWN = FIT | {"growth": GROWTH, "initial_field": "linear.npy"}
CATALOGUE = {"field": None, "catalogue": "objects.npy"}
OPERATORS = {"kind": "operators", "kept": ["f3", "delta2_3"], "missing": CUBIC, "cutoff": 0.17}
MOCKS = {"kind": "mocks", "growth": 0.1, "cutoff": 0.1, "kept": ["f2", "delta2"]}
TRUTH = {"truth": {"f2": 1, "delta2": 0.4, "g2": -0.2}}
MODEL = """import numpy as np
ell = np.geomspace(20, 3000, {points})
def spectrum(theta):
    *shape, feedback = theta
    return np.exp(np.polyval(shape, np.log(ell / 300) / 3)) * (1 - feedback * (ell / 5e3) ** 2)
"""


def dali(parameters, points, **keys):
    """A safe scale cut for a spectrum with a polynomial shape."""
    return keys | {
        "kind": "dali",
        "model": "model.py:spectrum",
        "parameters": {f"p{n}": 0.1 for n in range(parameters)}
        | {"feedback": {"fiducial": 0, "fixed": True}},
        "covariance": [0.003] * points,
        "scales": {"ell": np.geomspace(20, 3000, points).tolist()},
        "systematics": {"baryons": {"parameter": "feedback"}},
        "requirement": {"pairs": [["p0", "p1"]]},
    }


STUDIES = {
    "survey": (
        SURVEY | {"cutoff": 0.12},
        SURVEY | {"cutoff": 0.17, "growth_rate": 0.8, "missing": [*CUBIC, "poisson_noise"]},
    ),
    "eulerian": (
        SURVEY | {"cutoff": 0.09, "model": "eulerian", "kept": SECOND[:2], "missing": ["g2"]},
        SURVEY | {"cutoff": 0.11, "model": "eulerian"},
    ),
    "fit": (KNOWN | {"box": 450}, KNOWN | CATALOGUE | {"box": 1700}),
    "unknown": (FIT | GALAXIES | {"box": 900},),
    "operators": (OPERATORS | {"box": 700}, OPERATORS | {"box": 2300}),
    "mocks": (MOCKS | TRUTH | {"box": 800}, MOCKS | TRUTH | {"box": 1500, "alpha_pairs": 2}),
    "dali": (dali(3, 30), dali(7, 300, estimators=["map", "mean"])),
}
PYTHON = "from fieldshift.campaign.local import run_config; run_config('config.yaml')"
COMMANDS = {
    "Python": ["-c", PYTHON],
    "fieldshift run": ["-m", "fieldshift", "run", "config.yaml", "--cores=1"],
    "snakemake": ["-m", "snakemake", "-s", SNAKEFILE, "--configfile=config.yaml", "--cores=1"],
}


def write_fields(study, folder):
    """A mock on a grid, its linear field, and objects that sample it if the study wants them."""
    box, rng = study["box"], np.random.default_rng(1)
    lattice, power = Lattice(box=box, cutoff=study["cutoff"]), PowerSpectrum.default()
    linear = lattice.radial(lambda k: np.sqrt(power(k) / box**3)) * lattice.white_noise(7, 0)
    model = LagrangianModel(lattice, lattice, {})
    galaxies = model(GROWTH * linear, model.scaled({"b1": GALAXIES["b1"]}))
    noise = (NOISE / box**3) ** 0.5 * lattice.white_noise(7, 1)
    np.save(folder / "linear.npy", grid_from_modes(lattice, linear))
    np.save(folder / "field.npy", grid_from_modes(lattice, galaxies + noise))
    if "catalogue" in study:
        density = (1 + grid_from_modes(lattice, galaxies, 200)).clip(0)
        cells = np.repeat(np.arange(200**3), rng.poisson(density).ravel())
        places = np.column_stack(np.unravel_index(cells, density.shape))
        np.save(folder / "objects.npy", (places + rng.random(places.shape) - 0.5) * box / 200 % box)


def predicted(folder):
    (plan,) = plan_studies(load_config(folder / "config.yaml"))
    return predicted_seconds(plan, plan.inventory.schedule(Machine.here(1)))


def timed(words, folder):
    shutil.rmtree(folder / "results", ignore_errors=True)
    start = time.perf_counter()
    done = subprocess.run([sys.executable, *words], cwd=folder, env=ONE_THREAD, capture_output=True)
    assert not done.returncode, done.stderr.decode()
    return time.perf_counter() - start


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=STUDIES, default=STUDIES)
    parser.add_argument("--sizes", nargs="+", default=["small", "large"])
    parser.add_argument("--through", nargs="+", choices=COMMANDS, default=list(COMMANDS))
    options = parser.parse_args()
    print(f"| Study | Plan | {' | '.join(options.through)} |")
    print("|---" * (2 + len(options.through)) + "|")
    for name in options.only:
        for size, study in zip(("small", "large"), STUDIES[name], strict=False):
            if size not in options.sizes:
                continue
            with tempfile.TemporaryDirectory() as scratch:
                folder = Path(scratch)
                (folder / "config.yaml").write_text(json.dumps({"studies": {name: study}}))
                if study["kind"] == "fit":
                    write_fields(study, folder)
                (folder / "model.py").write_text(
                    MODEL.format(points=len(study.get("covariance", "")))
                )
                times = [predicted(folder), *(timed(COMMANDS[c], folder) for c in options.through)]
                print(f"| {name}, {size} | {' | '.join(f'{t:.1f}' for t in times)} |", flush=True)
