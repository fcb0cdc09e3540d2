"""What only a new process can show of `score` and `check`. It is started once."""

import json
import subprocess
import sys

import pytest

from fidelity_lab.ports.json_answers import probes_as_json
from fidelity_lab.runs import train
from support import tiny

pytestmark = pytest.mark.xdist_group("fresh process")
SCRIPT = """
import contextlib, io, json, os, signal, socket, sys, warnings
import psutil, types

psutil.signal = types.SimpleNamespace(**vars(signal))  # its part for this system needs them

for module, names in {
    os: "fork register_at_fork geteuid getuid killpg setsid getpgid sched_getaffinity wait4",
    signal: "SIGKILL SIGHUP SIGALRM SIGPIPE alarm",
    socket: "AF_UNIX",
}.items():
    for name in names.split():
        vars(module).pop(name, None)
sys.modules.update(fcntl=None, termios=None)
warnings.filterwarnings("error", category=EncodingWarning, module="fidelity")

from fidelity_lab.cli import app

found = {}
for name, words in json.loads(sys.argv[1]).items():
    with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO(), "utf-8")) as out:
        app(words, standalone_mode=False)
    out.seek(0)
    found[name] = {"out": out.read(), "modules": list(sys.modules)}
print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    """Each command's output, and the modules loaded by then, without the calls of Unix alone."""
    folder = tmp_path_factory.mktemp("fresh")
    train(tiny(algorithm="oracle"), folder / "run")
    port = "def replay_rows(rows):\n    return rows // 4\n"
    (folder / "port.py").write_text(port, encoding="utf-8")
    commands = {
        "file": ["score", "run/trace.csv"],
        "folder": ["score", "run", "--reward", "eval8", "--legacy"],
        "probes": ["check", "--probes"],
        "template": ["check", "new.py", "--template"],
        "port": ["check", "port.py"],
    }
    words = [sys.executable, "-X", "warn_default_encoding", "-c", SCRIPT, json.dumps(commands)]
    return json.loads(subprocess.check_output(words, cwd=folder))


def test_both_commands_work_without_the_calls_that_windows_lacks(found):
    assert "Discounted" in found["file"]["out"]
    assert "Earlier" in found["folder"]["out"]
    assert "Wrote new.py" in found["template"]["out"]
    assert "1 of 1 checked" in found["port"]["out"]


def test_scoring_loads_no_more_than_it_needs(found):
    assert {"torch", "scipy", "gymnasium", "bs4"} & {*found["file"]["modules"]} == set()
    assert "torch" not in found["folder"]["modules"]


def test_the_probes_are_the_same_in_another_process(found):
    assert found["probes"]["out"] == probes_as_json()
