"""Time lattice realizations of the nine standard operators. Prints one line of JSON.

mpiexec -n 2 python benchmarks/realization.py --box 2000 [--jacobian] [--split]
python benchmarks/realization.py --released CHECKOUT     (a table, against version 0.1 there)
"""

import argparse
import json
import resource
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import harness

from fieldshift.inference import PowerSpectrum
from fieldshift.inference.ensemble import LatticeTerms
from fieldshift.lattice import Lattice, columns, planes, sheets
from fieldshift.lattice.grid import describe
from fieldshift.operators import THIRD_ORDER, build_operators

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--box", type=float, default=2000)
parser.add_argument("--cutoff", type=float, default=0.2)
parser.add_argument("--draws", type=int, default=2)
parser.add_argument("--precision", default="single")
parser.add_argument("--jacobian", action="store_true")
parser.add_argument("--split", action="store_true", help="also say where the time goes")
parser.add_argument("--released", type=Path)
parser.add_argument("--rounds", type=int, default=2)
args = parser.parse_args()

# The engine was tuned on the first five. The last two were picked afterwards.
BOXES = (2000, 0.2), (1000, 0.2), (1700, 0.13), (830, 0.33), (2450, 0.17), (1300, 0.1), (1500, 0.22)


def compare(box, cutoff):
    command = [sys.executable, __file__, "--box", str(box), "--cutoff", str(cutoff), "--draws", "3"]
    environments = (
        harness.ONE_THREAD | {"PYTHONPATH": str(args.released / "src")},
        harness.ONE_THREAD,
    )
    runs = [
        [
            harness.result(subprocess.Popen(command, stdout=subprocess.PIPE, env=e))
            for e in environments
        ]
        for _ in range(args.rounds)
    ]
    old, new = (min(each, key=lambda run: run["seconds"]) for each in zip(*runs, strict=True))
    cells = [f"{run['seconds']:.3g} s, {run['grid']}, {run['peak_mib']} MiB" for run in (old, new)]
    print(
        f"| {box}, {cutoff} | {' | '.join(cells)} | {old['seconds'] / new['seconds']:.2f} |",
        flush=True,
    )


if args.released:
    print("| L, Λ | Release | Now | Speed-up |\n|---|---|---|---|")
    for case in BOXES:
        compare(*case)
    sys.exit()

from mpi4py.MPI import COMM_WORLD as comm  # noqa: E402

# One rank's own time is not spoiled by other processes.
clock = time.process_time if comm.size == 1 else time.perf_counter


def nine_operators():
    return LatticeTerms(
        Lattice(box=args.box, cutoff=args.cutoff, comm=comm, precision=args.precision),
        build_operators(THIRD_ORDER),
        PowerSpectrum.default(),
        subtract=["delta3"],
        jacobian=args.jacobian,
    )


def best_seconds(terms):
    seconds = []
    for number in range(args.draws):
        comm.Barrier()
        start = clock()
        terms.draw(1, number)
        seconds.append(clock() - start)
    return min(seconds)


terms = nine_operators()
result = {"grid": describe(terms.program.grid.shape), "seconds": best_seconds(terms)}
peak_kib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
result["peak_mib"] = round(comm.allreduce(peak_kib) / 1024)
if args.split:
    spent = Counter()

    def timed(step, function):
        def call(*arguments):
            start = time.perf_counter()
            function(*arguments)
            spent[step] += (time.perf_counter() - start) / args.draws

        return call

    for step, module, names in (
        ("along x", columns, ["chunk_to_planes", "chunk_from_planes"]),
        ("along y", sheets, ["line_to_sheets", "line_from_sheets"]),
        ("along z, with the products", planes, ["through_real_space"]),
    ):
        for name in names:
            setattr(module, name, timed(step, getattr(module, name)))
    terms = nine_operators()
    terms.draw(1, 0)
    spent.clear()
    timed("all", best_seconds)(terms)
    whole = spent.pop("all")
    spent["everything else"] = whole - spent.total()
    result["split"] = {step: each / whole * result["seconds"] for step, each in spent.items()}
if comm.rank == 0:
    print(json.dumps(result))
