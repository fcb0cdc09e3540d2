"""A page's fingerprint, and when it lets a chapter's outputs be used again."""

import json
import os
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from fidelity_lab.book.chapters import Chapter
from fidelity_lab.book.site.executed import Executed
from fidelity_lab.book.site.shipped import is_shipped
from fidelity_lab.places import record_folder
from fidelity_lab.runs.mode import Mode
from fidelity_lab.runs.models import models_named
from fidelity_lab.store.cache import cached, lookup
from fidelity_lab.store.digests import digest
from fidelity_lab.store.fingerprints import Fingerprint, all_code, code_paths, contents

_OUTPUTS = "outputs.json"


def page_fingerprint(
    chapter: Chapter,
    changed: Mapping[str, Any],
    fresh: bool = False,
    drawn: Sequence[str] | None = None,
) -> Fingerprint:
    """Its code cells and values, the models that they name, Fidelity, the packages, the record."""
    values = chapter.parameters.defaults | dict(changed)
    record = [] if fresh else [record_folder()]

    def described() -> list[Any]:
        own = [chapter.name, chapter.code_digest, list(values.items()), models_named(values)]
        gpus = os.environ.get("CUDA_VISIBLE_DEVICES")
        return [*own, all_code(), *map(contents, record), drawn, gpus]

    return Fingerprint([*code_paths(), *record], described)


def is_reusable(chapter: Chapter, changed: Mapping[str, Any]) -> bool:
    """Whether the fingerprint is known to hold all that the page depends on.

    A reader's code may read anything, and a reader's text may name anything.
    """
    chosen = {name for name, schema in chapter.parameters.schemas.items() if "enum" in schema}
    return is_shipped(chapter) and not _has_text([changed[x] for x in changed.keys() - chosen])


def _has_text(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_has_text, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str)


def is_cached(chapter: Chapter, changed: Mapping[str, Any]) -> bool:
    return is_reusable(chapter, changed) and _entry(chapter, changed) is not None


def last_execution(chapter: Chapter, changed: Mapping[str, Any]) -> Executed | None:
    """To compare with. Unless it has a `key`, what it read may have changed since."""
    if not (folder := _entry(chapter, changed)):
        return None
    key = folder.name if is_reusable(chapter, changed) else None
    return Executed(chapter, dict(changed), **_read(folder), reused=True, key=key)


def execute(
    chapter: Chapter, changed: Mapping[str, Any], mode: Mode, run: Callable[[], dict[str, Any]]
) -> Executed:
    """The `outputs` and `drawn` that `run` gives, unless the cache is sure to have the same."""
    made: dict[str, Any] = {}
    if mode.recording:  # which is done for its runs, and changes the record as it goes
        return Executed(chapter, dict(changed), **run())
    fresh = bool(mode.fresh_since)
    fingerprint = page_fingerprint(chapter, changed, fresh, mode.drawn)
    reusable = is_reusable(chapter, changed) and not fresh

    def make(folder: Path) -> None:
        started = time.monotonic()
        made.update(run(), seconds=time.monotonic() - started)
        fingerprint.check()
        (folder / _OUTPUTS).write_bytes(json.dumps(made).encode())

    place = digest([str(chapter.path), changed, fresh, mode.drawn])
    since = 0 if reusable else time.time()
    folder = cached(f"chapters/{fingerprint.digest}", make, place, since)
    key = fingerprint.digest if reusable else None
    return Executed(chapter, dict(changed), **made or _read(folder), reused=not made, key=key)


def _entry(chapter: Chapter, changed: Mapping[str, Any]) -> Path | None:
    return lookup(f"chapters/{page_fingerprint(chapter, changed).digest}")


def _read(folder: Path) -> dict[str, Any]:
    return dict(json.loads((folder / _OUTPUTS).read_bytes()))
