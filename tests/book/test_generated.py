from bs4 import BeautifulSoup

from fidelity_lab.book.site.ledger import tally

BRIEF = "<b>x</b> | *y* `z` [a](b) $c$ \\(d\\) {{ 6 * 7 }} {doc}`e` &amp;"


def article(path):
    return BeautifulSoup(path.read_text(), "html.parser").select_one("article")


def test_a_copy_of_the_first_edition_builds_and_its_text_stays_text(book, fidelity):
    config = book.root / "_config.yml"
    old = config.read_text().replace("fidelity_lab.book.extension.read", "fidelity.publishing.read")
    config.write_text(old.replace("fidelity_lab.book.extension", "fidelity.publishing.extension"))
    assert "substitution" not in old
    (book.root / "book" / "ledger.md").write_text(
        "# Ledger\n\nIn all.\n{{ generated tally }}\n\n{{ generated findings }}\n\n"
        "| A | B |\n|---|---|\n| {{ finding audit-gae }} | {{ finding audit-ratio }} |\n\n"
        "{{ generated hardware }}\n\n{{ generated versions }}\n\n{{ generated times }}\n"
    )
    book.use_cell(
        f"from fidelity import page\npage.finding('audit-gae', 'One.\\n\\nTwo.', brief={BRIEF!r})"
    )
    book.edit("# # Sums", "# # Sums\n#\n# Braces: {{ generated.tally() }}")
    result = fidelity("build")
    assert result.returncode == 0, result.stderr
    ledger = article(book.html / "book" / "ledger.html")
    assert f"In all.\n{tally([])}" in [paragraph.text for paragraph in ledger.select("p")]
    assert ledger.select_one(".fidelity-finding").text.split() == [
        "Finding",
        "audit-gae",
        "One.",
        "Two.",
    ]
    cells = [cell.text for cell in ledger.select("td")]
    assert cells[:3] == [BRIEF, "not measured in this edition", "python"]
    assert "All chapters" in cells
    assert "GiB of memory" in ledger.text
    assert "Braces: {{ generated.tally() }}" in article(book.html / "chapters" / "sums.html").text


def test_a_misspelt_substitution_fails_the_build_and_names_its_page(book, fidelity):
    (book.root / "_toc.yml").write_text("format: jb-book\nroot: book/ledger\n")
    (book.root / "book" / "ledger.md").write_text("# Ledger\n\n{{ generated.taly() }}\n")
    result = fidelity("build")
    assert result.returncode == 1
    assert "book/ledger.md:3" in result.stderr
    assert "'taly'" in result.stderr
