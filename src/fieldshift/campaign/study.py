"""What the campaign asks of every kind of study."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationInfo

from fieldshift.campaign.job import Job, Record

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["ConfigPath", "Settings", "Study"]


def _beside_config(path: Path, info: ValidationInfo) -> Path:
    return (info.context or {}).get("folder", Path.cwd()) / path.expanduser()


ConfigPath = Annotated[Path, AfterValidator(_beside_config)]
"""A path in a config: relative to the config file's folder."""


class Settings(BaseModel):
    """A block of a config."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Study(Settings):
    """A named block under ``studies``."""

    code: ClassVar[tuple[str, ...]] = ()
    """The packages and modules whose source decides the tables, besides the kind's own."""

    @abstractmethod
    def jobs(self) -> list[Job]:
        """The work to do. Quick, and the place where all bad input raises ``InputError``."""

    @abstractmethod
    def tables(self, records: Mapping[str, Record]) -> dict[str, pd.DataFrame]:
        """Aggregate the jobs' records. The table ``name`` becomes ``<study>/name.csv``."""

    def notes(self) -> list[str]:
        """Lines to show before any job starts, such as σ8 or the number of model calls."""
        return []

    def export(self, records: Mapping[str, Record], folder: Path) -> None:
        """Write the results that are not tables, such as chains for GetDist."""
