"""What several test modules share."""

import os
import subprocess
import sys
import time
from pathlib import Path

import psutil

from fidelity.settings import Settings
from fidelity.training import Learner
from fidelity_lab.runs import training as loop

ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, "-P", "-m", "fidelity"]
WAREHOUSES = [
    f"{task}_{way}bound" for task in ("allocation", "scheduling") for way in ("out", "in")
]


def tiny(**changes):
    """A run of a second or so that still shifts twice."""
    return Settings(**{"steps_per_configuration": 6, "copies": 6} | changes)


def interrupt_after(monkeypatch, updates):
    """Make the next run stop after this many updates, having saved at each."""
    learn, calls = Learner.learn, iter(range(updates + 1))

    def counted(self):
        if next(calls, None) == updates:
            raise KeyboardInterrupt
        return learn(self)

    monkeypatch.setattr(Learner, "learn", counted)
    monkeypatch.setattr(loop, "SAVE_EVERY_SECONDS", 0)
    monkeypatch.setattr(loop, "SAVING_OVERHEAD", float("inf"))


def fidelity(*words, cwd=None, **environment):
    """Run the command as a user would."""
    return subprocess.run(
        [*COMMAND, *map(str, words)],
        capture_output=True,
        text=True,
        cwd=cwd,
        env=os.environ | {name: str(value) for name, value in environment.items()},
        timeout=900,
    )


def refused(result, *phrases):
    """Check for the exit status, and the single message, of a user's mistake."""
    assert result.returncode == 2, result.stderr
    assert "Traceback" not in result.stderr
    for phrase in phrases:
        assert phrase in result.stderr


def wait_until(condition, seconds=180):
    """Wait for another process. The limit only stops a hang."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return found


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
