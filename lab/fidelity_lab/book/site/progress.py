"""Following an execution from another thread, and stopping it."""

import contextlib
import re
import time
from typing import Any

import psutil

from fidelity.errors import WorkFailed

_RUN = re.compile(r"Run (\d+) of (\d+):")


class Watch:
    """What a kernel has said of its progress. To papermill it is the kernel's standard error."""

    def __init__(self) -> None:
        self.began: float | None = None
        self.cell = 0
        self.estimate = self.latest = ""
        self.runs: tuple[int, int] | None = None
        """While it trains, the number of the latest run, and how many there are."""
        self.stopped = False
        self._kernel: psutil.Process | None = None

    def stop(self) -> bool:
        """End the kernel, and with it any workers that it started. False if it has none yet."""
        self.stopped = True
        if self._kernel:
            with contextlib.suppress(psutil.NoSuchProcess):
                self._kernel.kill()
        return self._kernel is not None

    def kernel_began(self, process: int) -> None:
        self.began, self._kernel = time.monotonic(), psutil.Process(process)

    def refuse_if_stopped(self) -> None:
        if self.stopped:
            raise WorkFailed("It was stopped.")

    def cell_begins(self, cell: Any, **_: Any) -> None:
        self.refuse_if_stopped()
        if "injected-parameters" not in cell.metadata.get("tags", ()):
            self.cell, self.latest, self.runs = self.cell + 1, "", None

    def write(self, text: str) -> None:
        from fidelity_lab.runs.estimates import ANNOUNCEMENT

        for line in filter(None, map(str.strip, text.splitlines())):
            if not ANNOUNCEMENT.fullmatch(line):
                self.latest = line[:300]
            elif not self.estimate.startswith("In all"):
                self.estimate, self.runs = line, None
            if counted := _RUN.match(line):
                self.runs = int(counted[1]), int(counted[2])

    def flush(self) -> None:
        pass
