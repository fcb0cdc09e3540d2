"""How a command wants its runs got. A chapter's kernel is handed the mode when it starts."""

import contextlib
import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Mode:
    fresh_since: float = 0
    """The time at which `--fresh` was given. No run that was begun earlier is used."""
    recording: bool = False
    """Whether `gather` adds to the record what it lacks."""
    scheduler: str | None = None
    """The Dask cluster on which runs are made."""
    jobs: int | None = None
    events: str | None = None
    """The file through which a kernel tells its queue how far it has come."""
    with_baseline: bool = False
    """Whether a page that trains will be followed by its baseline, which trains about as much."""
    drawn: Sequence[str] | None = None
    """In a baseline: the comparisons that its rerun drew from the record. The rest are trained."""


_modes = [Mode()]


def current_mode() -> Mode:
    return _modes[-1]


@contextlib.contextmanager
def in_mode(mode: Mode) -> Iterator[Mode]:
    _modes.append(mode)
    try:
        yield mode
    finally:
        _modes.pop()


def default_jobs() -> int:
    """`--jobs`, or `FIDELITY_JOBS`, or the cores that this process may use."""
    from loky import cpu_count

    asked = os.environ.get("FIDELITY_JOBS", "")
    return current_mode().jobs or (int(asked) if asked.isdecimal() else 0) or cpu_count()


def tell_queue(**event: Any) -> None:
    if path := current_mode().events:
        with open(path, "a", encoding="utf-8") as events:
            events.write(json.dumps(event) + "\n")
