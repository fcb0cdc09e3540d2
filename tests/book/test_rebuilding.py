"""A site that was rendered in part is the site that a whole rendering gives."""

import re
import shutil

import pytest

from fidelity_lab.book.site import rendered_site
from fidelity_lab.store.cache import cache_folder
from fidelity_lab.store.digests import files_in

NOTES = "# Notes\n\nSee {doc}`../chapters/sums`, {ref}`product` and {eq}`sum`.\n"


@pytest.fixture
def passes(book, ship, fidelity, monkeypatch):
    """Builds, and gives the pages that each pass of Sphinx was asked for. None is all."""
    book.without_figure()
    book.edit("# First prose.", "# First prose.\n#\n# $$1 + 1$$ (sum)")
    ship()
    (book.root / "book" / "notes.md").write_text(NOTES)
    with (book.root / "_toc.yml").open("a") as toc:
        toc.write("  - file: book/notes\n")
    asked, render = [], rendered_site.render

    def noting(source, site, folder):
        asked.append(site.only)
        render(source, site, folder)

    def build(*flags):
        asked.clear()
        result = fidelity("build", *flags)
        assert result.returncode == 0, result.stderr
        return asked[:]

    monkeypatch.setattr(rendered_site, "render", noting)
    return build


def test_only_an_edit_that_no_other_page_can_show_is_rendered_alone(book, passes):
    def pages():
        """Less the mark that Sphinx puts on an asset's address, once that file is there."""
        files = (x for x in files_in(book.html) if x.name != "searchindex.js")
        return {x: re.sub(rb"\?v=\w+", b"", x.read_bytes()) for x in files}

    assert passes() == [None]
    assert passes() == []
    book.edit("First prose.", "Quite other words.")
    assert passes() == [["chapters/sums"]]
    in_part = pages()
    assert "quit" in (book.html / "searchindex.js").read_text()
    shutil.rmtree(cache_folder() / "sites")
    assert passes() == [None] and pages() == in_part

    for old, new, shown in [
        ("# # Sums", "# # Products", ">Products<"),
        ("# $$1 + 1$$", "# $$0$$ (first)\n#\n# $$1 + 1$$", ">(2)<"),
    ]:
        book.edit(old, new)
        assert passes() == [["chapters/sums"], None]
        assert shown in (book.html / "book" / "notes.html").read_text()


def test_whatever_else_it_reads_or_wrote_is_followed(book, passes, tmp_path):
    (included := tmp_path / "included.txt").write_text("one")
    with (book.root / "book" / "notes.md").open("a") as notes:
        notes.write("\n```{literalinclude} ../../included.txt\n```\n")
    passes()
    (book.html / "chapters" / "sums.html").unlink()
    assert passes() == [] and "First prose." in book.page
    included.write_text("twenty")
    (book.html / "book" / "notes.html").unlink()
    assert passes() == [None] and "twenty" in (book.html / "book" / "notes.html").read_text()
    (book.root / "book" / "_static" / "fidelity.css").write_text("p {}")
    assert passes() == [None] and (book.html / "_static" / "fidelity.css").read_text() == "p {}"
