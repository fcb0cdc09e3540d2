"""What makes a build quick must never make it wrong: forked kernels, receipts and the record."""

import json
import signal
import subprocess
import sys

import psutil
import pytest

from fidelity.errors import WorkFailed
from fidelity_lab.book.chapters import find_book
from fidelity_lab.book.site import build
from fidelity_lab.book.site import forkserver as nursery
from fidelity_lab.book.site.edition import Edition
from fidelity_lab.book.site.execution import execute
from support import has_ended, refused, wait_until

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="kernels are forked only on Linux")
EFFECT = """\
from fidelity_lab.book import page
from fidelity_lab.runs import gather
INPUTS = []
variants = {name: {"algorithm": name} for name in ("oracle", "random")}
runs = gather(variants, seeds, recorded=4, steps_per_configuration=9, copies=9)
page.effect("skill", "The oracle", runs["oracle"], runs["random"])"""


def three_chapters(book, code):
    book.use_cell(f"INPUTS = []\n{code}")
    for name in ("second", "third"):
        (book.root / "chapters" / f"{name}.py").write_text(book.chapter.read_text())
        with (book.root / "_toc.yml").open("a") as toc:
            toc.write(f"  - file: chapters/{name}\n")


@on_linux
def test_forked_kernels_share_imports_and_nothing_else(book, monkeypatch):
    monkeypatch.setenv("FIDELITY_JOBS", "2")
    three_chapters(
        book,
        "import builtins, random, sys\n"
        "print('torch' in sys.modules, hasattr(builtins, 'left'), random.random())\n"
        "builtins.left = 1\n"
        "import matplotlib.pyplot as plt; plt.plot([1, 2]); plt.show()",
    )
    results = Edition().execute(find_book())
    assert [each.chapter.name for each in results] == ["sums", "second", "third"]
    said = [each.notebook.cells[-1].outputs[0].text.split() for each in results]
    assert [words[:2] for words in said] == [["True", "False"]] * 3
    assert all("image/png" in each.notebook.cells[-1].outputs[1].data for each in results)
    assert len({words[2] for words in said}) == 3


@on_linux
def test_a_forked_kernel_that_dies_is_reported(book, monkeypatch):
    monkeypatch.setattr(nursery, "SLOW_IMPORTS", ())
    book.use_cell("os._exit(1)")
    with nursery.nursery(1) as ready, pytest.raises(WorkFailed, match="kernel of sums died"):
        execute(find_book().chapter("sums"), {}, ready)


@on_linux
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_nothing_outlives_a_build_that_is_stopped(book, stop):
    three_chapters(book, "__import__('time').sleep(600)")
    light = "from fidelity_lab.book import nursery; nursery.SLOW_IMPORTS = ()"
    words = [sys.executable, "-c", f"{light}; from fidelity_lab.cli import main; main()"]
    words += ["build", "--jobs", "2"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as command:
        wait_until(lambda: len(book.executions) == 2)
        children = [child.pid for child in psutil.Process(command.pid).children(recursive=True)]
        command.send_signal(stop)
        assert "Traceback" not in command.communicate()[1]
    assert len(children) >= 5
    wait_until(lambda: all(map(has_ended, children)))


def test_a_build_is_skipped_only_if_nothing_that_it_reads_or_wrote_has_changed(
    book, fidelity, monkeypatch, tmp_path
):
    data, included = tmp_path / "data.txt", tmp_path / "included.txt"
    for path in (data, included):
        path.write_text("one")
    book.use_cell("INPUTS = []", f"source: str = {str(data)!r}")
    with book.chapter.open("a") as chapter:
        chapter.write("\n# %% [markdown]\n# ```{literalinclude} ../../included.txt\n# ```\n")
    first = fidelity("build")
    assert first.returncode == 0, first.stderr

    def stop(*given):
        raise WorkFailed("It builds.")

    def builds(*flags):
        return "It builds." in fidelity("build", *flags).stderr

    real = build.build
    monkeypatch.setattr(build, "build", stop)
    assert fidelity("build").stdout == first.stdout.replace("1 executed, 0", "0 executed, 1")
    assert [builds(flag) for flag in ("--quick", "--fresh", "--student")] == [True] * 3
    page = book.html / "chapters" / "sums.html"
    page.rename(tmp_path / "aside")
    assert builds()
    (tmp_path / "aside").rename(page)
    assert not builds()
    for path in (data, included, book.root / "book" / "_static" / "fidelity.css"):
        path.write_text("two")
        assert builds(), path
        with monkeypatch.context() as patch:
            patch.setattr(build, "build", real)
            assert fidelity("build").returncode == 0
        assert not builds()


def test_a_books_own_record_is_made_drawn_on_and_ignored(book, fidelity):
    def finding(*flags):
        assert fidelity("build", *flags).returncode == 0
        (found,) = json.loads((book.html / "findings.json").read_text())
        return found

    book.use_cell(EFFECT, "seeds: int | None = None")
    (book.root / "record").mkdir()
    (book.root / "record" / "record.json").write_text('{"format": 1}')
    made = fidelity("record", "make")
    assert made.returncode == 0, made.stderr
    recorded = finding()
    assert "4 seeds from the record" in book.page
    assert recorded["low"] < recorded["mean"] < recorded["high"]
    wanted = {"seeds": 4, "verdict": "beyond the margin", "task": "ticket_world"}
    assert (wanted | {"schedule": "short", "recorded": True}).items() <= recorded.items()
    assert finding("--fresh")["seeds"] == 3
    assert "3 seeds trained for this page" in book.page


def test_a_record_is_made_only_in_a_books_folder(fidelity, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    refused(fidelity("record", "make"), "no _toc.yml")
    assert list(tmp_path.iterdir()) == []
