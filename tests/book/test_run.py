import html
import re
import signal
import subprocess

import nbformat
import psutil
import pytest

from fidelity.errors import UserError
from fidelity_lab.book.parameters import Parameters
from fidelity_lab.book.site.notebooks import reader_notebook
from fidelity_lab.store import cache
from small_book import execute
from support import COMMAND, has_ended, refused, wait_until


def test_values_are_parsed_by_their_types_and_text_stays_text(book, fidelity):
    label = '=<b>"x"</b> $y$ **z** ````` {{ generated.api() }} \'\n# no'
    source = book.chapter.read_bytes()
    pairs = {"numbers": "[0, -1]", "loud": "false", "label": label, "seeds": 7}
    result = fidelity("run", "sums", *(x for pair in pairs.items() for x in ("-p", *pair)))
    assert result.returncode == 0, result.stderr
    assert "few: fails" in result.stdout
    page = (book.root / "_runs" / "sums" / "index.html").read_text()
    assert "<b>" not in page
    shown = f"Label {label.replace(chr(10), ' ')}, tail 2, numbers [0, -1], loud False."
    assert shown in html.unescape(re.sub("<[^>]*>", "", page))
    assert book.chapter.read_bytes() == source
    assert not book.html.exists()

    (book.root / "_runs" / "sums.ipynb").write_text("my edits")
    refused(fidelity("run", "sums"), "has been edited since")


def test_values_reach_the_kernel_and_the_download_as_data(book):
    text = '"a" \'b\' \\n\n# no\r\0 ${HOME} $HOME {pm.run_uuid} {} é\U0001f600\u2028 """ \\'
    values = {"text": text, "nested": {text: [[1, None], {"x": [True, 1e-300]}]}, "nothing": None}
    declared = 'text: str = ""\nnested: dict = {}\nnothing: int | None = 1'
    book.use_cell("print(ascii([text, nested, nothing]))", declared)
    executed = execute(**values)
    assert executed.notebook.cells[-1].outputs[0].text == f"{list(values.values())!a}\n"
    _, parameters, _ = nbformat.reads(reader_notebook(executed), 4).cells
    assert parameters.metadata.tags == ["parameters"]
    exec(parameters.source, {}, names := {})
    assert names == values


@pytest.mark.parametrize(
    ("words", "phrase"),
    [
        (["sums", "-p", "sedes", "2"], "Did you mean 'seeds'"),
        (["sums", "-p", "seeds", "10"], "less than or equal to 9"),
        (["sums", "-p", "numbers", "[1, x]"], "numbers, item 2"),
        (["sums", "-p", "kind", "c"], "'a' or 'b'"),
        (["sum"], "Did you mean 'sums'"),
    ],
)
def test_a_mistake_is_refused_before_any_cell_runs(book, fidelity, words, phrase):
    refused(fidelity("run", *words), phrase)
    assert book.executions == []


def test_list_shows_types_defaults_and_help(book, fidelity):
    lines = fidelity("list", "sums").stdout.splitlines()
    assert lines[:4] == [
        *("seeds = 3  (integer ≥ 1, ≤ 9)", "    How many; n = 2 is usual."),
        *("label = plain  (text)", "    Any text."),
    ]
    assert "gae = degenerate  (degenerate | episodic)" in fidelity("list", "train").stdout


@pytest.mark.parametrize("cell", ["n = 3", "n: int = 1\nm: int = n + 1", "import os"])
def test_nothing_may_be_derived_in_a_parameters_cell(cell):
    with pytest.raises(UserError, match="name: type = literal"):
        Parameters(cell, "chapter")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_kernel_outlives_the_command(book, stop):
    book.use_cell("__import__('time').sleep(600)")
    with subprocess.Popen([*COMMAND, "run", "sums"], stderr=subprocess.PIPE, text=True) as command:
        wait_until(lambda: book.executions)
        kernels = [child.pid for child in psutil.Process(command.pid).children(recursive=True)]
        command.send_signal(stop)
        assert "Traceback" not in command.communicate()[1]
    assert kernels
    assert command.returncode != 0
    wait_until(lambda: all(map(has_ended, kernels)))
    assert not list((cache.cache_folder() / "chapters").glob("*/outputs.json"))
