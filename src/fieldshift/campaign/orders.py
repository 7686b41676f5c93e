"""Batches packed into orders. An order is one Snakemake job, and so one start of Python and MPI."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fieldshift.campaign.batches import Batch
from fieldshift.campaign.machine import Machine
from fieldshift.files import slug

__all__ = ["Order", "pack"]

SHORTEST_SECONDS = 3
"""Less work than this is not worth a process of its own."""
LOCAL_SECONDS = 60
CLUSTER_SECONDS = 300
"""An order is filled to about this much wall time, since a scheduler's jobs are slow to start."""
MOST_ORDERS = 400
"""Past this many alike, orders grow instead, until they take ``LONGEST_SECONDS``."""
LONGEST_SECONDS = 4 * 3600


@dataclass(frozen=True)
class Order:
    rule: str
    """The Snakemake rule that runs it."""
    name: str
    study: str
    after: tuple[str, ...] = ()
    """The names of the orders that must finish first."""
    ranks: int = 1
    cores: int = 1
    memory_mb: float = 500
    seconds: float = 1
    """Estimated, on one core."""
    batches: Sequence[Batch] = ()
    call: tuple[str, Mapping[str, Any]] | None = None
    """Work other than batches: ``module:function`` and its keyword arguments."""

    @property
    def threads(self) -> int:
        return self.ranks * self.cores

    def minutes(self, attempt: int = 1) -> int:
        """The time to ask for: generous, as machines differ and ranks scale imperfectly."""
        return attempt * math.ceil(10 + 4 * self.seconds / self.threads / 60)

    def core_memory(self, attempt: int = 1) -> int:
        """The MB to ask for on each core, with room for each process's own libraries."""
        return attempt * math.ceil(500 + 1.3 * self.memory_mb / self.threads)

    def total_memory(self, attempt: int = 1) -> int:
        return self.threads * self.core_memory(attempt)


def pack(study: str, batches: Sequence[Batch], machine: Machine, *, prefix: str) -> list[Order]:
    """Orders for one study's batches, each after those that it needs."""
    alike = defaultdict(list)
    for batch in batches:
        ranks = machine.ranks(batch.job)
        alike[batch.depth, ranks, min(batch.job.cores, machine.cores // ranks)].append(batch)
    orders: list[Order] = []
    maker: dict[Path, str] = {}
    for (_, ranks, cores), group in sorted(alike.items()):
        for share in _shares(group, ranks * cores, machine):
            needed = (path for b in share for source in b.needs.values() for path, _ in source)
            order = Order(
                rule="mpi_batch" if ranks > 1 else "batch",
                name=f"{prefix}-{slug(study)}-{len(orders) + 1}",
                study=study,
                after=tuple(sorted({maker[path] for path in needed if path in maker})),
                ranks=ranks,
                cores=cores,
                memory_mb=max(batch.job.memory_mb for batch in share),
                seconds=sum(batch.seconds for batch in share),
                batches=share,
            )
            orders.append(order)
            maker.update((batch.path, order.name) for batch in share)
    return orders


def _shares(batches: list[Batch], threads: int, machine: Machine) -> list[list[Batch]]:
    """Runs of consecutive batches, about equal in time, and enough to keep the cores busy."""
    total = sum(batch.seconds for batch in batches) / threads
    longest = CLUSTER_SECONDS if machine.is_cluster else LOCAL_SECONDS
    longest = max(longest, min(LONGEST_SECONDS, math.ceil(total / MOST_ORDERS)))
    at_once = 1 if machine.is_cluster else machine.cores // threads
    count = at_once * math.ceil(total / (at_once * longest))
    count = max(1, min(count, int(total / SHORTEST_SECONDS)))
    shares, elapsed = defaultdict(list), 0.0
    for batch in batches:
        middle = elapsed + batch.seconds / threads / 2
        shares[min(count - 1, int(count * middle / (total or 1)))].append(batch)
        elapsed += batch.seconds / threads
    return list(shares.values())
