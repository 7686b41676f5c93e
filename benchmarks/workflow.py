"""What the workflow costs around the science: ``./run exec python benchmarks/workflow.py``."""

import argparse
import contextlib
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

from fieldshift.campaign.config import load_config
from fieldshift.campaign.machine import Machine
from fieldshift.campaign.run import prepare_run
from fieldshift.campaign.store import read_facts

FIELDSHIFT = (sys.executable, "-m", "fieldshift")
RANKS = (1, 2) if Machine.here().has_mpi else (1,)
TABLE_1 = load_config().blocks["field_table1"] | {"methods": ["lattice"], "ranks": RANKS[-1]}


def seconds(folder: Path, *options: str, repeats: int = 1) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        subprocess.run([*FIELDSHIFT, *options], cwd=folder, check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    return min(times)


def project(root: Path, name: str, **changes: object) -> Path:
    folder = root / name
    folder.mkdir()
    (folder / "config.yaml").write_text(yaml.safe_dump({"studies": {"a": TABLE_1 | changes}}))
    return folder


def in_tasks(folder: Path) -> float:
    return sum(read_facts(path)["seconds"] for path in folder.glob("results/a/batches/*.h5"))


def job_start_up(root: Path, ranks: int) -> float:
    """From the launch of a job to its end, for two realizations of a tiny box."""
    folder = project(root, f"start-up {ranks}", box=200, realizations=2, ranks=ranks)
    machine, times = Machine.here(ranks), []
    launcher = [*shlex.split(machine.launcher), "-n", str(ranks)] if ranks > 1 else []
    for _ in range(4):  # the first fills the caches
        with prepare_run(load_config(folder / "config.yaml"), machine, afresh=True) as run:
            order = run.file(next(iter(run.orders)), "order")
            worker = [sys.executable, "-m", "fieldshift.campaign.worker", order, str(ranks), "1"]
            start = time.perf_counter()
            subprocess.run([*launcher, *worker], check=True)
            times.append(time.perf_counter() - start)
    return min(times)


def main(root: Path, realizations: int) -> None:
    print(f"fieldshift --help: {seconds(root, '--help', repeats=5):.2f} s")
    for ranks in RANKS:
        print(f"A whole job on a tiny box, {ranks} rank(s): {job_start_up(root, ranks):.2f} s")

    many = project(root, "many", realizations=10_000)
    print(f"Dry run, 10,000 realizations: {seconds(many, 'run', 'config.yaml', '-n'):.1f} s")

    for ranks in RANKS:
        options = ("run", "config.yaml", "--cores", str(ranks))
        seconds(project(root, f"warm {ranks}", realizations=2, ranks=ranks), *options)
        folder = project(root, f"timed {ranks}", realizations=realizations, ranks=ranks)
        wall, tasks = seconds(folder, *options), in_tasks(folder)
        print(
            f"{realizations} realizations at L = 2000 on {ranks} rank(s): {wall:.1f} s, of which "
            f"{tasks:.1f} s in tasks ({tasks / realizations:.3f} s each) and "
            f"{1 - tasks / wall:.0%} in all else, the report included"
        )
    print(f"A rerun with nothing to do: {seconds(folder, *options, repeats=3):.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--realizations", type=int, default=100)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        main(Path(scratch), arguments.realizations)
