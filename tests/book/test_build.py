import json
import os
import shutil
import subprocess
import sys

import nbformat
import papermill
import pytest
from click.testing import CliRunner
from jupyter_book.cli.main import main as jupyter_book

from fidelity.errors import UserError, WorkFailed
from fidelity_lab.book.chapters import find_book
from fidelity_lab.book.site.edition import Edition
from fidelity_lab.book.site.kernels import Kernels, manager_class
from fidelity_lab.places import LIBRARY
from fidelity_lab.runs.mode import Mode
from fidelity_lab.store import fingerprints
from fidelity_lab.store.delivery import made_here
from fidelity_lab.store.digests import folder_digests
from support import COMMAND, refused


def test_a_rebuild_shows_new_prose_and_the_same_outputs_without_executing(book, ship, fidelity):
    ship()
    assert fidelity("build").returncode == 0
    assert json.loads((book.html / "ledger.json").read_text()) == [
        {"id": "few", "chapter": "sums", "verdict": "holds", "evidence": "There are 3."}
    ]
    assert "There are 3." in (book.html / "book" / "ledger.html").read_text()
    book.edit("First prose.", "Second prose.")
    assert "0 executed, 1 from the cache" in fidelity("build").stdout
    assert book.executions == [sys.executable]
    assert "Second prose." in book.page
    assert 'src="sums/empty.svg"' in book.page
    assert "<svg" in (book.html / "chapters" / "sums" / "empty.svg").read_text()


def test_each_kind_of_failure_names_its_place_and_keeps_the_last_site(book, fidelity):
    book.without_figure()
    assert fidelity("build").returncode == 0
    good, source = folder_digests(book.html), book.chapter.read_text()
    broken_cell = (
        "page.answer(6 * 7",
        "page.answer(6 / 0",
        "cell 4 of sums (chapters/sums.py, line 47)",
    )
    for old, new, place in [
        broken_cell,
        broken_cell,  # a failure must not be cached as a success
        ("page.answer(", "sys.exit(0)\npage.answer(", "cell 4 of sums"),
        ("seeds < 5", "seeds > 5", "the claim few fails"),
        ("First prose.", "See {doc}`nowhere`.", "unknown document: 'nowhere'"),
    ]:
        book.chapter.write_text(source.replace(old, new))
        result = fidelity("build")
        assert result.returncode == 1
        assert place in result.stderr
        assert "chapters/sums.py" in result.stderr
        assert folder_digests(book.html) == good


def test_a_verdict_is_a_result_under_the_readers_parameters_but_not_under_quick(book):
    book.without_figure()
    (executed,) = Edition({"seeds": "7"}).execute(find_book())
    assert executed.records("claim")[0]["verdict"] == "fails"
    book.edit("seeds < 5", "seeds > 2")
    (book.root / "editions").mkdir()
    (book.root / "editions" / "quick.yaml").write_text("seeds: 2")
    with pytest.raises(WorkFailed, match="the claim few fails"):
        Edition(quick=True).execute(find_book())
    with pytest.raises(UserError, match="Did you mean 'seeds'"):
        Edition({"seed": "7"}).plan(find_book())


def test_an_edit_to_the_library_changes_the_page(book, ship, fidelity, tmp_path, monkeypatch):
    formulas = shutil.copytree(LIBRARY, tmp_path / "lib" / "fidelity") / "metrics" / "formulas.py"
    book.use_cell('from fidelity.metrics import gap_tail\nprint(f"tail {gap_tail(10)},")')
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "lib"), prepend=os.pathsep)
    monkeypatch.setattr(fingerprints, "LIBRARY", tmp_path / "lib" / "fidelity")
    ship()
    fidelity("build")
    assert "tail 2," in book.page
    formulas.write_text(formulas.read_text().replace("max(1, round(", "max(5, round("))
    fidelity("build")
    assert "tail 5," in book.page


def test_plain_jupyter_book_takes_the_same_path(book, fidelity):
    book.without_figure()
    (book.root / ".venv").mkdir()
    (book.root / ".venv" / "trap.py").write_text("raise SystemExit('ran a file in .venv')")
    plain = [os.path.join(os.path.dirname(sys.executable), "jupyter-book"), "build", "-W", "."]
    assert subprocess.run(plain, capture_output=True).returncode == 0
    assert "Claim holds" in book.page
    assert (book.html / "ledger.json").exists()
    assert fidelity("build").returncode == 0
    book.edit("6 * 7", "6 / 0")
    failed = CliRunner().invoke(jupyter_book, plain[1:])
    assert failed.exit_code != 0
    assert "cell 4 of sums" in failed.output


def test_two_builds_at_once_leave_one_whole_site(book):
    book.use_cell("print('Shown.')")
    builds = [subprocess.Popen([*COMMAND, "build"]) for _ in range(2)]
    assert [build.wait() for build in builds] == [0, 0]
    assert "Shown." in book.page
    assert folder_digests(book.html).keys() <= made_here(book.html).keys()


def test_a_site_of_the_users_is_not_replaced(book, fidelity):
    book.html.mkdir(parents=True)
    (book.html / "index.html").write_text("mine")
    refused(fidelity("build"), "index.html was not written by Fidelity")
    assert book.executions == []


def test_quick_pages_say_so_and_both_kinds_of_notebook_run(book, fidelity, tmp_path):
    book.without_figure()
    assert fidelity("build", "--quick", "--student").returncode == 0
    assert all(
        "Quick edition" in path.read_text()
        for path in book.html.glob("*/*[sr].html")
        if path.parent.name != "_static"
    )

    def outputs(path, **parameters):
        own = manager_class(lambda file: Kernels(ahead=False).start(file, Mode()), tmp_path)
        done = papermill.execute_notebook(
            path, None, parameters, progress_bar=False, kernel_manager_class=own
        )
        return json.dumps([cell.get("outputs") for cell in done.cells])

    download = book.html / "chapters" / "sums.ipynb"
    assert "There are 4." in outputs(download, seeds=4)
    assert (
        list(papermill.inspect_notebook(download)) == find_book().chapter("sums").parameters.names
    )

    path = book.root / "_build" / "student" / "sums.ipynb"
    text = path.read_text()
    assert "What is six times seven?" in text
    assert "Last prose." in text
    assert [secret for secret in ("Secret", "6 * 7", "Answer:", "```{") if secret in text] == []
    notebook = nbformat.reads(text, 4)
    at = next(i for i, cell in enumerate(notebook.cells) if cell.source == "answer = ...")
    check = notebook.cells[at + 1].source
    notebook.cells[at].source = f"answer = 41\n{check}\nanswer = 42"
    nbformat.write(notebook, tmp_path / "answered.ipynb")
    said = outputs(tmp_path / "answered.ipynb")
    assert said.index("Not yet. Count in sevens.") < said.index("Right.")
