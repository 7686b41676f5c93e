"""Field-level speed and memory, side by side with the plain baseline. Needs an idle machine.

python benchmarks/field.py [boxes | terms | scaling] [--runs 5] [--case BOX CUTOFF]...
python benchmarks/field.py shifts --released CHECKOUT [--draws 24] [--case BOX CUTOFF]...
"""

import argparse
import json
import subprocess
import sys
import time
from math import log
from pathlib import Path

import numpy as np
from harness import HERE, ONE_THREAD, baseline, result, start

from fieldshift.inference import PowerSpectrum, lattice_fisher, omission_shifts, quadrature_fisher
from fieldshift.lattice import Lattice
from fieldshift.operators import THIRD_ORDER, build_operators


def launch(box, cutoff=0.2, *options, ranks=1):
    return start(HERE / "realization.py", "--box", box, "--cutoff", cutoff, *options, ranks=ranks)


def best_of_interleaved(runs, **contenders):
    rounds = [{name: run() for name, run in contenders.items()} for _ in range(runs)]
    return [min((r[name] for r in rounds), key=lambda r: r["seconds"]) for name in contenders]


def boxes(args):
    """The nine operators with their data term."""
    print("| L, Λ | Ranks | Baseline | fieldshift | Speed-up | Peak memory |\n" + "|---" * 6 + "|")
    for box, cutoff in args.case or [(2000, 0.2), (1000, 0.2)]:
        for ranks in (1, 2):
            plain, fast = best_of_interleaved(
                args.runs,
                plain=lambda b=box, c=cutoff, r=ranks: baseline(b, c, ranks=r),
                fast=lambda b=box, c=cutoff, r=ranks: result(launch(b, c, ranks=r)),
            )
            print(
                f"| {box:g}, {cutoff:g} | {ranks} | {plain['seconds']:.3g} s, {plain['grid']}³ "
                f"| {fast['seconds']:.3g} s, {fast['grid']} "
                f"| {plain['seconds'] / fast['seconds']:.1f} "
                f"| {fast['peak_mib']} of {plain['peak_mib']} MiB |",
                flush=True,
            )


def quadrature():
    begin = time.perf_counter()
    operators = build_operators(THIRD_ORDER)
    fisher = quadrature_fisher(operators, PowerSpectrum.default(), box=2000, cutoff=0.2)
    seconds = time.perf_counter() - begin
    reference = json.loads((HERE.parent / "tests" / "field" / "field_values.json").read_text())
    matrices, shifts = reference["third_order_all_subtracted"], reference["shifts"]
    unit = np.sqrt(np.outer(*[np.diag(matrices["data_term"])] * 2))
    misses = [
        (getattr(fisher, term).mean(axis=0) / 2000**3 - matrices[term]) / unit
        for term in ("data_term", "jacobian_term")
    ]
    own = omission_shifts(fisher, kept=shifts["kept"], missing=shifts["missing"])["shift"]
    expected = np.ravel(shifts["standard_operators_both_terms_all_subtracted"])
    return {"seconds": seconds, "A": np.abs(misses).max(), "shifts": (own - expected).abs().max()}


def terms(args):
    """Both terms of A, against the baseline's data term alone."""
    plain, both, exact = best_of_interleaved(
        args.runs,
        plain=baseline,
        both=lambda: result(launch(2000, 0.2, "--jacobian")),
        exact=quadrature,
    )
    print(f"baseline, data term: {plain['seconds']:.3g} s")
    for name, run in (("lattice", both), ("quadrature", exact)):
        print(f"{name}, both terms: {run['seconds'] / plain['seconds']:.2f} of that; {run}")


def table1(args):
    """The shifts of Table 1 from the complete A, as JSON. It runs under either version."""
    ((box, cutoff),), names = args.case, list(THIRD_ORDER)
    operators, power = build_operators(names), PowerSpectrum.default()
    lattice_fisher(operators, power, Lattice(box=box, cutoff=cutoff), realizations=1)  # compiles
    begin = time.process_time()
    fisher = lattice_fisher(
        operators, power, Lattice(box=box, cutoff=cutoff), realizations=args.draws
    )
    seconds = time.process_time() - begin
    rows = omission_shifts(fisher, kept=names[:5], missing=names[5:])
    print(json.dumps({"seconds": seconds, **rows[["shift", "error"]].to_dict("list")}))


def shifts(args):
    """CPU time × error² of those shifts, set-up included, against a checkout of 5c15aeb."""
    print(
        "| L, Λ | 5c15aeb: seconds, rms error | Now | Speed-up to an rms error | To the largest "
        "| For each shift: least, median | Largest gap, in errors |\n" + "|---" * 7 + "|"
    )
    for box, cutoff in args.case or [(1000, 0.2), (1370, 0.11), (640, 0.27)]:
        command = [sys.executable, __file__, "table1", "--case", box, cutoff, "--draws", args.draws]
        old, new = (
            result(
                subprocess.Popen(
                    list(map(str, command)),
                    stdout=subprocess.PIPE,
                    env=ONE_THREAD | {"PYTHONPATH": str(checkout / "src")},
                )
            )
            for checkout in (args.released, HERE.parent)
        )
        before, now = (run["seconds"] * np.square(run["error"]) for run in (old, new))
        gaps = np.subtract(old["shift"], new["shift"]) / np.hypot(old["error"], new["error"])
        cells = [
            f"{box:g}, {cutoff:g}",
            *(
                f"{r['seconds']:.3g}, {np.mean(np.square(r['error'])) ** 0.5:.2g}"
                for r in (old, new)
            ),
            f"{before.sum() / now.sum():.0f}",
            f"{before.max() / now.max():.0f}",
            f"{min(before / now):.1f}, {np.median(before / now):.0f}",
            f"{np.abs(gaps).max():.1f}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


def scaling(args):
    """Where the time goes, and how it changes with ranks and with the grid."""
    print("split:", result(launch(2000, 0.2, "--split", "--draws", args.runs + 1)))
    one, two, pair = best_of_interleaved(
        args.runs,
        one=lambda: result(launch(2000)),
        two=lambda: result(launch(2000, ranks=2)),
        pair=lambda: max(map(result, [launch(2000), launch(2000)]), key=lambda r: r["seconds"]),
    )
    print(f"two ranks: {one['seconds'] / two['seconds']:.2f} times as fast as one")
    print(f"two independent runs: {2 * one['seconds'] / pair['seconds']:.2f} times")
    for ranks in (1, 2, 4):
        print(
            f"{ranks} ranks: {result(launch(2000, ranks=ranks))['peak_mib'] / ranks:.0f} MiB each"
        )
    for box, size in ((1000, 128), (2000, 256), (4000, 512)):
        run = result(launch(box))
        print(f"L = {box}: {1e9 * run['seconds'] / size**3 / log(size, 2):.2f} ns N³ log2 N; {run}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (boxes, terms, scaling, shifts, table1)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--case", nargs=2, type=float, action="append")
    parser.add_argument("--released", type=Path, help="a checkout of 5c15aeb")
    parser.add_argument("--draws", type=int, default=24)
    arguments = parser.parse_args()
    if arguments.part == "shifts" and not arguments.released:
        parser.error("shifts needs --released")
    usual = ["boxes", "terms", "scaling"] + ["shifts"] * bool(arguments.released)
    for name in [arguments.part] if arguments.part else usual:
        parts[name](arguments)
