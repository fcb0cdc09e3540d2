import importlib
import re
import subprocess
import sys

import pytest

from fidelity_lab.book import page as book_page
from fidelity_lab.book.chapters import Book
from fidelity_lab.book.site.api_reference import api_reference, public_names
from support import ROOT

CHAPTERS = Book(ROOT).chapters
PUBLIC = {f"{module}.{name}" for module, names in public_names().items() for name in names}


def test_every_name_that_the_manual_shows_is_public():
    shown = set()
    for path in (ROOT / "README.md", *(ROOT / "book" / "manual").glob("*.md")):
        text = path.read_text(encoding="utf-8")
        for module, names in re.findall(r"^from (fidelity[\w.]*) import (.+)", text, re.MULTILINE):
            shown |= {f"{module}.{name}" for name in names.split(", ")}
        shown |= {f"fidelity_lab.book.page.{x}" for x in re.findall(r"\bpage\.(\w+)\(", text)}
    assert len(shown) > 20
    assert shown - PUBLIC - public_names().keys() == set()


def test_the_promise_stays_small_and_holds_all_of_page():
    assert len(PUBLIC) <= 90
    assert sorted(public_names()["fidelity_lab.book.page"]) == sorted(book_page.__all__)


@pytest.mark.parametrize("module", public_names())
def test_every_public_name_can_be_imported(module):
    imported = importlib.import_module(module)
    assert [name for name in public_names()[module] if not hasattr(imported, name)] == []


def test_every_entry_is_explained_and_points_back_to_its_chapters():
    page = api_reference(CHAPTERS)
    entries, module = {}, ""
    for kind, name, line in re.findall(r"\{py:(\w+)\} ([\w.]+).*\n\n?(.*)", page):
        if kind == "currentmodule":
            module = name
        elif kind in ("function", "class", "data"):
            entries[f"{module}.{name}"] = line
    assert entries.keys() == PUBLIC
    assert [name for name, line in entries.items() if not line] == []
    assert re.search(r"\} gap_tail\(length, fraction=0.2\)\n\n.*\n\n.*\n.*/final_20_percent`", page)
    assert "- `anchor`: What adaptation and recovery aim at" in page


def test_the_page_renders_without_a_warning_and_without_torch(book):
    toc = "format: jb-book\nroot: book/api\nchapters:\n  - file: book/manual/training\n"
    (book.root / "_toc.yml").write_text(toc)
    (book.root / "book" / "api.md").write_bytes((ROOT / "book" / "api.md").read_bytes())
    (book.root / "book" / "manual").mkdir()
    (book.root / "book/manual/training.md").write_text("# Training\n\n{{ generated.settings() }}")
    code = "import sys; sys.modules['torch'] = None; from fidelity_lab.cli import main; main()"
    result = subprocess.run([sys.executable, "-c", code, "build"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    page = (book.html / "book" / "api.html").read_text()
    assert [name for name in PUBLIC if f'id="{name}"' not in page] == []
    assert (
        "<em>(degenerate | episodic)</em>" in (book.html / "book/manual/training.html").read_text()
    )
