"""One cache for everything slow: supervised starts, runs and executed chapters.

An entry is a folder named by a hash of all that it depends on. It is made under a lock, renamed
into place when whole, and checked against its own list of hashes before each use.
"""

import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock, Timeout

from fidelity.errors import UserError
from fidelity_lab.console import report
from fidelity_lab.disk import disk_full, says_full, writing_to
from fidelity_lab.runs.keys import digest, folder_digests

_CONTENTS = ".contents.json"


def cache_folder() -> Path:
    """`FIDELITY_CACHE`, or `fidelity` in the user's cache folder."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("FIDELITY_CACHE") or home / "fidelity").expanduser().absolute()


def lock(name: str) -> FileLock:
    """A lock shared by every process that uses this cache. A killed holder releases it."""
    folder = cache_folder() / "locks"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        if says_full(error):
            raise disk_full(cache_folder()) from None
        advice = "Set FIDELITY_CACHE to a folder that you can write to."
        raise UserError(f"Cannot use the cache {folder}: {error.strerror}. {advice}") from None
    return FileLock(folder / digest(name))


def lookup(key: str) -> Path | None:
    """The entry's folder, if it is there and undamaged."""
    folder = cache_folder() / key
    try:
        whole = json.loads((folder / _CONTENTS).read_bytes()) == folder_digests(folder)
    except (OSError, ValueError):
        return None
    return folder if whole else None


def cached(key: str, make: Callable[[Path], object]) -> Path:
    """The folder for `key`, which `make` fills if no process has yet."""
    if found := lookup(key):
        return found
    guard = lock(key)
    try:
        guard.acquire(timeout=30)
    except Timeout:
        report(f"Waiting for another process to finish {key}.")
        guard.acquire()
    try:
        with writing_to(cache_folder()):
            return lookup(key) or _make_entry(cache_folder() / key, make)
    finally:
        guard.release()


def _make_entry(folder: Path, make: Callable[[Path], object]) -> Path:
    partial = folder.with_name(folder.name + ".partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    try:
        make(partial)
        (partial / _CONTENTS).write_text(json.dumps(folder_digests(partial)))
        shutil.rmtree(folder, ignore_errors=True)
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    return folder
