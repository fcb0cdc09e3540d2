import errno
import os
import shutil
import tempfile

import pytest

from fidelity_lab.book import extension
from fidelity_lab.store.cache import cache_folder

FULL = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def fail(*_, **__):
    raise FULL


def said(result):
    assert result.returncode == 1
    return result.stderr[result.stderr.index("Error: ") :]


def names(folder):
    return f"Error: The disk that holds {folder} is full. Free some space, and run again.\n"


@pytest.mark.parametrize("words", [["build"], ["run", "sums"]])
def test_an_error_that_sphinx_swallows_names_the_cache(book, fidelity, monkeypatch, words):
    book.use_cell("")
    monkeypatch.setattr(extension, "ledger_files", fail)
    assert said(fidelity(*words)) == names(cache_folder())
    assert not book.html.exists()


def test_a_cell_that_fills_a_disk_gives_one_line(book, fidelity):
    book.use_cell(f"raise {FULL!r}")
    (line,) = said(fidelity("run", "sums")).splitlines()
    assert "Code cell 2 of sums" in line
    assert (
        f"filled a disk. Free some space where it writes, such as {tempfile.gettempdir()}" in line
    )


def test_init_names_its_folder_and_can_be_run_again(fidelity, tmp_path, monkeypatch):
    copy = shutil.copyfile
    with monkeypatch.context() as patch:
        patch.setattr(
            shutil, "copyfile", lambda a, b: fail() if "chapters" in str(b) else copy(a, b)
        )
        assert said(fidelity("init", tmp_path / "mine")) == names(tmp_path / "mine")
    assert fidelity("init", tmp_path / "mine").returncode == 0
