"""`fidelity record make` and `fidelity record check`, less the executing of chapters."""

import contextlib
import functools
import json
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from filelock import Timeout

from fidelity.errors import UserError
from fidelity_lab.console import progress, report
from fidelity_lab.runs.record.arms import arm_of, open_arm
from fidelity_lab.runs.record.filling import Job, now
from fidelity_lab.runs.record.index import (
    FOLDER,
    FORMAT,
    INDEX,
    MAKING,
    arm_files,
    passing_on,
    read_index,
    record_folder,
)
from fidelity_lab.runs.record.staleness import code_stamp, stale_in, what_differs
from fidelity_lab.store.cache import lock
from fidelity_lab.store.digests import digest
from fidelity_lab.store.writing import write_atomically, writing_to

OUTDATED = "outdated"


def check(folder: Path) -> dict[str, list[str]]:
    """Probe every arm. For each way in which the library differs, the arms that show it."""
    read_index(folder)
    if not (paths := arm_files(folder)):
        raise UserError(f"{folder} has no runs. Make them with `fidelity record make`.")
    found = defaultdict(list)
    probed = functools.cache(what_differs)
    for arm in map(open_arm, progress(paths, desc="Probing")):
        if differing := stale_in(arm, probed):
            values = {"algorithm": arm.example.settings.algorithm} | arm_of(arm.example.settings)
            found[_listed(differing)].append(" ".join(f"{k}={v}" for k, v in values.items()))
    return found


def _listed(names: list[str], most: int = 4) -> str:
    return "; ".join(names[:most]) + (f"; and {len(names) - most} more" if names[most:] else "")


@contextlib.contextmanager
def making(whole: bool, fresh: bool, scheduler: str | None) -> Iterator[Path]:
    """Chapters that are executed meanwhile add what they need to this book's own record.

    If they are the `whole` book and all finish, arms that none asked for are set aside.
    """
    folder = Path.cwd() / FOLDER
    guard = lock(f"record {folder}")
    try:
        guard.acquire(timeout=0)
    except Timeout:
        raise UserError(f"Another command is making {folder}. Wait for it.") from None
    with contextlib.ExitStack() as stack:
        stack.callback(guard.release)
        _prepare(folder)
        used = Path(stack.enter_context(tempfile.TemporaryDirectory()), "used")
        used.touch()
        job = Job(str(used), now() if fresh else "", scheduler)
        stack.enter_context(passing_on(MAKING, json.dumps(job)))
        yield folder
        asked = set(used.read_text().split())
        if whole:
            _set_aside([x for x in arm_files(folder) if x.stem not in asked], "no chapter uses")


def _prepare(folder: Path) -> None:
    """Begin from the packaged record if the book has none, and keep only what is current."""
    with writing_to(folder):
        if not (folder / INDEX).is_file():
            if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
                raise UserError(f"{folder} is not a record: it has no {INDEX}. Move it.")
            packaged = record_folder()
            (folder / "runs").mkdir(parents=True, exist_ok=True)
            _write_index(folder, read_index(packaged))
            for path in arm_files(packaged):
                write_atomically(folder / "runs" / path.name, path.read_bytes())
        stale = [x for x in arm_files(folder) if stale_in(open_arm(x))]
        _set_aside(stale, "the library no longer gives")
        stamp, arms = code_stamp(), map(open_arm, arm_files(folder))
        passed = sorted({digest(arm.probes) for arm in arms if arm.probed_with != stamp})
        _write_index(folder, {"checked_with": stamp, "passed": passed})


def _write_index(folder: Path, checked: dict[str, Any]) -> None:
    index = {"format": FORMAT} | checked
    write_atomically(folder / INDEX, (json.dumps(index, indent=2) + "\n").encode())


def _set_aside(paths: list[Path], why: str) -> None:
    """They took hours to make, and the change that outdated them may be undone."""
    for path in paths:
        aside = path.parents[1] / f".{OUTDATED}"
        aside.mkdir(exist_ok=True)
        shutil.move(path, aside / path.name)
    if paths:
        report(f"Moved {len(paths)} of the record's files, which {why}, to {aside}.")
