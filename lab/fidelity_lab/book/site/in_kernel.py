"""What runs inside a chapter's kernel, beside the chapter."""

import os
import sys
from typing import Any

from ipykernel.kernelapp import launch_new_instance
from IPython.display import display

from fidelity_lab.processes import start_child

_opened: set[str] = set()


def start(parent: int) -> None:
    start_child(parent)
    sys.path.append(os.getcwd())  # last, so that a user's `random.py` hides nothing
    sys.addaudithook(_note_open)
    launch_new_instance()


def show_opened() -> None:
    """The cell after a chapter's last: the paths that Python has opened to read."""
    display({"application/json": sorted(_opened)}, raw=True)


def _note_open(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and not isinstance(arguments[0], int) and not arguments[2] & os.O_WRONLY:
        _opened.add(os.fsdecode(arguments[0]))
