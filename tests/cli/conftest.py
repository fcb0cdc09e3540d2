import subprocess
import sys

import pytest

from fidelity_lab import cli


@pytest.fixture
def fidelity(monkeypatch, capsys):
    """Run the command in this process, and return what `subprocess.run` would."""

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["fidelity", *map(str, words)])
        with pytest.raises(SystemExit) as stopped:
            cli.main()
        return subprocess.CompletedProcess(words, stopped.value.code, *capsys.readouterr())

    return run
