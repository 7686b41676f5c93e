"""The jobs of a ``fit`` study, and the tables made from them."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fieldshift.campaign.fingerprint import fingerprint
from fieldshift.campaign.job import Job, Record
from fieldshift.errors import about
from fieldshift.files import write_whole
from fieldshift.forward import MODELS
from fieldshift.lattice import Lattice
from fieldshift.measurement.catalogues import require_catalogue
from fieldshift.measurement.grids import require_grid
from fieldshift.studies.fit.arrays import is_text, open_columns, open_grid
from fieldshift.studies.fit.settings import FitSettings

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["FitStudy"]

TASKS = "fieldshift.studies.fit.tasks"
# The time of a fit, in gradients, with an initial field and without; and that of the Fisher matrix.
KNOWN, UNKNOWN, FISHER_SECONDS = 25, 3000, 25
# Megabytes of a catalogue that are summed in a second.
READING_RATE = 60


class FitStudy(FitSettings):
    def jobs(self) -> list[Job]:
        reading = self._reading_job()
        return [reading, *(self._fit_job(cutoff, reading) for cutoff in self.cutoffs)]

    def table_names(self) -> list[str]:
        return ["fit", "spectra"]

    def tables(self, records: Mapping[str, Record]) -> dict[str, pd.DataFrame]:
        from fieldshift.studies.fit.tables import aggregate  # pandas is slow to import

        return aggregate(self, records)

    def export(self, records: Mapping[str, Record], folder: Path) -> None:
        from fieldshift.studies.fit.tables import survey_file

        write_whole(folder / "survey.yaml", survey_file(self, self.tables(records)["fit"]))

    def notes(self) -> list[str]:
        notes = super().notes()
        if self.initial_field and (self.noise or "noise" in self.priors):
            notes.append("With an initial field the noise is fitted freely, with no prior.")
        return notes

    def _reading_job(self) -> Job:
        """Reads the files once, for all cutoffs."""
        cutoffs = self.cutoffs[-1], self.linear_cutoffs[-1]
        inputs: dict[str, Any] = {
            "k": self.spectrum.k,
            "power": self.spectrum.power,
            "box": self.side,
            "cutoffs": cutoffs,
            "files": {key: source.model_dump() for key, source in self.files.items()},
            "window": self.window,
            "growth": self.growth,
            "conformal_hubble": self.conformal_hubble or 1,
        }
        data, linear = (Lattice(box=self.side, cutoff=cutoff) for cutoff in cutoffs)
        self._check_shapes(inputs["files"], data, linear)
        paths = [source.file for source in self.files.values()]
        megabytes = {path: path.stat().st_size / 2**20 for path in paths}
        text = sum(megabytes[path] for path in paths if is_text(path))
        return Job(
            "modes",
            f"{TASKS}:read",
            inputs | {"contents": fingerprint(paths)},
            memory_mb=500 + 2 * text + 200 * (2 * linear.extent + 1) ** 3 / 2**20,
            seconds=1 + sum(megabytes.values()) / READING_RATE,
            detail=f"{sum(megabytes.values()):.3g} MB of input",
            rule="fits",
        )

    def _check_shapes(self, files: dict[str, Any], data: Lattice, linear: Lattice) -> None:
        """Those that headers give. Text, and all values, are checked as they are read."""
        stored = {key: source for key, source in files.items() if not is_text(source["file"])}
        for key, lattice, window in ("field", data, self.window), ("initial_field", linear, "none"):
            if key in stored:
                shape = open_grid(**stored.pop(key)).shape
                with about(files[key]["file"]):
                    require_grid(lattice, shape, window)
        arrays = {k: open_columns(**s, positions=k == "catalogue") for k, s in stored.items()}
        if "catalogue" in arrays:
            with about(files["catalogue"]["file"]):
                require_catalogue(arrays.pop("catalogue"), **arrays)

    def _fit_job(self, cutoff: float, reading: Job) -> Job:
        linear_cutoff = self.cutoff_ratio * cutoff
        options: dict[str, Any] = {
            "redshift_space": self.survey.rate is not None,
            "epsilon": self.spectrum.variance(linear_cutoff),
        }
        own, finer = (
            MODELS[self.model].estimate_cost(
                self.operators,
                box=self.side,
                cutoff=linear_cutoff,
                data_cutoff=cutoff,
                refinement=refinement,
                ranks=self.ranks,
                **options,
            )
            for refinement in (1, 2)
        )
        inputs = self.inputs(cutoff, self.operators) | {
            "linear_cutoff": linear_cutoff,
            "model": self.model,
            "options": options,
            "centres": self.centres,
            "priors": self.priors,
        }
        if self.initial_field:
            task, seconds, other = "known", 1 + KNOWN * own.seconds, finer
            inputs["priors"] = {name: s for name, s in self.priors.items() if name != "noise"}
        else:
            task, seconds, other = "unknown", FISHER_SECONDS + UNKNOWN * own.seconds, own
            inputs |= {key: getattr(self, key) for key in ("noise", "accuracy", "tolerance")}
            inputs["precision"] = self.survey.precision_at(cutoff)
        return Job(
            f"fit-{cutoff!r}",
            f"{TASKS}:{task}",
            inputs,
            needs=(reading,),
            ranks=self.ranks,
            memory_mb=own.beside(other, self.ranks).memory_mb,
            seconds=seconds,
            detail=f"{own.grid} grid",
            rule="fits",
        )
