"""From a study's stored batches to its tables, and to its figures and its part of the page."""

import io
import json
import pkgutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from fieldshift.campaign import store
from fieldshift.campaign.config import kind_of, load_study
from fieldshift.campaign.results import MANIFEST, Product, table_files, to_csv
from fieldshift.files import slug
from fieldshift.report.content import Plot, Section, Table
from fieldshift.report.formats import flat, to_cells
from fieldshift.report.latex import to_latex
from fieldshift.report.style import new_figure, styled

__all__ = ["make_figures", "make_tables", "rehearse", "render_section"]

DOTS_PER_INCH = 150

Sources = Mapping[str, store.Source]
Files = dict[str, bytes]


def make_tables(
    *, block: Mapping[str, Any], config_folder: Path, sources: Sources, tables: Product
) -> None:
    """Write a study's CSV files and exports."""
    study = load_study(block, config_folder)
    records = {label: store.join(source) for label, source in sources.items()}
    tables.publish(table_files(study, study.tables(records), records), store.checksums(sources))


def make_figures(
    *,
    block: Mapping[str, Any],
    config_folder: Path,
    sources: Sources,
    tables: Product,
    figures: Product,
    notes: Sequence[str],
) -> None:
    """Write what the report shows of a study. The manifest, which describes it all, comes last."""
    study = load_study(block, config_folder)
    records = {label: store.join(source) for label, source in sources.items()}
    frames, checksums = study.tables(records), store.checksums(sources)
    if not tables.names:
        tables.publish(table_files(study, frames, records), checksums)
    with styled():
        section = pkgutil.resolve_name(kind_of(block).section)(study, frames, records)
        described, files = render_section(section, figures.folder.name)
    manifest = {
        "format_version": store.FORMAT,
        "kind": block["kind"],
        "title": study.title or figures.folder.name,
        "question": kind_of(block).question,
        "notes": notes,
        "settings": _as_yaml(block),
        "jobs": [_provenance(label, source) for label, source in sources.items()],
        **described,
    }
    files[MANIFEST] = json.dumps(manifest, ensure_ascii=False).encode()
    figures.publish(files, checksums)


def render_section(section: Section, study: str = "study") -> tuple[dict[str, Any], Files]:
    """A section's description, and its files: CSV and LaTeX for a table, PNG and PDF for a plot."""
    files: Files = {}
    tables = zip(section.tables, _stems("tables", section.tables), strict=True)
    plots = zip(section.plots, _stems("figures", section.plots), strict=True)
    described = {
        "answers": section.answers,
        "tables": [_render_table(table, study, stem, files) for table, stem in tables],
        "plots": [_render_plot(plot, stem, files) for plot, stem in plots],
    }
    return described, files


def rehearse() -> None:
    """Save a figure to nowhere, so that Matplotlib loads all that it leaves until then."""
    with styled():
        figure, axes = new_figure(size=(1, 1))
        axes.set(xticks=[], yticks=[], title=r"a $\alpha$")
        _render_plot(Plot("", "", "", figure), "", {})


def _as_yaml(block: Mapping[str, Any]) -> str:
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump(json.loads(json.dumps(block, default=str)), text)
    return text.getvalue()


def _stems(subfolder: str, items: Sequence[Table | Plot]) -> list[str]:
    """File names that stay distinct, though the items' names may hold any text of a user's."""
    stems: list[str] = []
    for number, item in enumerate(items, 1):
        stem = f"{subfolder}/{slug(item.name)}"
        stems.append(f"{stem}~{number}" if stem.lower() in map(str.lower, stems) else stem)
    return stems


def _render_table(table: Table, study: str, stem: str, files: Files) -> dict[str, Any]:
    cells = to_cells(table)
    names = {"CSV": f"{stem}.csv", "LaTeX": f"{stem}.tex"}
    files[names["CSV"]] = to_csv(flat(table.frame)).encode()
    files[names["LaTeX"]] = to_latex(
        table, cells, f"{slug(study)}:{slug(Path(stem).name)}"
    ).encode()
    described = {"title": table.title, "caption": table.caption, "headline": table.headline}
    return {**described, "files": names, **asdict(cells)}


def _render_plot(plot: Plot, stem: str, files: Files) -> dict[str, Any]:
    names = {"PNG": f"{stem}.png", "PDF": f"{stem}.pdf"}
    for form, name in names.items():
        content = io.BytesIO()
        plot.figure.savefig(content, format=form.lower(), dpi=DOTS_PER_INCH)
        files[name] = content.getvalue()
        plot.figure.set_layout_engine("none")  # laying out is half the cost, and once is enough
    inches = plot.figure.get_size_inches()[0]
    return {"title": plot.title, "caption": plot.caption, "files": names, "inches": float(inches)}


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
