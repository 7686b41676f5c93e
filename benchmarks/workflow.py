"""What the workflow costs around the science, beside the same commands of an earlier release.

git clone . ../released && git -C ../released checkout 5c15aeb
./run exec python benchmarks/workflow.py ../released
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from fieldshift.campaign.yamlfile import read_yaml

HERE = Path(__file__).parents[1]
TWO_PARAMETERS = {
    "kind": "dali",
    "model": "model.py:predict",
    "parameters": {"a": 1, "b": 2},
    "covariance": [0.01] * 3,
    "systematics": {"tilt": [0.01, 0.02, 0.03]},
}
MODEL = "def predict(theta):\n    a, b = theta\n    return [a**2, a * b, b]\n"


def seconds(checkout: Path, folder: Path, *options: str, afresh: bool) -> float:
    if afresh:
        shutil.rmtree(folder / "results", ignore_errors=True)
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "fieldshift", *options],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(checkout / "src")},
        check=True,
        capture_output=True,
    )
    return time.perf_counter() - start


def main(released: Path, root: Path, *, whole: bool) -> None:
    papers = read_yaml(released / "config.yaml")["studies"]
    many = papers["field_table1"] | {"methods": ["lattice"], "realizations": 10_000}
    checkouts = {"released": released.absolute(), "now": HERE}

    def compare(what: str, studies: dict, *options: str, repeats: int, afresh: bool) -> None:
        times = {name: [] for name in checkouts}
        for name in [*checkouts] * repeats:
            folder = root / name
            folder.mkdir(exist_ok=True)
            (folder / "config.yaml").write_text(json.dumps({"studies": studies}))
            (folder / "model.py").write_text(MODEL)
            times[name].append(seconds(checkouts[name], folder, *options, afresh=afresh))
        before, now = map(min, times.values())
        print(f"{what}: {now:.2f} s, against {before:.2f} s", flush=True)

    run = ("run", "config.yaml")
    compare("fieldshift --help", {}, "--help", repeats=5, afresh=False)
    compare("A dry run of 10,000 realizations", {"a": many}, *run, "-n", repeats=3, afresh=True)
    compare("A DALI study of two parameters", {"a": TWO_PARAMETERS}, *run, repeats=5, afresh=True)
    if whole:
        tiny = {"a": many | {"realizations": 2}, "b": papers["field_y3"] | {"realizations": 2}}
        compare("Filling the caches of kernels and plans", tiny, *run, repeats=1, afresh=True)
        compare("The release's default config", papers, *run, repeats=1, afresh=True)
        compare("The same again, with nothing to do", papers, *run, repeats=3, afresh=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("released", type=Path, help="a checkout of the release")
    parser.add_argument("--quick", action="store_true", help="leave out the default config")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(arguments.released, Path(scratch), whole=not arguments.quick)
