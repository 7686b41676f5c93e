"""The tasks of the toy kind. Files in the folder $TOY_SIGNALS make them wait or fail."""

import os
import time
from pathlib import Path

import numpy as np

from fieldshift.errors import InputError


def draw(inputs, context):
    """Each draw's mean of 100 normal numbers, summed over the ranks."""
    rank, size = (context.comm.rank, context.comm.size) if context.comm else (0, 1)
    means = []
    for index in context.draws:
        _obey(f"{index}", rank)
        numbers = np.random.default_rng([inputs["seed"], index]).normal(size=100)
        total = inputs["scale"] * inputs["weights"].sum() * numbers[rank::size].sum()
        means.append((context.comm.allreduce(total) if context.comm else total) / 100)
        context.progress(len(means), len(context.draws))
    return {"mean": np.array(means), "index": np.array(context.draws)}


def summarize(inputs, context):
    means = np.concatenate([record["mean"] for record in context.needs.values()])
    return {"largest": np.array(means.max()), "what": np.array(["the largest"])}


def _obey(draw, rank):
    if "TOY_SIGNALS" not in os.environ:
        return
    signals = Path(os.environ["TOY_SIGNALS"])
    if (signals / f"refuse-{draw}-{rank}").exists():
        raise InputError(f"rank {rank} refuses draw {draw}")
    if (signals / f"crash-{draw}-{rank}").exists():
        raise ZeroDivisionError("a bug")
    while (signals / f"hold-{draw}").exists():
        (signals / f"waiting-{rank}-{os.getpid()}").touch()
        time.sleep(0.02)
