"""Run under MPI: every task's largest difference from its one-rank result, as JSON."""

import json
import pkgutil
from pathlib import Path

import numpy as np
from mpi4py import MPI

from fieldshift.campaign.config import load_study
from fieldshift.campaign.job import Context

common = {"kind": "mocks", "growth": 0.1, "box": 250, "cutoff": 0.1, "precision": "double"}
second = {"laplacian_delta": 5, "f2": 1, "delta2": 0.2, "g2": -0.3}
blocks = [
    {"truth": second | {"o_td": 1}, "kept": "o_td"},
    {"truth": second, "kept": ["delta", "laplacian_delta"]},
    {"truth": second, "kept": ["f2", "delta2"], "alpha_pairs": 2, "precision": "single"},
    {"truth": second, "kept": "delta2", "fits": 1, "probes": 2, "curvatures": 1, "sweep": 0.3},
]
blocks.append(blocks[-1] | {"precision": "single"})
worst = {}
for block in blocks:
    study = load_study(common | block)
    for job in study.jobs():
        together, alone = (
            pkgutil.resolve_name(job.task)(job.inputs, Context(comm, 1, range(1), {}, Path()))
            for comm in (MPI.COMM_WORLD, None)
        )
        for name in set(alone) - {"note"}:
            difference = np.abs(together[name] - alone[name]).max() / np.abs(alone[name]).max()
            worst[study.precision] = float(np.max([worst.get(study.precision, 0), difference]))
if MPI.COMM_WORLD.rank == 0:
    print(json.dumps(worst))
