"""What the campaign asks of every kind of study."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PrivateAttr,
    ValidationInfo,
    model_validator,
)

from fieldshift.campaign.job import Job, Record
from fieldshift.errors import unknown

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["AsList", "ConfigPath", "Settings", "Study"]


def _beside_config(path: Path, info: ValidationInfo) -> Path:
    return (info.context or {}).get("folder", Path.cwd()) / path.expanduser()


ConfigPath = Annotated[Path, AfterValidator(_beside_config)]
"""A path in a config: relative to the config file's folder."""

AsList = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
"""Lets one value stand for a list of one."""


class Settings(BaseModel):
    """A block of a config."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _only_known_keys(cls, block: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in block if isinstance(block, dict) else ():
            if key not in known and key not in cls.model_fields:
                raise ValueError(unknown("key", key, known))
        return block


class Study(Settings):
    """A named block under ``studies``."""

    title: str | None = None
    """Its heading in the report. Default: its name."""

    _cache: Path | None = PrivateAttr(None)

    def keeping_cache(self, folder: Path) -> Self:
        """The same study, with its results in ``folder``."""
        placed = type(self).model_construct(
            self.model_fields_set, **{name: getattr(self, name) for name in type(self).model_fields}
        )
        placed._cache = folder / "cache"
        return placed

    @property
    def cache(self) -> Path | None:
        """The folder that its jobs get as ``Context.cache``. Only they may write there."""
        return self._cache

    @abstractmethod
    def jobs(self) -> list[Job]:
        """The work to do. Quick, and the place where all bad input raises ``InputError``."""

    @abstractmethod
    def tables(self, records: Mapping[str, Record]) -> dict[str, pd.DataFrame]:
        """Aggregate the jobs' records. The table ``name`` becomes ``<study>/name.csv``."""

    def table_names(self) -> list[str]:
        """The keys of ``tables``, known from the settings alone. One job then makes them all."""
        return []

    def notes(self) -> list[str]:
        """Lines to show before any job starts, such as σ8 or the number of model calls."""
        return []

    def export(self, records: Mapping[str, Record], folder: Path) -> None:
        """Write the results that are not tables, such as chains for GetDist."""
