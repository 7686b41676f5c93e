"""report.html: one page that needs no other file, put together from the studies' manifests."""

import base64
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path

import jinja2

from fieldshift.campaign.results import PAGE, read_manifest
from fieldshift.files import write_whole

__all__ = ["write_page"]

MOST_ROWS = 300
"""Of a table on the page. Its files have them all."""


def write_page(*, folder: Path, studies: Sequence[str], stamp: str) -> None:
    def embedded(study: str, file: str) -> str:
        content = base64.b64encode((folder / study / file).read_bytes()).decode()
        return f"data:image/png;base64,{content}"

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = templates.get_template("page.html").render(
        studies={name: read_manifest(folder / name) for name in studies},
        stamp=stamp,
        version=metadata.version("fieldshift"),
        date=datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC"),
        embedded=embedded,
        most_rows=MOST_ROWS,
    )
    write_whole(folder / PAGE, page)
