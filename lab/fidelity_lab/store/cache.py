"""One cache for everything slow: supervised starts, runs and executed chapters.

An entry is a folder named by a hash of all that it depends on. It is made under a lock, renamed
into place when whole, and checked against its own list of hashes before each use.
"""

import contextlib
import json
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from fidelity.errors import UserError
from fidelity_lab.console import report
from fidelity_lab.places import LIBRARY
from fidelity_lab.store.digests import digest, folder_digests
from fidelity_lab.store.fingerprints import all_code, training_code
from fidelity_lab.store.writing import disk_full, says_full, write_atomically, writing_to

_CONTENTS, _BEGUN, ORIGIN = ".contents.json", ".begun", ".origin.json"
INSTALLATIONS = "installations"
TRAINED = ("starts", "runs", "unrepeatable")
"""The kinds of entry that depend only on the code that a run passes through."""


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


@contextlib.contextmanager
def only_one(folder: Path, busy: str) -> Iterator[None]:
    """Keep other commands out of a folder, or refuse with this message if one is in it."""
    try:
        held = lock(str(folder.resolve())).acquire(timeout=0)
    except Timeout:
        raise UserError(busy) from None
    with held:
        yield


def lookup(key: str, since: float = 0) -> Path | None:
    """The entry's folder, if it is there, undamaged, and was not begun before that time."""
    folder = cache_folder() / key
    try:
        if float((folder / _BEGUN).read_bytes()) < since:
            return None
        whole = json.loads((folder / _CONTENTS).read_bytes()) == folder_digests(folder)
    except (OSError, ValueError):
        return None
    return folder if whole else None


def cached(key: str, make: Callable[[Path], object], place: str = "", since: float = 0) -> Path:
    """The folder for `key`, which `make` fills if no process has done so since that time.

    Entries with the same `place` are versions of one thing, and only the last used is in use.
    """
    if found := lookup(key, since):
        with contextlib.suppress(OSError):  # a cache may be read-only
            _note_use(key, found, place)
        return found
    guard = lock(key)
    try:
        guard.acquire(timeout=30)
    except Timeout:
        report(f"Waiting for another process to finish {key}.")
        guard.acquire()
    try:
        with writing_to(cache_folder()):
            return lookup(key, since) or _make_entry(key, make, place)
    finally:
        guard.release()


def under_way(key: str) -> Path:
    """Where an entry lies until it is whole."""
    return cache_folder() / f"{key}.partial"


def code_behind(kind: str) -> str:
    """A hash of the code that makes one kind of entry. Under other code, its keys are others."""
    return digest(training_code()) if kind in TRAINED else all_code()


def note_installation(kind: str, code: str) -> None:
    """Installations may share a cache, so each says which code it has now."""
    own = {"paths": [sys.prefix, str(LIBRARY)], "kind": kind}
    path = cache_folder() / INSTALLATIONS / f"{digest(own)}.json"
    _write_if_other(path, own | {"code": code})


def _note_use(key: str, folder: Path, place: str) -> None:
    code = code_behind(kind := key.partition("/")[0])
    note_installation(kind, code)
    _write_if_other(folder / ORIGIN, {"code": code, "place": place})
    (folder / ORIGIN).touch()


def _write_if_other(path: Path, value: object) -> None:
    content = json.dumps(value).encode()
    if not path.is_file() or path.read_bytes() != content:
        path.parent.mkdir(exist_ok=True)
        with lock(str(path)):
            write_atomically(path, content)


def _make_entry(key: str, make: Callable[[Path], object], place: str) -> Path:
    folder = cache_folder() / key
    partial = under_way(key)
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    try:
        begun = time.time()
        make(partial)
        (partial / _BEGUN).write_bytes(str(begun).encode())
        (partial / _CONTENTS).write_bytes(json.dumps(folder_digests(partial)).encode())
        _note_use(key, partial, place)
        shutil.rmtree(folder, ignore_errors=True)
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    return folder
