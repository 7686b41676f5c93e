"""report.html: one page that needs no other file, put together from the studies' manifests."""

import base64
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path

import jinja2

from fieldshift.campaign.ledger import Ledger
from fieldshift.campaign.results import MANIFEST, PAGE, Product, read_manifest

__all__ = ["make_page"]

MOST_ROWS = 300
"""Of a table on the page. Its files have them all."""


def make_page(*, page: Product, studies: Sequence[str]) -> None:
    """Write the report on some studies, whose tables and figures are made."""
    folder = page.folder

    def described(study: str) -> dict:
        data = Ledger(folder / study).latest("tables").files
        return read_manifest(folder / study) | {"data": list(data)}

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
    html = templates.get_template("page.html").render(
        studies={name: described(name) for name in studies},
        version=metadata.version("fieldshift"),
        date=datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC"),
        embedded=embedded,
        most_rows=MOST_ROWS,
    )
    page.publish({PAGE: html.encode()}, [folder / study / MANIFEST for study in studies])
