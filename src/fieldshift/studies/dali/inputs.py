"""What a ``dali`` study's config stands for: its parameters, data points, cuts and templates."""

from contextlib import nullcontext
from functools import cached_property
from typing import Any

import numpy as np

from fieldshift.dali.covariance import hartlap_factor
from fieldshift.dali.formulas import find_name
from fieldshift.dali.parameters import ParameterSpace
from fieldshift.errors import InputError, about
from fieldshift.studies.dali import datasets, readers
from fieldshift.studies.dali.cobaya_model import Description
from fieldshift.studies.dali.datasets import DataSet
from fieldshift.studies.dali.settings import ALL, DaliSettings
from fieldshift.studies.dali.setup import space_of

__all__ = ["DaliInputs"]


class DaliInputs(DaliSettings):
    @cached_property
    def described(self) -> Description:
        """What the Cobaya input holds, if there is one."""
        if not self.cobaya:
            return Description({}, [], [], {}, {}, {})
        wanted = [*self.parameters, *(each.parameter or "" for each in self.systematics.values())]
        given = {n: x.fiducial for n, x in self.parameters.items() if x.fiducial is not None}
        return datasets.describe_cobaya(self.folder, self.cobaya[1], wanted, given, not self.probes)

    @cached_property
    def datasets(self) -> list[DataSet]:
        found, forecast = [], self.data == "fiducial"
        listed = {name: (probe, probe.parameters) for name, probe in self.probes.items()}
        for name, (keys, taken) in ({"": (self, None)} if self.model else listed).items():
            own = [x for n, x in self.vectors.items() if (self.systematics[n].probe or "") == name]
            hint = len(own[0]) if own else None
            with about(f"probes.{name}") if name else nullcontext():
                found.append(datasets.read_dataset(name, keys, taken, hint=hint, forecast=forecast))
        if self.cobaya:
            found.append(datasets.cobaya_dataset(self.cobaya[1], self.described, forecast=forecast))
        return found

    @cached_property
    def space_inputs(self) -> dict[str, Any]:
        """The parameters and all that is known of them, as a job's inputs."""
        blocks = {name: dict(block) for name, block in self.described.parameters.items()}
        for name, block in self.parameters.items():
            own = block.model_dump(exclude={"label"}, exclude_unset=True, exclude_none=True)
            if name in self.described.derived and not own:
                continue
            if "fiducial" not in blocks.setdefault(name, {}) | own:
                raise InputError(f"parameters.{name}: needs a fiducial value")
            blocks[name] |= own
        for each in blocks.values():
            ends = each.get("bounds", (None, None))
            each["bounds"] = [end if end is None or np.isfinite(end) else None for end in ends]
        priors = [(*readers.read_prior(p, blocks), getattr(p, "mean", {})) for p in self.priors]
        return {
            "parameters": blocks,
            "priors": priors,
            "constraints": self.constraints,
            "derived": {name: block.formula for name, block in self.derived.items()},
            "computed": self.described.derived,
        }

    @cached_property
    def space(self) -> ParameterSpace:
        return space_of(self.space_inputs)

    @cached_property
    def labels(self) -> dict[str, str]:
        """In LaTeX, for the parameters that have one."""
        blocks: list[tuple[str, Any]] = [*self.parameters.items(), *self.derived.items()]
        own = {name: block.label for name, block in blocks if block.label}
        labels = {}
        for name, text in (self.described.labels | own).items():
            if _is_mathematics(label := " ".join(str(text).strip("$ ").split())):
                labels[name] = label
            elif name in own:
                raise InputError(
                    f"the label of {name}, {text}, is no LaTeX that Matplotlib can set"
                )
        return labels

    @cached_property
    def vectors(self) -> dict[str, np.ndarray]:
        return {
            name: readers.read_vector(source, block.column)
            for name, block in self.systematics.items()
            for source in (block.template, block.contaminated)
            if source is not None
        }

    @property
    def observed(self) -> bool:
        return any(each.data is not None for each in self.datasets)

    @property
    def points(self) -> int:
        return sum(each.size for each in self.datasets)

    def rows(self, probe: str | None) -> slice:
        """The data points of a probe, or of one of Cobaya's likelihoods. None is all of them."""
        spans, start = {}, 0
        for each in self.datasets:
            for name, rows in ({each.name: slice(0, each.size)} | each.pieces).items():
                spans[name] = slice(start + rows.start, start + rows.stop)
            start += each.size
        if probe is None:
            return slice(0, start)
        if self.model:
            raise InputError("`probe` needs a study with `probes` or `cobaya`")
        return [*spans.values()][find_name(probe, list(spans), "probe")]

    def scales_in(self, probe: str | None = None) -> tuple[str, np.ndarray]:
        """The one kind of scale that some data points have, and theirs; NaN for the others."""
        found = {}
        for kind in dict.fromkeys(kind for each in self.datasets for kind in each.scales):
            every = [each.scales.get(kind, np.full(each.size, np.nan)) for each in self.datasets]
            if not np.isnan(values := np.concatenate(every)[self.rows(probe)]).all():
                found[kind] = values
        if len(found) != 1:
            raise InputError(
                f"one cut can't be in both {' and '.join(found)}; choose one under `scales`, and "
                "say `scales: none` for probes that it leaves whole"
                if found
                else "no data point has a scale; give `scales`"
            )
        return found.popitem()

    @property
    def seeks_cut(self) -> bool:
        return bool(self.requirement) and any(each.scales for each in self.datasets)

    @cached_property
    def masks(self) -> dict[str, np.ndarray | None]:
        """The data points of each scale cut."""
        masks: dict[str, np.ndarray | None] = {ALL: None}
        for name, cut in self.cuts.items():
            with about(f"cuts.{name}"):
                masks[name] = kept = np.ones(self.points, dtype=bool)
                own = kept[self.rows(cut.probe)]
                scales = self.scales_in(cut.probe)[1] if cut.scales else None
                own &= readers.read_cut(cut, len(own), scales, may_be_empty=len(own) < len(kept))
        return masks

    def check(self) -> None:
        """All that can be known to be wrong without calling the model."""
        names, arguments = self.space.reported_names, self.space.argument_names
        groups = self.requirement.groups if self.requirement else []
        for key, listed in (
            ("requirement", groups),
            ("pairs", self.pairs),
            ("interest", [[name] for name in self.interest]),
        ):
            for group in listed:
                with about(key):
                    found = {find_name(name, names, "free or derived parameter") for name in group}
                    if len(found) < len(group):
                        raise InputError(
                            f"a pair needs two different parameters, not {group[0]} twice"
                        )
        for each in self.datasets:
            for name in each.model.parameters or ():
                with about(f"probes.{each.name}"):
                    find_name(name, arguments)
            if each.simulations and isinstance(each.covariance, np.ndarray):
                hartlap_factor(each.simulations, each.covariance)
        for name, block in self.systematics.items():
            with about(f"systematics.{name}"):
                self.rows(block.probe)
                if block.parameter:
                    find_name(block.parameter, arguments)
        if not (self.systematics or self.observed):
            raise InputError("needs `systematics`, or `data` to fit")
        if self.mcmc and ("mean" not in self.estimators or self.mcmc.walkers < 2 * self.space.size):
            raise InputError("mcmc needs `mean` among the estimators, and two walkers a parameter")
        _ = self.labels
        if all(each.size for each in self.datasets):
            self.check_lengths()

    def check_lengths(self) -> None:
        """What needs the number of each probe's data points."""
        for name, vector in self.vectors.items():
            block = self.systematics[name]
            rows, source = self.rows(block.probe), block.template or block.contaminated
            if len(vector) != (size := rows.stop - rows.start):
                whose = block.probe or "all probes together, with no `probe` named,"
                raise InputError(
                    f"{datasets.named(source, f'the systematic {name!r}')} has {len(vector)} "
                    f"values, but {self.datasets[0].source if self.model else whose} is for "
                    f"{size} data points"
                )
        _ = self.masks, self.seeks_cut and self.scales_in()


def _is_mathematics(label: str) -> bool:
    from matplotlib.mathtext import MathTextParser  # slow to import

    try:
        return "$" not in label and bool(label and MathTextParser("path").parse(f"${label}$"))
    except (ValueError, RecursionError):
        return False
