"""One cutoff of a survey study, side by side with the baseline's realization at L = 2000.

python benchmarks/survey.py [--cutoffs 0.1 0.2]

It needs an idle machine.

The checks of convergence and of the quoted errors are tests: pytest tests/survey --long -s
"""

import argparse
import time

from harness import baseline

from fieldshift.campaign.local import run_study

SURVEY = {
    "kind": "survey",
    "volume": 8e9,
    "growth": 0.66,
    "b1": 2,
    "noise": 2500,
    "cutoff_ratio": 1,
    "kept": ["laplacian_delta", "delta2", "g2"],
    "priors": {"laplacian_delta": 20},
}
MISSING = ["delta3", "delta_g2", "k3", "o_td"]


def timed(**settings):
    """The seconds of a whole study, its set-up included, and its mocks."""
    start = time.perf_counter()
    chains = run_study(SURVEY | settings).tables["chains"].iloc[0]
    return time.perf_counter() - start, f"{chains.mocks_all_rows} + {chains.mocks_one_row}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cutoffs", type=float, nargs="+", default=[0.1, 0.2])
    cutoffs = parser.parse_args().cutoffs
    # Numba's kernels are compiled once for each installation.
    timed(cutoff=0.1, missing=MISSING, simulation_box=320, accuracy=0.5)
    realization = baseline()["seconds"]
    print(f"A baseline realization takes {realization:.2f} s.")
    print("| k_max | Missing operators | Mocks | Seconds | Baseline realizations | Added by each |")
    print("|---|---|---|---|---|---|")
    for cutoff in cutoffs:
        one, mocks = timed(cutoff=cutoff, missing=MISSING[:1])
        print(f"| {cutoff} | 1 | {mocks} | {one:.1f} | {one / realization:.1f} | |")
        four, mocks = timed(cutoff=cutoff, missing=MISSING)
        added = (four / one - 1) / 3
        print(f"| {cutoff} | 4 | {mocks} | {four:.1f} | {four / realization:.1f} | {added:.1%} |")


if __name__ == "__main__":
    main()
