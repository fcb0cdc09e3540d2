"""A page never outlives what it came from, and nothing of the reader's own set-up reaches it."""

import json

import pandas as pd
import pytest

from fidelity_lab.book.chapters import Book, find_book
from fidelity_lab.book.site.execution import is_reusable, page_fingerprint
from fidelity_lab.book.site.shipped import is_shipped
from fidelity_lab.store import fingerprints
from small_book import execute
from support import ROOT


def printed(**changed):
    return execute(**changed).outputs[-1][0]["text"].strip()


def test_every_chapter_of_the_book_is_listed_as_shipped():
    unlisted = [each.name for each in Book(ROOT).chapters if not is_shipped(each)]
    assert unlisted == [], "Run `make shipped`."


@pytest.mark.parametrize("declaration", ["", "INPUTS = []"])
def test_a_readers_chapter_is_always_executed_however_it_reads(book, tmp_path, declaration):
    path = tmp_path / "t.pq"
    book.use_cell(
        f"{declaration}\nimport pyarrow.parquet as pq\n"
        f"print(pq.ParquetFile({str(path)!r}).metadata.num_rows)"
    )
    for rows in (1, 2):
        pd.DataFrame({"x": range(rows)}).to_parquet(path)
        assert printed() == str(rows)


def test_a_shipped_chapter_is_reused_until_its_code_is_edited(book, ship):
    book.use_cell("print(1)")
    ship()
    book.edit("# Sums", "# Other prose")
    assert [execute().reused for _ in range(2)] == [False, True]
    book.edit("print(1)", "print(2)")
    assert [execute().reused for _ in range(2)] == [False, False]


@pytest.mark.parametrize(
    ("changed", "reusable"),
    [
        ({"seeds": 2, "numbers": [4], "loud": False, "kind": "b"}, True),
        ({"label": "logs/*.csv"}, False),
    ],
)
def test_text_of_the_readers_may_name_anything_so_its_page_is_made_again(
    book, ship, changed, reusable
):
    ship()
    assert is_reusable(find_book().chapter("sums"), changed) == reusable


def test_the_fingerprint_follows_code_values_the_record_and_versions(book, monkeypatch):
    def key(**changed):
        return page_fingerprint(find_book().chapter("sums"), changed).digest

    seen = [key(), key(seeds=2)]
    book.edit("6 * 7", "7 * 6")
    seen.append(key())
    (book.root / "record").mkdir()
    for names in ([], ["other"]):
        (book.root / "record" / "record.json").write_text(json.dumps(names))
        seen.append(key())
    monkeypatch.setitem(fingerprints.package_versions(), "matplotlib", "0")
    seen.append(key())
    assert len(set(seen)) == len(seen)


def test_no_start_up_file_or_setting_of_ipythons_reaches_a_kernel(book, tmp_path, monkeypatch):
    leave = f"import os; os.chdir({str(tmp_path)!r})"
    startup = tmp_path / "ipython" / "profile_default" / "startup"
    startup.mkdir(parents=True)
    (startup / "00.py").write_text(leave)
    (startup.parent / "ipython_config.py").write_text(leave)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setenv("PYTHONSTARTUP", str(startup / "00.py"))
    (book.root / "random.py").write_text("raise SystemExit('This hid the real one.')")
    book.use_cell("import random; print(os.getcwd())")
    assert printed() == str(book.root)
