"""What a study puts in the report.

Each kind has a function ``section(study, tables, records) -> Section``. Its first answer and its
first plot lead the page.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

__all__ = ["Plot", "Section", "Table"]


@dataclass(frozen=True)
class Table:
    """Shown on the page, and written as CSV and LaTeX. All its text is plain text.

    A column named ``error``, ``… error`` or ``error of …`` is that of the column before it, whose
    values are then shown rounded to it.
    """

    name: str
    title: str
    caption: str
    frame: pd.DataFrame
    headline: bool = False
    """Whether it is also printed in the terminal, and comes first on the page."""
    digits: int = 4
    """Significant digits shown."""
    symbols: Mapping[str, str] = field(default_factory=dict)
    """LaTeX mathematics for cells and column names. One that needs a package is not used."""


@dataclass(frozen=True)
class Plot:
    """Shown on the page, and written as PDF."""

    name: str
    title: str
    caption: str
    figure: Figure


@dataclass(frozen=True)
class Section:
    answers: list[str] = field(default_factory=list)
    """Plain sentences: which shifts matter, in σ, and how far each can be trusted."""
    tables: list[Table] = field(default_factory=list)
    plots: list[Plot] = field(default_factory=list)
