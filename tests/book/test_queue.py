"""The queue of chapters: its order, its kernels, and the modes that it hands them."""

import json
import os
import signal
import subprocess
import sys
from unittest.mock import Mock

import psutil
import pytest

from fidelity.errors import WorkFailed
from fidelity_lab.book.chapters import find_book
from fidelity_lab.book.site import forkserver
from fidelity_lab.book.site.edition import Edition
from fidelity_lab.book.site.kernels import Kernels
from fidelity_lab.book.site.queue import Queue
from fidelity_lab.book.site.warming import warm_up
from fidelity_lab.runs.mode import Mode
from support import has_ended, refused, wait_until

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="kernels are forked only on Linux")
EFFECT = """\
from fidelity_lab.book import page
from fidelity_lab.runs import gather
variants = {name: {"algorithm": name} for name in ("oracle", "random")}
runs = gather(variants, seeds, recorded=4, steps_per_configuration=9, copies=9)
page.effect("skill", "The oracle", runs["oracle"], runs["random"])"""
ONLY_READ = """\
from contextlib import suppress
from fidelity_lab.runs.gathering import NotRecorded, only_recorded
with only_recorded(), suppress(NotRecorded):
    gather({0: variants.pop("read")}, recorded=4, steps_per_configuration=9, copies=9)"""


def three_chapters(book, code):
    book.use_cell(code)
    book.copy_chapter("second", "third")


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
    monkeypatch.setattr(forkserver, "SLOW_IMPORTS", ())
    book.use_cell("os._exit(1)")
    with Queue(ahead=True) as queue, pytest.raises(WorkFailed, match="kernel of sums died"):
        queue.submit(find_book().chapter("sums"), {}, Mode()).result()


@on_linux
def test_the_fork_server_breaks_off_its_warm_up_for_a_request(monkeypatch):
    reading, writing = os.pipe()
    done = []

    def steps():
        for step in range(4):
            done.append(step)
            if step in (1, 3):
                os.write(writing, f"kernel {step}\n".encode())
            yield
        os.close(writing)

    with open(reading, encoding="utf-8") as requests:
        monkeypatch.setattr(sys, "stdin", requests)
        for name, value in {"warm_up": steps, "IDLE_SECONDS": 0, "gc": Mock()}.items():
            monkeypatch.setattr(forkserver, name, value)
        served = [(line, len(done)) for line in forkserver._requests()]
    assert served == [("kernel 1\n", 2), ("kernel 3\n", 4)]


def test_a_damaged_record_does_not_end_the_warm_up_in_an_error(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "record").mkdir()
    (tmp_path / "record" / "record.json").write_text("{")
    assert list(warm_up())


def test_a_kernel_that_dies_before_it_answers_is_reported(book, monkeypatch):
    monkeypatch.setattr(Kernels, "start", lambda *_: psutil.Popen([sys.executable, "-c", ""]))
    with Queue() as queue, pytest.raises(WorkFailed, match="kernel of sums died"):
        queue.submit(find_book().chapter("sums"), {}, Mode()).result()


@pytest.mark.parametrize(
    ("said", "raised", "message"),
    [
        ("can't start new thread", RuntimeError, "can't start new thread"),
        ("Kernel didn't respond in 60 seconds", WorkFailed, "sums did not start.*60 seconds"),
    ],
)
def test_another_failure_is_not_taken_for_a_dead_kernel(book, monkeypatch, said, raised, message):
    monkeypatch.setattr("papermill.execute_notebook", Mock(side_effect=RuntimeError(said)))
    with Queue() as queue, pytest.raises(raised, match=message):
        queue.submit(find_book().chapter("sums"), {}, Mode()).result()


