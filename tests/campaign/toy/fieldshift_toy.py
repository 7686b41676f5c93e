"""A kind of study that costs nothing, for testing the campaign around it."""

from typing import Literal

import numpy as np
import pandas as pd

from fieldshift.campaign.job import Job
from fieldshift.campaign.study import ConfigPath, Study
from fieldshift.campaign.textfiles import read_table
from fieldshift.report.content import Section, Table


class ToyStudy(Study):
    kind: Literal["toy"]
    scale: float | list[float] = 1.0
    weights: ConfigPath | None = None
    realizations: int = 8
    ranks: int = 1
    seed: int = 1
    seconds: float = 0.01
    memory_mb: float = 100
    label: str = "mean"

    def jobs(self):
        weights = read_table(self.weights).values if self.weights else np.ones(1)
        ensembles = tuple(
            Job(
                label=f"scale {scale}",
                task="toy_task:draw",
                inputs={"scale": scale, "seed": self.seed, "weights": weights},
                code=(),
                draws=self.realizations,
                ranks=self.ranks,
                seconds=self.seconds,
                memory_mb=self.memory_mb,
                detail="100 numbers",
            )
            for scale in np.atleast_1d(self.scale).tolist()
        )
        return [*ensembles, Job("summary", "toy_task:summarize", {}, (), ensembles, seconds=0.01)]

    def tables(self, records):
        draws = [pd.DataFrame(record) for label, record in records.items() if label != "summary"]
        summary = {"name": [self.label], "largest": [float(records["summary"]["largest"])]}
        return {"draws": pd.concat(draws, ignore_index=True), "summary": pd.DataFrame(summary)}

    def export(self, records, folder):
        (folder / "extra").mkdir()
        (folder / "extra" / "what.txt").write_text(records["summary"]["what"][0])


def section(study, tables, records):
    table = Table("summary", f"The {study.label}", "A caption.", tables["summary"], headline=True)
    return Section(answers=[f"{study.label} is fine."], tables=[table])
