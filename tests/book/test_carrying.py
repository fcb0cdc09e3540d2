"""The PDF, the citation, and a table as LaTeX."""

import subprocess

import pytest
import yaml
from pypdf import PdfReader

import support
from fidelity_lab.book.page.latex import latex_table
from fidelity_lab.version import bibtex, version
from support import ROOT, refused


@pytest.mark.usefixtures("browser")
@pytest.mark.slow
def test_the_pdf_has_contents_numbered_figures_links_and_solutions(book):
    book.edit("Last prose.", "Last prose, with $x^2$ and {doc}`../book/ledger`.")
    done = support.fidelity("build", "--pdf")
    assert done.returncode == 0, done.stderr
    reader = PdfReader(book.root / "_build" / "pdf" / "fidelity.pdf")
    pages = [" ".join(page.extract_text().split()) for page in reader.pages]
    (start,) = (number for number, text in enumerate(pages) if "2. Sums" in text)
    assert f"2 Sums {start + 1}" in pages[1]
    chapter = " ".join(pages[start:])
    for words in ("Figure 2.1. Nothing.", "Secret working.", "Answer: 42"):
        assert words in chapter
    assert "x^2" not in chapter and "Rerun this" not in chapter
    (link,) = {x["/Dest"] for page in reader.pages[start:] for x in page.get("/Annots", [])} & {
        "/p0"
    }
    assert reader.get_destination_page_number(reader.named_destinations[link]) == 2


def test_the_pdf_is_refused_before_any_cell_runs_if_nothing_can_print_it(
    book, fidelity, monkeypatch
):
    monkeypatch.setenv("PATH", str(book.root))
    refused(fidelity("build", "--pdf"), "needs Chromium")
    assert book.executions == []


def test_the_version_is_the_same_wherever_it_is_given(fidelity):
    head = subprocess.run(["git", "-C", ROOT, "rev-parse", "HEAD"], capture_output=True, text=True)
    for said in (fidelity("--version").stdout, bibtex()):
        assert version() in said and head.stdout[:10] in said
    assert yaml.safe_load((ROOT / "CITATION.cff").read_text())["version"] == version()


def test_a_tables_text_stays_text_in_latex():
    lines = latex_table(["a_b", "%"], [["[\\input{x}]", "-0.5"]], ["left", "right"], "R & D")
    assert r"\caption{R \& D}" in lines and r"\begin{tabular}{lr}" in lines
    assert r"a\_b & \% \\" in lines
    assert r"{}[\textbackslash{}input\{x\}] & $-$0.5 \\" in lines
    bare = latex_table([], [["* <a|b>", "x" * 200]], ["left", "left"], "")
    assert r"{}* \ensuremath{<}a\textbar{}b\ensuremath{>} & " + "x" * 200 in bare
    assert "0 & 1" not in bare and "midrule" not in bare
