"""Mocks, Y and full fits, side by side with their yardsticks. Needs an idle machine.

python benchmarks/mocks.py [pair | fit | scaling | interfaces]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from math import log
from pathlib import Path

import numpy as np
import yaml
from harness import ONE_THREAD, baseline

from fieldshift.campaign.local import run_study
from fieldshift.inference import PowerSpectrum
from fieldshift.inference.realization import LatticeTerms
from fieldshift.lattice import Lattice
from fieldshift.operators import THIRD_ORDER, build_operators
from fieldshift.posterior import ForwardModel, LeadingOrder, Posterior, fit_coefficients

TRUTH = {"f2": 1, "delta2": 0.2, "g2": -0.3}


def seconds(function, *arguments, **options):
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def second_order(box, cutoff, growth):
    lattice = Lattice(box=box, cutoff=cutoff)
    return ForwardModel(lattice, build_operators(TRUTH), PowerSpectrum.default().grown(growth))


def fit_seconds(box, realization):
    """From nothing: the lattice, its programs and the mock are counted."""

    def fit():
        model = second_order(box, 0.1, 0.3)
        galaxies = model(model.linear_field(1, realization), TRUTH)
        fit_coefficients(Posterior(model, galaxies, realization=realization), list(TRUTH))

    return seconds(fit)


def pair():
    """A pair of second-order mocks with their Y, against the nine operators' data term."""
    print("| L, Λ | Pair with Y | Nine operators | Ratio |\n" + "|---" * 4 + "|")
    for box, cutoff in (1500, 0.1), (2000, 0.2):
        model = second_order(box, cutoff, 0.03)
        nine = LatticeTerms(
            model.lattice, build_operators(THIRD_ORDER), model.power, jacobian=False
        )
        draws = LeadingOrder(model, TRUTH, 2).paired_y, nine.draw
        mocks, operators = np.min([[seconds(d, 1, n) for d in draws] for n in range(5)], axis=0)
        print(f"| {box}, {cutoff} | {mocks:.3g} s | {operators:.3g} s | {mocks / operators:.2f} |")


def fit():
    """Three coefficients from 135,000 modes at growth 0.3, against the plain baseline."""
    plain = baseline(draws=2)["seconds"]
    times = [fit_seconds(2000, number) for number in range(3)]
    print(f"Fits: {', '.join(f'{each:.3g} s' for each in times)}. Baseline: {plain:.3g} s.")
    print(f"The slowest fit takes {max(times) / plain:.2f} baseline realizations.")


def scaling():
    """The same fit in boxes of other sizes."""
    fit_seconds(600, 0)  # loads the compiled kernels
    print("| L | Modes | Fit | µs / (N ln N) |\n" + "|---" * 4 + "|")
    for box in (1000, 1400, 2000, 2800):
        modes, taken = Lattice(box=box, cutoff=0.1).mode_count, fit_seconds(box, 3)
        print(f"| {box} | {modes} | {taken:.3g} s | {1e6 * taken / modes / log(modes):.1f} |")


def interfaces():
    """One study through Python on one core, and through the workflow on all."""
    common = {"kind": "mocks", "growth": 0.05, "cutoff": 0.13, "b1": 1.7, "realizations": 8}
    cubic = TRUTH | {"k3": 0.4, "o_td": -0.2, "s_grad_g2": 0.3}
    blocks = {
        "second order, L = 430": {"box": 430, "truth": TRUTH, "kept": ["f2", "g2"]},
        "second order, L = 3100": {"box": 3100, "truth": TRUTH, "kept": ["f2", "g2"]},
        "third order, L = 1170": {"box": 1170, "truth": cubic, "kept": ["k3", "s_grad_g2"]},
    }
    print("| Study | Python | Workflow |\n" + "|---" * 3 + "|")
    for name, block in blocks.items():
        with tempfile.TemporaryDirectory() as folder:
            config = Path(folder) / "config.yaml"
            config.write_text(yaml.safe_dump({"studies": {"timed": common | block}}))
            command = [sys.executable, "-m", "fieldshift", "run", config]
            options = {"check": True, "capture_output": True, "env": ONE_THREAD}
            python = seconds(run_study, common | block)
            workflow = seconds(subprocess.run, command, **options)
        print(f"| {name} | {python:.3g} s | {workflow:.3g} s |")


PARTS = {part.__name__: part for part in (pair, fit, scaling, interfaces)}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("part", nargs="?", choices=PARTS)
chosen = parser.parse_args().part
for part in [PARTS[chosen]] if chosen else PARTS.values():
    print(f"\n{part.__doc__}\n")
    part()
