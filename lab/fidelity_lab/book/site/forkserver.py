"""Linux's quick way to a kernel: a process that does the slow imports once, and forks for each.

It never runs a cell itself, so no chapter sees another's state. Nothing else in Fidelity forks.
"""

import gc
import importlib
import json
import os
import select
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping

from fidelity_lab.book.site.warming import warm_up
from fidelity_lab.processes import ONE_THREAD, start_child
from fidelity_lab.store.fingerprints import Fingerprint, code_paths, run_code

SLOW_IMPORTS = (
    *("seaborn", "scipy.stats", "matplotlib.backends.backend_svg", "torch._dynamo"),
    *("ipykernel.ipkernel", "ipykernel.debugger", "fidelity_lab.book.page.findings"),
    *("fidelity_lab.book.page.figures", "fidelity_lab.runs.resuming", "fidelity.algorithms.ppo"),
    *("matplotlib.backends.backend_pdf", "pandas.io.formats.style", "pyarrow.parquet"),
    *("fidelity_lab.book.page.effect_plots", "fidelity_lab.book.page.answers", "fidelity_lab.tidy"),
    "fidelity_lab.ports.tiny_model",
)
IDLE_SECONDS = 3  # with no kernel asked for, after which it warms up
_INLINE = "module://matplotlib_inline.backend_inline"


def can_fork() -> bool:
    """macOS has the call too, but its system libraries do not survive it."""
    return sys.platform == "linux" and hasattr(os, "fork")


class Forkserver:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self._code = Fingerprint(code_paths())
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(os.getpid()), *SLOW_IMPORTS],
            # A kernel sets the backend, but matplotlib has read it by then.
            env={**environment, **ONE_THREAD, "MPLBACKEND": _INLINE},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )

    def is_current(self) -> bool:
        return self._process.poll() is None and not self._code.written()

    def fork(self, arguments: str) -> int | None:
        """The id of a new kernel, or None if the server has died."""
        assert self._process.stdin and self._process.stdout
        try:
            self._process.stdin.write(f"{arguments}\n".encode())
            return int(self._process.stdout.readline())
        except (OSError, ValueError):
            return None

    def close(self) -> None:
        with self._process:
            self._process.kill()


def _requests() -> Iterator[str]:
    """The lines of standard input. Each waits for its answer, so none can lie in the buffer."""

    def waiting(seconds: float) -> bool:
        return bool(select.select([sys.stdin], [], [], seconds)[0])

    steps = warm_up()
    while True:
        if not waiting(IDLE_SECONDS):
            for _ in steps:
                if waiting(0):
                    break
            gc.freeze()
        if not (line := sys.stdin.readline()):
            return
        yield line


def _serve(parent: int, imports: list[str]) -> None:
    answers = os.dup(1)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # so that no import prints into them
    start_child(parent)
    from fidelity_lab.book.site.in_kernel import start

    for name in imports:
        importlib.import_module(name)
    run_code()
    gc.freeze()  # or each kernel's collector would copy every shared page
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # which leaves no zombies
    for line in _requests():
        if kernel := os.fork():
            os.write(answers, f"{kernel}\n".encode())
            continue
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.close(answers)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        return start(*json.loads(line))


if __name__ == "__main__":
    _serve(int(sys.argv[1]), sys.argv[2:])
