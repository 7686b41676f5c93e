"""What the benchmarks share: child processes on MPI ranks, and the plain baseline."""

import json
import os
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

HERE = Path(__file__).parent
POWER = files("fieldshift.inference") / "linear_power.txt"
ONE_THREAD = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def start(script, *arguments, ranks=1):
    command = ["mpiexec", "-n", ranks, sys.executable, "-m", "mpi4py", script, *arguments]
    return subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, env=ONE_THREAD)


def result(process):
    """The line of JSON that a child prints."""
    output, _ = process.communicate()
    if process.returncode:
        raise SystemExit(f"{' '.join(process.args)} failed")
    return json.loads(output)


def baseline(box=2000, cutoff=0.2, *, ranks=1, draws=2):
    """The best ``seconds`` of its draws, its ``peak_mib`` over all ranks, and its ``grid``."""
    options = ["--box", box, "--cutoff", cutoff, "--draws", draws]
    return result(start(HERE / "baseline" / "plain_gram.py", POWER, *options, ranks=ranks))
