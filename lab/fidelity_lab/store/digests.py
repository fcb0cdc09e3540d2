"""Short hashes of data, of files and of folders."""

import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fidelity.errors import UserError


def digest(value: Any) -> str:
    """A hash of plain data."""
    return bytes_digest(json.dumps(value, sort_keys=True).encode())


def bytes_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:24]


def files_in(path: Path) -> Iterator[Path]:
    """A file itself, or each file under a folder, hidden files and bytecode aside."""
    return map(Path, file_names(path))


def file_names(path: Path) -> Iterator[str]:
    """The same as text, which is several times quicker."""
    if os.path.isfile(path):
        yield str(path)
    for parent, folders, files in os.walk(path, followlinks=True):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__pycache__")))
        names = (os.path.join(parent, name) for name in sorted(files) if not name.startswith("."))
        yield from filter(os.path.isfile, names)


def folder_digests(folder: Path) -> dict[str, str]:
    return {path.relative_to(folder).as_posix(): file_digest(path) for path in files_in(folder)}


def paths_digest(*paths: Path) -> str:
    """One hash of a user's files and folders. Run folders and checkpoints store it."""
    try:
        return digest([folder_digests(p) if p.is_dir() else file_digest(p) for p in paths])
    except OSError as error:
        raise UserError(f"Cannot read {error.filename}: {error.strerror}.") from None
