"""What a chapter's kernel does before its first cell."""

import json
import os
import sys
from typing import Any

from ipykernel.kernelapp import IPKernelApp

from fidelity_lab.processes import start_child
from fidelity_lab.runs.mode import Mode, in_mode


class ChapterKernel(IPKernelApp):
    """A reader's IPython settings and start-up files could change a page, so none is read."""

    def load_config_file(self, *_: Any, **__: Any) -> None:
        pass

    def init_code(self) -> None:
        pass


def start(parent: int, connection_file: str, mode: dict[str, Any]) -> None:
    start_child(parent)
    sys.path.append(os.getcwd())  # last, so that a user's `random.py` hides nothing
    profile = f"--ipython-dir={os.path.dirname(connection_file)}"
    words = ["-f", connection_file, profile, "--HistoryManager.hist_file=:memory:"]
    with in_mode(Mode(**mode)):
        ChapterKernel.launch_instance([*words, "--IPKernelApp.parent_handle=0"])


if __name__ == "__main__":
    start(*json.loads(sys.argv[1]))
