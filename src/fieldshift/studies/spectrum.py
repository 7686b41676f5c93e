"""The keys that give a field-level study its linear spectrum, and the checks on what they give."""

from functools import cached_property
from pathlib import Path
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveFloat, model_validator

from fieldshift.campaign.cosmology import camb_power
from fieldshift.campaign.spectra import PowerTable, read_power_table
from fieldshift.campaign.study import ConfigPath, Settings, Study
from fieldshift.errors import InputError, about
from fieldshift.inference import PowerSpectrum

__all__ = ["SpectrumSettings"]

LOWEST_SIGMA8, HIGHEST_SIGMA8 = 0.05, 3
AGREEMENT = 0.01
"""Between a table's σ8 and the one that a study states."""


class PowerFile(Settings):
    file: ConfigPath
    k: NonNegativeInt | str | None = None
    p: NonNegativeInt | str | None = None
    rescale: bool = False


_bare = BeforeValidator(lambda value: {"file": value} if isinstance(value, str | Path) else value)


class SpectrumSettings(Study):
    power: Annotated[PowerFile, _bare] | None = None
    cosmology: dict[str, int | float | bool | str] | None = None
    redshift: Annotated[float, Field(ge=0)] = 0
    sigma8: PositiveFloat | None = None
    growth: PositiveFloat = 1

    @model_validator(mode="after")
    def _one_spectrum(self) -> Self:
        if self.cosmology is not None and self.power:
            raise ValueError("give either `power` or `cosmology`, not both")
        if self.redshift and self.cosmology is None:
            raise ValueError("`redshift` needs `cosmology`; scale a tabulated spectrum by `growth`")
        if self.redshift and self.growth != 1:
            raise ValueError("`growth` would scale the spectrum at `redshift` a second time")
        if self.power and self.power.rescale and not self.sigma8:
            raise ValueError("`rescale` needs `sigma8`, the value to rescale to")
        return self

    @cached_property
    def table(self) -> PowerSpectrum:
        """The rows as they were given, scaled to ``sigma8``, before ``growth``."""
        if self.power:
            table = PowerSpectrum(self._file.k, self._file.power)
            with about(self.power.file):
                return table.grown(self._scale_of_file(table, self.power.rescale))
        if self.cosmology is None:
            table = PowerSpectrum.default()
            return table.grown(self.sigma8 / table.sigma8) if self.sigma8 else table
        table = PowerSpectrum(*camb_power(self.cosmology, self.redshift))
        if self.sigma8:
            return table.grown(self.sigma8 / PowerSpectrum(*camb_power(self.cosmology, 0)).sigma8)
        if table.sigma8 > HIGHEST_SIGMA8 or table.sigma8 * (1 + self.redshift) < LOWEST_SIGMA8:
            raise InputError(
                f"cosmology: gives σ8 = {table.sigma8:.3g}. Check `As`, which is near 2.1e-9, "
                "or state `sigma8`"
            )
        return table

    @cached_property
    def _file(self) -> PowerTable:
        assert self.power
        return read_power_table(self.power.file, self.power.k, self.power.p)

    def _scale_of_file(self, table: PowerSpectrum, rescale: bool) -> float:
        """What the field is multiplied by. A σ8 that no universe has is no amplitude at all."""
        if self.growth != 1 and any(self._file.redshifts) and not rescale:
            raise InputError(
                f"its header gives z = {self._file.redshifts[-1]:g}, so `growth` would scale it a "
                "second time. Drop `growth` or, if it is at z = 0, label its column P(z=0)"
            )
        own = table.refined().sigma8
        is_plausible = LOWEST_SIGMA8 <= own <= HIGHEST_SIGMA8
        if not self.sigma8:
            if is_plausible:
                return 1
            raise InputError(
                f"its σ8 is {own:.3g}, outside {LOWEST_SIGMA8} to {HIGHEST_SIGMA8}. Check that it "
                "holds P(k), not a transfer function or k³P/2π²; if it does, state `sigma8`"
            )
        if table.k[-1] < 0.5:
            raise InputError("`sigma8` needs a table that reaches 0.5 h/Mpc; extend it")
        if is_plausible and not rescale and abs(own / self.sigma8 - 1) > AGREEMENT:
            raise InputError(
                f"its σ8 is {own:.4g}, but `sigma8` is {self.sigma8:g}. Check its units and its "
                "redshift, or scale it with `power: {file: FILE, rescale: true}`"
            )
        return self.sigma8 / own

    def notes(self) -> list[str]:
        sigma8 = self.table.refined().sigma8
        grown = "" if self.growth == 1 else f", and {sigma8 * self.growth:.3g} after growth"
        notes = [f"The spectrum has σ8 = {sigma8:.3f}{grown}."]
        if not self.power:
            return notes
        if (end := self.table.k[-1]) < 0.5:
            notes.append(f"That σ8 takes the default spectrum's shape beyond {end:.3g} h/Mpc.")
        if len(z := self._file.redshifts) == 1 and z[0] and not self.sigma8:
            notes.append(f"{self.power.file.name} is at z = {z[0]:g}, and so are the results.")
        return notes + self._file.notes
