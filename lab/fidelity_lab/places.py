"""Where the code, the book and the record are."""

from pathlib import Path

import fidelity

LIBRARY, WORKBENCH = Path(fidelity.__file__).parent, Path(__file__).parent
RECORD_INDEX = "record.json"


def packaged_root() -> Path:
    """The copy of the book in the wheel, or the checkout of an editable install."""
    return WORKBENCH / "_book" if (WORKBENCH / "_book").is_dir() else WORKBENCH.parents[1]


def book_root() -> Path:
    """The current folder if it holds a book, and the packaged book otherwise."""
    return Path.cwd() if Path("_toc.yml").is_file() else packaged_root()


def packaged_record() -> Path:
    return packaged_root() / "record"


def own_record() -> Path:
    return Path.cwd() / "record"


def record_folder() -> Path:
    """The record of the book in the current folder if it has one, and else the packaged one."""
    return own_record() if (own_record() / RECORD_INDEX).is_file() else packaged_record()
