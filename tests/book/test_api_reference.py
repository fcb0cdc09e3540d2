import ast
import importlib
import re

import pytest

from fidelity_lab.book.api_reference import api_reference, public_names
from fidelity_lab.book.book import Book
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
    assert imported.__all__ == public_names()[module]
    assert [name for name in imported.__all__ if not hasattr(imported, name)] == []


def test_every_entry_is_explained_and_points_back_to_its_chapters():
    page = api_reference(CHAPTERS)
    entries = dict(re.findall(r"\{py:(?:function|class|data)\} (\w+).*\n\n(.*)", page))
    assert entries.keys() == {name.rpartition(".")[2] for name in PUBLIC}
    assert [
        name
        for name, line in entries.items()
        if not line or line.startswith(("Used in", "Fields", "- "))
    ] == []
    assert re.search(r"\} gap_tail\(length, fraction=0.2\)\n\n.*\n\n.*/final_20_percent`", page)
    assert "- `anchor`: What adaptation and recovery aim at" in page
