import io
import json
from dataclasses import replace
from html.parser import HTMLParser
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pytest

from fieldshift.campaign.results import MANIFEST, PAGE, Product, to_csv
from fieldshift.report.build import render_section
from fieldshift.report.content import Plot, Section, Table
from fieldshift.report.formats import to_cells
from fieldshift.report.latex import to_latex
from fieldshift.report.page import make_page
from fieldshift.report.style import new_figure, plain, styled
from fieldshift.report.terminal import show_answers

NAME = r"_<b>$\x^{&%#~[1]$"


def table_of(**columns):
    return Table("t", "A title", "A caption.", pd.DataFrame(columns), digits=3)


def test_cells_show_significant_digits():
    table = table_of(
        cutoff=[0.1, 0.25, 0.3],
        shift=[1.20004, -2.34567e-7, np.nan],
        size=[123456.7, 100.04, 3.21e12],
        reliable=[True, False, None],
        count=[1, 20, 3000],
        printed=[1.7, 0.132, -0.004],
    )
    cells = to_cells(table)
    assert cells.rows == [
        ["0.1", "1.20", "123000", "yes", "1", "1.700"],
        ["0.25", "-2.35e-7", "100", "no", "20", "0.132"],
        ["0.3", "", "3.21e12", "", "3000", "-0.004"],
    ]
    assert cells.numeric == [True, True, True, False, True, True]
    assert r"$0.25$ & $-2.35\times10^{-7}$ & $100$ & no & $20$ & $0.132$ \\" in to_latex(
        table, cells, "t"
    )


def test_values_are_rounded_to_their_errors():
    table = table_of(
        shift=[1.23456, 1.23456, 12345.6, 0.0004, 1.23456, np.nan, 0.9996],
        error=[0.456, 1.26e-7, 2345.0, 0.31, np.nan, 0.1, 0.0996],
    )
    assert to_cells(table).rows == [
        ["1.23", "0.46"],
        ["1.23", "1.3e-7"],
        ["12300", "2300"],
        ["0", "0.31"],
        ["1.23", ""],
        ["", "0.10"],
        ["1.00", "0.10"],
    ]


def test_the_terminal_ends_within_a_screen(tmp_path, capsys):
    table = table_of(x=range(30))
    section = Section([f"Answer {n}." for n in range(20)], [replace(table, headline=True)])
    for name in "abcdefg":
        (tmp_path / name).mkdir()
        manifest = render_section(section)[0] | {"title": "A title"}
        (tmp_path / name / MANIFEST).write_text(json.dumps(manifest))
    show_answers(tmp_path, "abcdefg")
    output = capsys.readouterr().out
    assert len(output.splitlines()) == 50
    assert output.count("Answer 3.") == output.count("more in the report") == 7


def test_names_stay_text_in_latex():
    table = table_of(**{"⟨δ²⟩/σ": [NAME]})
    latex = to_latex(table, to_cells(table), "t")
    assert r"$\langle$$\delta$$^{2}$$\rangle$/$\sigma$ \\" in latex
    assert r"\_$<$b$>$\$\textbackslash{}x\textasciicircum{}\{\&\%\#" in latex


def test_names_stay_text_in_spreadsheets_and_numbers_keep_every_digit():
    frame = pd.DataFrame({"=a": ["=1+1", "-x", "a,b", "a+b", None], "x": [-1 / 3, 0, 1, 2, np.nan]})
    saved = pd.read_csv(io.StringIO(to_csv(frame)), dtype=str)
    assert saved["'=a"].tolist()[:4] == ["'=1+1", "'-x", "a,b", "a+b"]
    np.testing.assert_array_equal(saved["x"].astype(float), frame["x"])


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("href", "src")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def study_folder(tmp_path):
    name = NAME.replace("<b>", "<script>")
    with styled():
        figure, axes = new_figure()
        axes.plot([0, 1], label=plain(name))
        assert len(axes.legend().texts) == 1
        frame = pd.DataFrame({name: [name], "⟨δ²⟩ ≤ Λ⁻¹": [1.234e-9]})
        tables = [Table(name, name, name, frame, headline=first) for first in (True, False)]
        section = Section([name], tables, [Plot(name, name, name, figure)])
        manifest, files = render_section(section)
    manifest |= {
        "kind": "toy",
        "title": name,
        "question": name,
        "notes": [name],
        "settings": name,
        "jobs": [],
    }
    files[MANIFEST] = json.dumps(manifest).encode()
    Product("figures", tmp_path / name, [MANIFEST], "0").publish(files, [])
    return tmp_path / name


def test_the_page_keeps_names_as_text_and_needs_no_other_file(study_folder):
    results = study_folder.parent
    make_page(page=Product("report", results, [PAGE], "0"), studies=[study_folder.name])
    page = Page((results / "report.html").read_text())
    assert not page.tags & {"script", "link"}
    assert page.text.count(study_folder.name) > 10
    assert sum(address.startswith("data:image/png") for address in page.addresses) == 1
    files = {results / unquote(a) for a in page.addresses if not a.startswith(("#", "data:"))}
    assert sorted(file.suffix for file in files) == [".csv", ".csv", ".pdf", ".png", ".tex", ".tex"]
    assert all(file.stat().st_size for file in files)


def test_the_latex_compiles_and_fits_the_page(study_folder, compile_latex):
    numbers = np.random.default_rng(1).normal(size=(450, 14)) * 10.0 ** np.arange(-7, 7)
    wide = pd.DataFrame(numbers).add_prefix("A Wide Heading ").assign(note="some words " * 9)
    table = Table("wide", "A title", "A caption. " * 30, wide.rename_axis("row"))
    (study_folder / "tables" / "wide.tex").write_text(to_latex(table, to_cells(table), "wide"))
    compile_latex(study_folder.glob("tables/*.tex"))
