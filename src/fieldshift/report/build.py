"""From a study's stored batches to its tables, its figures and its part of the page."""

import io
import json
import pkgutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import yaml

from fieldshift.campaign import results, store
from fieldshift.campaign.config import kind_of, load_study
from fieldshift.files import slug, write_whole
from fieldshift.report.content import Plot, Section, Table
from fieldshift.report.formats import flat, to_cells, to_latex
from fieldshift.report.style import styled

__all__ = ["build_study", "write_section"]

DOTS_PER_INCH = 150


def build_study(
    *,
    block: Mapping[str, Any],
    config_folder: Path,
    sources: Mapping[str, store.Source],
    folder: Path,
    stamp: str,
    notes: Sequence[str],
) -> None:
    """Write everything in a study's folder but its batches. The manifest comes last."""
    study = load_study(block, config_folder)
    records = {label: store.join(source) for label, source in sources.items()}
    tables, written = results.aggregate(study, records, folder)
    describe = pkgutil.resolve_name(kind_of(block).section)
    with styled():
        section = write_section(describe(study, tables, records), folder)
    data = [str(path.relative_to(folder)) for path in written]
    shown = [item["files"].values() for item in (*section["tables"], *section["plots"])]
    manifest = {
        "format_version": store.FORMAT,
        "stamp": stamp,
        "files": [*data, *(name for names in shown for name in names)],
        "data": data,
        "kind": block["kind"],
        "notes": notes,
        "settings": yaml.safe_dump(
            json.loads(json.dumps(block, default=str)),
            sort_keys=False,
            allow_unicode=True,
            default_flow_style=None,
        ),
        "jobs": [_provenance(label, source) for label, source in sources.items()],
        **section,
    }
    write_whole(folder / results.MANIFEST, json.dumps(manifest, ensure_ascii=False))


def write_section(section: Section, folder: Path) -> dict[str, Any]:
    """Write each table as CSV and LaTeX and each figure as PDF and PNG, and describe them all."""
    tables = zip(section.tables, _stems("tables", section.tables), strict=True)
    plots = zip(section.plots, _stems("figures", section.plots), strict=True)
    return {
        "answers": section.answers,
        "tables": [_write_table(table, folder, stem) for table, stem in tables],
        "plots": [_write_plot(plot, folder, stem) for plot, stem in plots],
    }


def _stems(subfolder: str, items: Sequence[Table | Plot]) -> list[str]:
    """File names that stay distinct, though the items' names may hold any text of a user's."""
    stems: list[str] = []
    for number, item in enumerate(items, 1):
        stem = f"{subfolder}/{slug(item.name)}"
        stems.append(f"{stem}~{number}" if stem.lower() in map(str.lower, stems) else stem)
    return stems


def _write_table(table: Table, folder: Path, stem: str) -> dict[str, Any]:
    cells = to_cells(table)
    files = {"CSV": f"{stem}.csv", "LaTeX": f"{stem}.tex"}
    write_whole(folder / files["CSV"], results.to_csv(flat(table.frame)))
    write_whole(folder / files["LaTeX"], to_latex(table, cells))
    described = {"title": table.title, "caption": table.caption, "headline": table.headline}
    return {**described, "files": files, **asdict(cells)}


def _write_plot(plot: Plot, folder: Path, stem: str) -> dict[str, Any]:
    files = {"PNG": f"{stem}.png", "PDF": f"{stem}.pdf"}
    for form, name in files.items():
        content = io.BytesIO()
        plot.figure.savefig(content, format=form.lower(), dpi=DOTS_PER_INCH)
        write_whole(folder / name, content.getvalue())
        plot.figure.set_layout_engine("none")  # laying out is half the cost, and once is enough
    inches = plot.figure.get_size_inches()[0]
    return {"title": plot.title, "caption": plot.caption, "files": files, "inches": float(inches)}


def _provenance(label: str, source: store.Source) -> dict[str, Any]:
    facts = [store.read_facts(path) for path, _ in source]
    return {
        "label": label,
        "key": source[0][0].name.split(".")[1],
        "batches": len(facts),
        "draws": sum(rows.stop - rows.start for _, rows in source if rows),
        "ranks": sorted({int(fact["ranks"]) for fact in facts}),
        "seconds": sum(float(fact["seconds"]) for fact in facts),
        "finished": max(fact["finished"] for fact in facts),
        "versions": sorted({pair for f in facts for pair in json.loads(f["versions"]).items()}),
    }