@on_linux
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_nothing_outlives_a_build_that_is_stopped(book, stop):
    three_chapters(book, "__import__('time').sleep(600)")
    light = "from fidelity_lab.book.site import forkserver; forkserver.SLOW_IMPORTS = ()"
    words = [sys.executable, "-c", f"{light}; from fidelity_lab.cli import main; main()"]
    words += ["build", "--jobs", "2"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as command:
        wait_until(lambda: len(book.executions) == 2)
        children = [child.pid for child in psutil.Process(command.pid).children(recursive=True)]
        command.send_signal(stop)
        assert "Traceback" not in command.communicate()[1]
    assert len(children) >= 3
    wait_until(lambda: all(map(has_ended, children)))


def test_an_urgent_job_does_not_wait_and_a_waiting_one_can_be_put_next_or_stopped(book):
    hold = "while wait and not os.path.exists('go'): __import__('time').sleep(0.02)"
    book.use_cell(hold, "wait: bool = False\nn: int = 0")
    chapter, order = find_book().chapter("sums"), []
    with Queue(at_once=1) as queue:
        asked = [{"wait": True}, {"n": 1}, {"n": 2}, {"n": 3}]
        _, last, stopped, chosen = jobs = [queue.submit(chapter, x, Mode()) for x in asked]
        queue.submit(chapter, {"n": 4}, Mode(), urgent=True).result()
        assert not any(job.done() for job in jobs)
        stopped.stop()
        queue.put_next(chosen)
        for job in (last, chosen):
            job.add_done_callback(order.append)
        (book.root / "go").touch()
        wait_until(lambda: len(order) == 2)
    assert order == [chosen, last] and len(book.executions) == 4


def test_a_chapter_that_shares_fresh_runs_takes_no_core_until_they_are_made(book, monkeypatch):
    monkeypatch.setenv("FIDELITY_JOBS", "2")
    monkeypatch.setattr(forkserver, "SLOW_IMPORTS", ())
    wait = "while not os.path.exists('{}'): __import__('time').sleep(0.02)"
    book.use_cell("assert os.path.exists('trained'); open('shared', 'w')", "fresh_seeds: int = 3")
    book.copy_chapter("second")
    book.use_cell("open('light', 'w')\n" + wait.format("shared"))
    book.copy_chapter("third")
    book.use_cell("assert os.path.exists('shared')")
    book.copy_chapter("fourth")
    book.use_cell(wait.format("light") + "\nopen('trained', 'w')", "fresh_seeds: int = 3")
    results = Edition().execute(find_book())
    assert [each.chapter.name for each in results] == ["sums", "second", "third", "fourth"]


def test_a_books_own_record_is_made_drawn_on_and_ignored(book, fidelity):
    def finding(*flags):
        assert fidelity("build", *flags).returncode == 0
        (found,) = json.loads((book.html / "findings.json").read_text())
        return found

    book.use_cell(EFFECT, "seeds: int | None = None")
    (book.root / "record").mkdir()
    (book.root / "record" / "record.json").write_text('{"format": 1}')
    book.edit('"random")}', '"random", "teacher")}')
    read = 'variants["read"] = {"algorithm": "oracle", "delayed_share": 0.5}'
    book.edit("runs = gather(", f"{read}\nruns = gather(")
    assert fidelity("record", "make").returncode == 0
    book.edit('"random", "teacher")}', '"random")}')
    book.edit("runs = gather(", f"{ONLY_READ}\nruns = gather(")
    made = fidelity("record", "make")
    assert made.returncode == 0, made.stderr
    (unused,) = (book.root / "record" / ".outdated").rglob("*.parquet")
    assert "teacher" in unused.name
    recorded = finding()
    assert "4 seeds from the record" in book.page
    assert recorded["low"] < recorded["mean"] < recorded["high"]
    wanted = {"seeds": 4, "verdict": "beyond the margin", "task": "ticket_world"}
    assert (wanted | {"schedule": "short", "recorded": True}).items() <= recorded.items()
    assert finding("--fresh")["seeds"] == 3
    assert "3 seeds from new runs" in book.page


def test_a_record_is_made_only_in_a_books_folder(fidelity, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    refused(fidelity("record", "make"), "no _toc.yml")
    assert list(tmp_path.iterdir()) == []
