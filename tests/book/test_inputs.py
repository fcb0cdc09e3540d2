"""A chapter's outputs never outlive the data that they came from."""

import pandas as pd
import pytest

from fidelity.errors import UserError
from fidelity_lab.book.chapters import Book, find_book
from fidelity_lab.book.inputs import declared_inputs, undeclared
from fidelity_lab.book.site.execution import execute
from support import ROOT


def printed(name="sums", **changed):
    return execute(find_book().chapter(name), changed).notebook.cells[-1].outputs[0].text.strip()


def write(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)


def test_every_chapter_of_the_book_can_be_cached():
    missing = [each.name for each in Book(ROOT).chapters if declared_inputs(each) is None]
    assert missing == [], "Give each `INPUTS = []` in a code cell."


def test_declared_folders_files_and_modules_are_followed(book):
    book.use_cell(
        'INPUTS = ["myrun", "data dir/t.csv", "helper.py"]\nimport helper\n'
        'print(*os.listdir("myrun"), open("data dir/t.csv").read(), helper.VALUE)'
    )
    write(book.root / "myrun" / "a", "")
    write(book.root / "data dir" / "t.csv", "1")
    write(book.root / "helper.py", "VALUE = 2")
    assert [printed(), printed()] == ["a 1 2"] * 2
    assert len(book.executions) == 1
    (book.root / "myrun" / "a").rename(book.root / "myrun" / "b")
    assert printed() == "b 1 2"
    write(book.root / "data dir" / "t.csv", "3")
    assert printed() == "b 3 2"
    write(book.root / "helper.py", "VALUE = 40")
    assert printed() == "b 3 40"


def test_a_chapter_that_declares_nothing_is_not_kept_however_it_reads(book, capsys):
    book.use_cell('import pyarrow.parquet as pq\nprint(pq.ParquetFile("t.pq").metadata.num_rows)')
    for rows in (1, 2):
        pd.DataFrame({"x": range(rows)}).to_parquet("t.pq")
        assert printed() == str(rows)
    assert "chapters/sums.py is executed every time. Add `INPUTS" in capsys.readouterr().err


@pytest.mark.parametrize(("name", "declaration"), [("sums", "INPUTS = []"), ("anchors", "")])
def test_a_read_that_is_not_declared_is_named_and_not_kept(book, capsys, name, declaration):
    read = 'print(open(os.path.abspath("data dir/t.csv")).read(), helper.VALUE)'
    book.use_cell(f"{declaration}\nimport helper\n{read}")
    book.chapter.rename(book.chapter.with_stem(name))
    write(book.root / "_toc.yml", f"format: jb-book\nroot: chapters/{name}")
    for value in ("1", "20"):
        write(book.root / "data dir" / "t.csv", value)
        write(book.root / "helper.py", f"VALUE = {value}")
        assert printed(name) == f"{value} {value}"
    assert "`INPUTS = [...]`: data dir/t.csv, helper.py." in capsys.readouterr().err


def test_a_trace_that_is_edited_during_execution_and_restored_is_not_kept(book, monkeypatch):
    book.use_cell(
        "INPUTS = []\nfrom pathlib import Path\n"
        'Path(trace).write_text("5") if os.environ["EDIT"] else None\n'
        "print(Path(trace).read_text())\n"
        'os.replace("copy.csv", trace) if os.environ["EDIT"] else None',
        parameters='trace: str = ""',
    )
    for name in ("t.csv", "copy.csv"):
        write(book.root / name, "1")
    monkeypatch.setenv("EDIT", "yes")
    with pytest.raises(UserError, match=r"t\.csv changed while it was in use"):
        printed(trace="t.csv")
    monkeypatch.setenv("EDIT", "")
    assert printed(trace="t.csv") == "1"


@pytest.mark.parametrize(
    ("declaration", "phrase"),
    [
        ('INPUTS = ["gone.csv"]', "names 'gone.csv', which is not in"),
        ('%time 1\nINPUTS: list[str] = ["gone.csv"]', "names 'gone.csv'"),
        ('INPUTS = "_toc.yml"', "must be a list of plain strings"),
        ("INPUTS = [os.getcwd()]", "must be a list of plain strings"),
    ],
)
def test_a_wrong_declaration_is_refused_before_any_cell_runs(book, declaration, phrase):
    book.use_cell(declaration)
    with pytest.raises(UserError, match=f"INPUTS in chapters/sums.py {phrase}"):
        printed()
    assert book.executions == []


def test_code_that_a_python_input_imports_is_noticed_outside_the_working_folder(
    tmp_path, monkeypatch
):
    (tmp_path / "book").mkdir()
    monkeypatch.chdir(tmp_path / "book")
    port, trainer = tmp_path / "port.py", tmp_path / "trainer.py"
    port.touch()
    trainer.touch()
    assert undeclared([str(port), str(trainer)], [port]) == ["../trainer.py"]
