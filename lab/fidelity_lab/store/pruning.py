"""What is in the cache, and which of it nothing uses."""

import contextlib
import json
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from filelock import Timeout

from fidelity_lab.store.cache import (
    INSTALLATIONS,
    ORIGIN,
    cache_folder,
    code_behind,
    lock,
    note_installation,
)

KINDS = {
    "starts": "Supervised starts",
    "runs": "Runs",
    "unrepeatable": "Runs that never repeat",
    "chapters": "Executed chapters",
    "sites": "Rendered pages",
}
"""Its folders. Whatever else is there, it leaves alone."""
A_DAY = 24 * 60 * 60


class Entry(NamedTuple):
    kind: str
    folder: Path
    size: int
    unused: bool


def survey() -> list[Entry]:
    """Every entry. One is unused if no installation would ask for it again."""
    found = []
    for kind in (kind for kind in KINDS if (cache_folder() / kind).is_dir()):
        with contextlib.suppress(OSError):
            note_installation(kind, code_behind(kind))
        current, places = {code_behind(kind), *_installed_code(kind)}, set()
        folders = (x for x in (cache_folder() / kind).iterdir() if x.is_dir() and _is_a_key(x))
        for folder in sorted(folders, key=_last_used, reverse=True):
            origin = _read(folder / ORIGIN)
            place = origin.get("code"), origin.get("place") or folder.name
            if folder.suffix == ".partial":
                unused = not _being_made(kind, folder)
            elif kind == "unrepeatable":  # whoever asked for it may still be reading it
                unused = time.time() - _last_used(folder) > A_DAY
            else:
                unused = origin.get("code") not in current or place in places
                places.add(place)
            found.append(Entry(kind, folder, _size(folder), unused))
    return found


def prune(entries: list[Entry]) -> list[Entry]:
    """Remove the unused ones, unless a process has begun to make them again. Gives what went."""
    removed = []
    for entry in (entry for entry in entries if entry.unused):
        with contextlib.suppress(Timeout), _lock(entry.kind, entry.folder):
            if entry.folder.exists():
                shutil.rmtree(entry.folder)
                removed.append(entry)
    return removed


def _is_a_key(folder: Path) -> bool:
    """The cache may be a folder that the user also keeps things in."""
    name = folder.name.removesuffix(".partial")
    return len(name) in (24, 32) and set(name) <= set("0123456789abcdef")


def _installed_code(kind: str) -> Iterator[str]:
    for each in map(_read, (cache_folder() / INSTALLATIONS).glob("*.json")):
        if each.get("kind") == kind and all(Path(path).exists() for path in each["paths"]):
            yield each["code"]


def _lock(kind: str, folder: Path) -> Any:
    return lock(f"{kind}/{folder.name.removesuffix('.partial')}").acquire(timeout=0)


def _being_made(kind: str, folder: Path) -> bool:
    with contextlib.suppress(Timeout), _lock(kind, folder):
        return False
    return True


def _read(path: Path) -> dict[str, Any]:
    with contextlib.suppress(OSError, ValueError, TypeError):
        return dict(json.loads(path.read_bytes()))
    return {}


def _last_used(folder: Path) -> float:
    for path in (folder / ORIGIN, folder):
        with contextlib.suppress(OSError):
            return path.stat().st_mtime
    return 0


def _size(folder: Path) -> int:
    size = 0
    for path in folder.rglob("*"):
        with contextlib.suppress(OSError):  # another process may be at work in it
            size += path.stat().st_size if path.is_file() else 0
    return size
