import ast
import importlib
import pkgutil
import re
import subprocess
import sys

import pytest

from fidelity import tasks
from fidelity_lab.book.chapters import Book
from fidelity_lab.book.site.api_reference import api_reference, public_names
from support import ROOT

CHAPTERS = Book(ROOT).chapters
PUBLIC = {f"{module}.{name}" for module, names in public_names().items() for name in names}


def library_names_used(code):
    """Each name of the library that code uses, other than to list its source."""
    nodes = list(ast.walk(ast.parse(code)))
    imported = {
        alias.name: f"{node.module}.{alias.name}"
        for node in nodes
        if isinstance(node, ast.ImportFrom) and node.module.startswith("fidelity")
        for alias in node.names
    }
    calls = (n for n in nodes if isinstance(n, ast.Call) and ast.unparse(n.func) == "page.listing")
    listed = {part for call in calls for argument in call.args for part in ast.walk(argument)}
    parents = {node.value: node.attr for node in nodes if isinstance(node, ast.Attribute)}
    for node in nodes:
        if isinstance(node, ast.Name) and node.id in imported and node not in listed:
            name = imported[node.id]
            yield name if name in PUBLIC else f"{name}.{parents.get(node)}"


def test_an_inner_name_is_noticed_unless_it_is_only_listed():
    code = (
        "from fidelity.metrics import protocol, score\npage.listing(protocol.a)\nscore(protocol.b)"
    )
    assert set(library_names_used(code)) - PUBLIC == {"fidelity.metrics.protocol.b"}


@pytest.mark.parametrize("chapter", CHAPTERS, ids=lambda chapter: chapter.name)
def test_chapters_call_only_public_names(chapter):
    assert set(library_names_used(chapter.path.read_text())) - PUBLIC == set()


@pytest.mark.parametrize("module", public_names())
def test_every_public_name_can_be_imported(module):
    imported = importlib.import_module(module)
    forwarded = " ".join(MOVED_NAMES.get(module, {}).values()).split()
    assert [name for name in imported.__all__ if name not in forwarded] == public_names()[module]
    assert [name for name in imported.__all__ if not hasattr(imported, name)] == []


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
    assert re.search(r"\} gap_tail\(length, fraction=0.2\)\n\n.*\n\n.*/final_20_percent`", page)
    assert "- `anchor`: What adaptation and recovery aim at" in page


def test_every_task_has_its_section():
    folders = [x.name for x in pkgutil.iter_modules(tasks.__path__, "fidelity.tasks.") if x.ispkg]
    assert "fidelity.tasks.tickets" in folders
    assert set(folders) <= public_names().keys()


def test_chapters_and_pages_use_no_old_spelling():
    old = [rf"{re.escape(module)}\b" for module in MOVED_MODULES]
    old += [rf"from fidelity import .*\b{module.split('.')[1]}\b" for module in MOVED_MODULES]
    for module, places in MOVED_NAMES.items():
        names = "|".join(" ".join(places.values()).split())
        old.append(rf"{re.escape(module)}(\.| import (\([^)]*|.*))\b({names})\b")
    paths = [*(chapter.path for chapter in CHAPTERS), *(ROOT / "book").rglob("*.md")]
    paths.remove(ROOT / "book" / "manual" / "layout.md")  # which explains the forwarding
    found = {path.name: re.search("|".join(old), path.read_text()) for path in paths}
    assert {name: match[0] for name, match in found.items() if match} == {}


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
