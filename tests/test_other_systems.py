"""Every command, with the calls that macOS or Windows lacks taken away from all its processes."""

import os
import re
import shutil

import pytest

from fidelity_lab.places import LIBRARY, WORKBENCH
from small_book import Server, SmallBook
from support import fidelity, wait_until

TAKE_AWAY = """
import functools, os, signal, socket
import psutil, send2trash, platformdirs, tornado.netutil  # which choose by the name of the system
socket.socketpair = functools.partial(socket.socketpair, socket.AF_UNIX)  # Windows has its own
for module, names in {
    os: "fork forkpty register_at_fork geteuid getuid getpgid getpgrp killpg setsid setpgid "
    "sched_getaffinity",
    signal: "SIGHUP SIGUSR1 SIGCHLD SIGALRM",
    socket: "AF_UNIX",
}.items():
    for name in names.split():
        vars(module).pop(name, None)
"""


def without_posix(folder):
    folder.mkdir()
    (folder / "sitecustomize.py").write_text(TAKE_AWAY)
    paths = [str(folder), *filter(None, [os.environ.get("PYTHONPATH")])]
    # Windows opens text in a code page unless told otherwise.
    strict = {"PYTHONWARNDEFAULTENCODING": "1", "LC_ALL": "C", "PYTHONCOERCECLOCALE": "0"}
    return {"PYTHONPATH": os.pathsep.join(paths), "PYTHONUTF8": "0", **strict}


@pytest.fixture
def bare(tmp_path):
    own = without_posix(tmp_path / "system") | {"EXECUTIONS": tmp_path / "executions"}

    def run(*words, cwd=tmp_path):
        result = fidelity(*words, cwd=cwd, **own)
        assert result.returncode == 0, result.stderr
        ours = [x for x in result.stderr.splitlines() if "EncodingWarning" in x]
        assert [x for x in ours if "site-packages" not in x and "/lib/python" not in x] == []
        return result.stdout

    return run


def test_only_the_forkserver_names_such_a_call():
    """Some cannot be taken away, since on Linux the kernel and psutil need them."""
    unix = r"\bos\.(fork|gete?uid|killpg|setsid)\b|signal\.SIG(?!INT|_)|import (fcntl|pwd|resource)"
    sources = [*LIBRARY.rglob("*.py"), *WORKBENCH.rglob("*.py")]
    assert [x.name for x in sources if re.search(unix, x.read_text())] == ["forkserver.py"]


def test_build_executes_chapters_side_by_side_and_prints_and_run_reruns(bare, tmp_path):
    book = SmallBook(tmp_path / "book")
    meet = "while len(open(os.environ['EXECUTIONS']).read().split()) < 2: pass\nprint('é −', n)"
    book.use_cell(meet, "n: int = 1")
    book.copy_chapter("second", "third")
    pdf = ["--pdf"] * bool(shutil.which("chromium"))
    assert "3 executed" in bare("build", "--jobs", 2, *pdf, cwd=book.root)
    assert "é − 1" in book.page
    assert (book.root / "_build" / "pdf" / "fidelity.pdf").exists() == bool(pdf)
    assert "n: 1 -> 5" in bare("run", "sums", "-p", "n", 5, cwd=book.root)


def test_init_score_check_and_sweep(bare, tmp_path):
    bare("init", "mine")
    (tmp_path / "t.csv").write_text("step,configuration,reward\n0,é,0.5\n1,b,0.25\n")
    assert '"undiscounted_reward": 0.75' in bare("score", "t.csv", "--json")
    (tmp_path / "port.py").write_text(
        "import numpy as np\ndef ratio(new, old):\n    return np.exp(np.mean(new - old))\n"
    )
    assert "1 of 1" in bare("check", "port.py")
    (tmp_path / "g.yaml").write_text("algorithm: oracle\nsteps_per_configuration: 3\ncopies: 2")
    assert "0 failed" in bare("sweep", "g.yaml", "--out", "swept")


def test_serve_builds_and_reruns(tmp_path):
    book = SmallBook(tmp_path / "book")
    book.use_cell("print('It is', n)", "n: int = 1")
    (book.root / "random.py").write_text("raise SystemExit('This hid the real one.')")
    server = Server(book, without_posix(tmp_path / "system"))
    try:
        wait_until(lambda: "It is 1" in server.ask("/fidelity/chapters/sums.html")[1])
        asked = {"chapter": "sums", "values": {"n": "5"}}
        address = server.ask("/fidelity-api/rerun", asked)[1].split('"')[3]
        wait_until(lambda: "It is 5" in server.ask(address)[1])
    finally:
        server.stop()
