"""`fidelity run`: one rerun, as a notebook and a page that need no server."""

import contextlib
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from fidelity.errors import UserError, WorkFailed
from fidelity_lab.book.chapters import Book, Chapter
from fidelity_lab.book.rerun import pages
from fidelity_lab.book.rerun.changes import Changes, changed_values
from fidelity_lab.book.rerun.frames import Frame, lone_frame
from fidelity_lab.book.rerun.inputs import named_files
from fidelity_lab.book.rerun.kept import RUNS, KeptReruns
from fidelity_lab.book.rerun.version import Version
from fidelity_lab.book.site.baseline import for_a_rerun
from fidelity_lab.book.site.executed import Executed
from fidelity_lab.book.site.execution import last_execution
from fidelity_lab.book.site.ledger import ledger_files
from fidelity_lab.book.site.notebooks import as_javascript, downloads
from fidelity_lab.book.site.queue import Queue, as_finished
from fidelity_lab.book.site.shipped import is_shipped
from fidelity_lab.book.site.validation import checked
from fidelity_lab.book.site.web_page import rerun_box
from fidelity_lab.runs.mode import Mode
from fidelity_lab.store.delivery import check_free, deliver
from fidelity_lab.store.digests import file_digest
from fidelity_lab.store.writing import scratch_folder, write_atomically, writing_to

SLOW_AT_OWN_VALUES = {"offline", "fresh_seeds"}  # parameters of those that download or train


class Ran(NamedTuple):
    executed: Executed
    summary: list[str]
    """What changed, and what became of an earlier rerun."""


def run_chapter(book: Book, name: str, given: Mapping[str, Any], out: Path, mode: Mode) -> Ran:
    """Execute one chapter into OUT/NAME.ipynb, beside its script NAME.py and NAME/index.html."""
    chapter = book.chapter(name)
    changed, fresh = checked(chapter, given), bool(mode.fresh_since)
    check_free(out, [chapter.name + end for end in (".ipynb", ".py", "/index.html")])
    differs, inputs = bool(changed) or fresh, named_files(changed)
    with Queue(at_once=2) as queue:
        job = queue.submit(chapter, changed, for_a_rerun(mode, chapter, changed))
        beside = [queue.submit(chapter, {}, Mode())] if differs and _is_quick(chapter) else []
        frame = lone_frame(book, chapter)
        (executed,) = as_finished([job])
        with contextlib.suppress(UserError, WorkFailed):  # the page then has no comparison
            list(as_finished(beside))
    now = Version(executed.values, executed.outputs, inputs)
    if before := executed.baseline:
        other = pages.baseline(Version(before.values, before.outputs))
    elif differs:
        other = _own(chapter, offline=bool(changed.get("offline")))
    else:
        other = pages.Other(pages.OWN, now.values, now)
    with scratch_folder() as made:
        _write(executed, now, other, frame, made)
        kept = _keep(executed, fresh, inputs, made, out) if out.resolve() == RUNS.resolve() else []
        deliver(made, out, replacing=f"{chapter.name}/")
    return Ran(executed, _in_words(chapter, now, other) * differs + kept)


def _is_quick(chapter: Chapter) -> bool:
    """Whether to execute it at its own values too, so as to have something to compare with.

    A reader's chapter may write files or cost money, so it is never executed unasked.
    """
    return is_shipped(chapter) and not SLOW_AT_OWN_VALUES & set(chapter.parameters.names)


def _own(chapter: Chapter, offline: bool) -> pages.Other:
    """As a build made it, with the hub or without. Even a look for the first asks the hub."""
    choices: list[dict[str, Any]] = [] if offline else [{}]
    choices += [{"offline": True}] * ("offline" in chapter.parameters.names)
    for own in filter(None, (last_execution(chapter, changed) for changed in choices)):
        name = pages.OWN if own.key else "its last execution at its own values"
        return pages.Other(name, own.values, Version(own.values, own.outputs))
    advice = f"Run `fidelity run {chapter.name}` or `fidelity build` first, and then this again."
    note = f"The results are not compared, because the cache lacks {pages.OWN}. {advice}"
    return pages.Other(pages.OWN, chapter.parameters.defaults, note=note)


def _write(executed: Executed, now: Version, other: pages.Other, frame: Path, made: Path) -> None:
    name, differs = executed.chapter.name, other.version is not now
    shutil.copytree(frame, made / name, copy_function=shutil.copyfile)
    files: dict[str, bytes] = {}
    page = Frame((frame / "index.html").read_bytes())
    page.fill(pages.cells(now, other.version if differs else None, (name, files)))
    page.set_box(rerun_box(executed, f"../{name}")).set_parameters(executed.chapter, now.values)
    page.put_under_title(pages.summary(executed.chapter, now, other) if differs else "")
    files |= ledger_files([executed]) | {"index.html": str(page).encode()}
    files |= as_javascript(offered := downloads(executed))
    for path, content in files.items():
        (made / name / path).parent.mkdir(exist_ok=True)
        (made / name / path).write_bytes(content)
    for path, content in offered.items():
        (made / path).write_bytes(content)


def _keep(
    executed: Executed, fresh: bool, inputs: dict[str, str], made: Path, out: Path
) -> list[str]:
    """List this rerun with the server's, and see that the one which it replaces is not lost."""
    store, chapter = KeptReruns(out), executed.chapter
    if fresh or not store.same_as(chapter, executed.changed):
        rerun = store.begin(chapter, executed.changed, fresh)
        store.finish(rerun.model_copy(update={"inputs": inputs}), executed)
    old, new = (folder / f"{chapter.name}.ipynb" for folder in (out, made))
    if not old.is_file() or (content := old.read_bytes()) == new.read_bytes():
        return []
    for rerun in store.all(chapter.name):
        if (kept := store.notebook(rerun)).is_file() and kept.read_bytes() == content:
            which = f"the rerun with {rerun.label}"
            break
    else:
        kept, which = out / f"{chapter.name}-{file_digest(old)[:8]}.ipynb", "an earlier rerun"
        with writing_to(out):
            write_atomically(kept, content)
    return [f"This replaces {which}, which is kept as {os.path.relpath(kept)}."]


def _in_words(chapter: Chapter, now: Version, other: pages.Other) -> list[str]:
    said = [f"\nWhat changed from {other.name}"]
    said += [
        f"{name}: {old} -> {new}" for name, old, new in changed_values(other.values, now.values)
    ]
    found = Changes(other.version, now, chapter.solutions).lines() if other.version else []
    return [*said, *(found or [other.note]), ""]
