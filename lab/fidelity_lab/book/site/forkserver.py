"""A process that does the slow imports once, and then forks a kernel for each chapter.

It never runs a cell itself, so no chapter sees another's state. Jupyter needs a process of its own
to start and stop, so it is given a stand-in that lives exactly as long as the kernel.
"""

import contextlib
import gc
import importlib
import os
import socketserver
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from fidelity_lab.places import LIBRARY, WORKBENCH
from fidelity_lab.processes import ONE_THREAD, collect_garbage_rarely, start_child
from fidelity_lab.store.digests import Stamps

SLOW_IMPORTS = (
    *(
        "fidelity_lab.book.site.in_kernel",
        "fidelity_lab.book.page.warehouse",
        "seaborn",
        "scipy.stats",
    ),
    *("matplotlib.backends.backend_svg", "fidelity.algorithms.ppo", "fidelity_lab.runs.resuming"),
    *("ipykernel.ipkernel", "ipykernel.debugger", "torch._dynamo"),
)
INLINE = "module://matplotlib_inline.backend_inline"
_STAND_IN = """\
import os, signal, socket, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
line = socket.socket(socket.AF_UNIX)
line.connect(sys.argv[1])
line.sendall(f"{os.getpid()} {sys.argv[2]}\\n".encode())
line.recv(1)
"""


class Nursery(NamedTuple):
    socket: str
    stamps: Stamps
    """The code as it was before the nursery imported it."""
    alive: Callable[[], bool]

    @property
    def kernel_command(self) -> list[str]:
        return [sys.executable, "-I", "-S", "-c", _STAND_IN, self.socket, "{connection_file}"]


@contextlib.contextmanager
def nursery(jobs_each: int, wanted: Callable[[], bool] = lambda: True) -> Iterator[Nursery | None]:
    """None where forking is unsafe, or fails, or it is no longer `wanted` by the time it is ready.

    On the way out, every kernel ends.
    """
    with tempfile.TemporaryDirectory() as private:  # only this user may ask for a kernel
        socket, stamps = os.path.join(private, "socket"), Stamps([LIBRARY, WORKBENCH])
        if sys.platform != "linux" or len(socket) >= 100:
            yield None
            return
        command = [sys.executable, "-P", "-m", __name__, socket, str(os.getpid()), *SLOW_IMPORTS]
        own = {"PYTHONWARNINGS": "ignore", "FIDELITY_JOBS": str(jobs_each)}
        own["MPLBACKEND"] = INLINE  # a kernel sets this, but matplotlib has read it by then
        with subprocess.Popen(
            command,
            env=os.environ | ONE_THREAD | own,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            start_new_session=True,
        ) as process:
            try:
                while process.poll() is None and not Path(socket).exists() and wanted():
                    time.sleep(0.05)
                made = Nursery(socket, stamps, lambda: process.poll() is None)
                yield made if made.alive() and wanted() else None
            finally:
                process.kill()


class _Server(socketserver.ForkingMixIn, socketserver.UnixStreamServer):
    max_children = 1000
    parent = 0

    def service_actions(self) -> None:
        super().service_actions()
        if os.getppid() != self.parent:
            os._exit(1)


class _Kernel(socketserver.StreamRequestHandler):
    def handle(self) -> None:
        from fidelity_lab.book.site.in_kernel import start

        stand_in, _, connection_file = self.rfile.readline().decode().strip().partition(" ")
        start_child(os.getppid())
        sys.argv = ["ipykernel", "-f", connection_file, "--HistoryManager.hist_file=:memory:"]
        start(int(stand_in))


def _serve(socket: str, parent: int, imports: list[str]) -> None:
    collect_garbage_rarely()
    for name in imports:
        importlib.import_module(name)
    gc.freeze()  # or each kernel's collector would copy every shared page
    _Server.parent = parent
    _Server(socket, _Kernel).serve_forever()


if __name__ == "__main__":
    _serve(sys.argv[1], int(sys.argv[2]), sys.argv[3:])
