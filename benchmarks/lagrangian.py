"""Time a value and gradient of the Lagrangian likelihood, against baseline/plain_lagrangian.py.

python benchmarks/lagrangian.py [--box 600 1000 2000] [--cutoff 0.1]     (the baseline needs JAX)
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import time

import numpy as np
from harness import HERE, ONE_THREAD, POWER, result, start

from fieldshift.forward import LagrangianModel
from fieldshift.lattice import Lattice
from fieldshift.operators import build_operators

# As in the baseline.
GROWTH, NOISE, BIASES = 0.66, 2500, {"b1": 2, "delta2": 0.3, "g2": -0.2}
GROWTH_RATE = 0.8


def measure(box, cutoff, calls, redshift_space, comm):
    lattice, table = Lattice(box=box, cutoff=cutoff, comm=comm), np.log(np.loadtxt(POWER)).T
    amplitude = lattice.radial(
        lambda k: GROWTH * np.exp(np.interp(np.log(k), *table) / 2) / box**1.5
    )
    kept = build_operators(["delta2", "g2"])
    options = {"redshift_space": redshift_space, "epsilon": lattice.sum_over_modes(amplitude**2)}
    model = LagrangianModel(lattice, lattice, kept, **options)
    theta = model.scaled(BIASES | ({"f": GROWTH_RATE} if redshift_space else {}))
    white, data = lattice.white_noise(1, 0), model(amplitude * lattice.white_noise(1, 1), theta)

    def potential_and_gradient():
        value, vjp = model.value_and_vjp(amplitude * white, theta)
        residual, precision = value - data, box**3 / NOISE
        potential = (lattice.gram(white, white) + precision * lattice.gram(residual, residual)) / 2
        return potential, white + amplitude * vjp(precision * residual)

    seconds = []
    for _ in range(1 + calls):
        began = time.perf_counter()
        potential_and_gradient()
        seconds.append(time.perf_counter() - began)
    cost = model.estimate_cost(kept, box=box, cutoff=cutoff, data_cutoff=cutoff, **options)
    peak_mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return {
        "grid": cost.grid,
        "seconds": min(seconds[1:]),
        "estimate": cost.seconds,
        "peak_mib": round(lattice.sum_over_ranks(peak_mib)),
    }


def on_one_core(script, *arguments):
    """JAX would otherwise take every core."""
    core = min(os.sched_getaffinity(0))
    command = list(map(str, ["taskset", "-c", core, sys.executable, script, *arguments]))
    return result(subprocess.Popen(command, stdout=subprocess.PIPE, env=ONE_THREAD))


def compare(box, cutoff, rounds):
    calls = max(5, round(20 * (100 / (box * cutoff)) ** 3))
    options = ["--box", box, "--cutoff", cutoff, "--calls", calls]
    runs = [
        (
            on_one_core(HERE / "baseline" / "plain_lagrangian.py", POWER, *options),
            on_one_core(__file__, *options, "--child"),
            on_one_core(__file__, *options, "--child", "--redshift-space"),
            result(start(__file__, *options, "--child", "--mpi", ranks=2)),
        )
        for _ in range(rounds)
    ]
    # The last round finds the kernels compiled, as every run but a user's first does.
    plain, real, *_ = runs[-1]
    slow, fast, redshift, two = np.min([[each["seconds"] for each in run] for run in runs], axis=0)
    print(
        f"| {box:g}, {cutoff:g} | {1e3 * slow:.3g} ms, {plain['particles']}³ "
        f"| {1e3 * fast:.3g} ms, {real['grid']} | {slow / fast:.1f} "
        f"| {real['peak_mib']} against {plain['peak_mib']} | {redshift / fast:.2f} "
        f"| {fast / two:.2f} | {real['estimate'] / fast:.2f} |",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--box", type=float, nargs="+", default=[600, 1000, 2000, 770, 1450])
    parser.add_argument("--cutoff", type=float, default=0.1)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--calls", type=int, help=argparse.SUPPRESS)
    for flag in "--child", "--redshift-space", "--mpi":
        parser.add_argument(flag, action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        world = None
        if args.mpi:
            from mpi4py.MPI import COMM_WORLD as world
        measured = measure(args.box[0], args.cutoff, args.calls, args.redshift_space, world)
        if not (world and world.rank):
            print(json.dumps(measured))
    else:
        print(
            "| L, k_max | Baseline | fieldshift | Speed-up | Peak memory, MiB "
            "| Redshift space over real | Speed-up on two ranks | Estimate over time |"
        )
        print("|---" * 8 + "|")
        for box in args.box:
            compare(box, args.cutoff, args.rounds)
