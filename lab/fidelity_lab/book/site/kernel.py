"""The kernel that chapters run in."""

import asyncio
import contextlib
import os
import signal
import sys
import tempfile
import uuid
from collections.abc import Callable
from typing import Any

from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager

from fidelity_lab.book.site.forkserver import Nursery


class OwnKernel(AsyncKernelManager):
    """This interpreter, whichever environment the installed `python3` kernel belongs to."""

    began: Callable[[int], object] | None = None
    """Told the id of the kernel's process."""

    def __init__(self, **options: Any) -> None:
        if os.name == "posix":  # no ports, for which two builds could race
            socket = os.path.join(tempfile.gettempdir(), f"fidelity-{uuid.uuid4().hex[:12]}")
            if len(socket) < 100:
                options |= {"transport": "ipc", "ip": socket}
        super().__init__(**options)

    async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
        # nbclient's handlers would turn Ctrl-C into a report that the kernel died.
        for stop in (signal.SIGINT, signal.SIGTERM):
            with contextlib.suppress(RuntimeError):  # not on this platform or thread
                asyncio.get_running_loop().remove_signal_handler(stop)
        await super().start_kernel(**options)
        if self.began:
            self.began(self.provisioner.pid)  # type: ignore[union-attr]

    @property
    def kernel_spec(self) -> KernelSpec:
        start = f"from fidelity_lab.book.site.in_kernel import start; start({os.getpid()})"
        argv = [sys.executable, "-P", "-c", start, "-f", "{connection_file}"]
        return KernelSpec(argv=argv, language="python", env={"PYTHONWARNINGS": "ignore"})


def kernel_class(nursery: Nursery | None, began: Callable[[int], object] | None) -> type[OwnKernel]:
    """Kernels that are forked from a nursery, or else started from nothing."""
    members: dict[str, Any] = {"began": began}
    if nursery:
        members["kernel_spec"] = KernelSpec(argv=nursery.kernel_command, language="python")
    return type("ChapterKernel", (OwnKernel,), members)
