"""Writing to a disk that may fill up, or to a file that another process may be reading."""

import contextlib
import errno
import os
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

from fidelity.errors import WorkFailed

MANIFEST = ".fidelity-files.json"
"""In a folder of results, the list of the files that Fidelity wrote there."""
# Libraries in other languages pass the system's words on, but not its number.
_FULL = tuple(map(os.strerror, (errno.ENOSPC, errno.EDQUOT)))


def says_full(message: object) -> bool:
    return any(words in str(message) for words in _FULL)


def disk_full(folder: str | Path) -> WorkFailed:
    return WorkFailed(f"The disk that holds {folder} is full. Free some space, and run again.")


@contextlib.contextmanager
def writing_to(folder: str | Path) -> Iterator[None]:
    """Turn a full disk into one message that names this folder."""
    try:
        yield
    except Exception as error:
        if says_full(error):
            raise disk_full(folder) from None
        raise


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    # Windows cannot remove a file that a dying process still holds.
    with writing_to(gettempdir()), TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        yield Path(scratch)


def write_atomically(path: Path, content: bytes) -> None:
    """Replace a file, so that a reader or a crash sees the old one or the new one."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
