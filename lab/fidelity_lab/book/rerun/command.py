"""`fidelity run`: one rerun, as a notebook and a page that need no server."""

import contextlib
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from fidelity.errors import WorkFailed
from fidelity_lab.book.chapters import Book, Chapter
from fidelity_lab.book.errands import Errand
from fidelity_lab.book.inputs import FIRST_EDITION
from fidelity_lab.book.rerun import pages
from fidelity_lab.book.rerun.changes import Changes, Version, changed_values
from fidelity_lab.book.rerun.frames import Frames
from fidelity_lab.book.rerun.kept import RUNS, Store
from fidelity_lab.book.site.execution import Executed, execute, is_cached
from fidelity_lab.book.site.ledger import ledger_files
from fidelity_lab.book.site.notebooks import as_script, reader_notebook
from fidelity_lab.book.site.validation import checked
from fidelity_lab.book.site.web_page import rerun_box
from fidelity_lab.runs.record.index import FRESH, ignoring_record, passing_on
from fidelity_lab.store.delivery import check_free, deliver
from fidelity_lab.store.digests import file_digest
from fidelity_lab.store.writing import scratch_folder, write_atomically, writing_to

# Another's chapter may write files or cost money, so it is never executed unasked.
OURS = FIRST_EDITION | {"allocation_task", "scheduling_task", "when_quirks_matter", "your_own_code"}
SLOW_AT_OWN_VALUES = {"offline", "fresh_seeds"}  # parameters of those that download or train


class Ran(NamedTuple):
    executed: Executed
    summary: list[str]
    """What changed, and what became of an earlier rerun."""


def run_chapter(book: Book, name: str, given: Mapping[str, Any], out: Path) -> Ran:
    """Execute one chapter into OUT/NAME.ipynb, and make its page OUT/NAME/index.html."""
    chapter = book.chapter(name)
    changed = checked(chapter, given)
    check_free(out, [f"{chapter.name}.ipynb", f"{chapter.name}/index.html"])
    frames = Frames(book, chapter)
    with contextlib.ExitStack() as errands:

        def beside(task: str) -> Errand:
            errands.callback((errand := Errand(task, chapter.name)).stop)
            return errand

        framing = None if frames.find() else beside("frames")
        differs = bool(changed) or ignoring_record()
        owning = beside("execute") if differs and _worth_executing(chapter) else None
        executed = execute(chapter, changed)
        if framing:
            framing.wait()
        if owning:
            with contextlib.suppress(WorkFailed):  # the page then says that it has no comparison
                owning.wait()
    now = Version(executed.values, executed.outputs)
    other = (
        _own(chapter, bool(changed.get("offline")))
        if differs
        else pages.Other(pages.OWN, now.values, now)
    )
    with scratch_folder() as made:
        _write(executed, other, frames.make(), made)
        kept = _keep(executed, made, out) if out.resolve() == RUNS.resolve() else []
        deliver(made, out, replacing=f"{chapter.name}/")
    return Ran(executed, _in_words(now, other) * differs + kept)


def _worth_executing(chapter: Chapter) -> bool:
    """Whether to execute it at its own values too, so as to have something to compare with."""
    quick = chapter.name in OURS and not SLOW_AT_OWN_VALUES & set(chapter.parameters.names)
    with passing_on(FRESH, ""):
        return quick and not is_cached(chapter, {})


def _own(chapter: Chapter, offline: bool) -> pages.Other:
    """As a build made it, with the hub or without. Even a look for the first asks the hub."""
    choices: list[dict[str, Any]] = [] if offline else [{}]
    choices += [{"offline": True}] * ("offline" in chapter.parameters.names)
    with passing_on(FRESH, ""):
        for changed in (x for x in choices if is_cached(chapter, x)):
            own = execute(chapter, changed)
            return pages.Other(pages.OWN, own.values, Version(own.values, own.outputs))
    advice = f"Run `fidelity run {chapter.name}` or `fidelity build` first, and then this again."
    note = f"The results are not compared, because the cache lacks {pages.OWN}. {advice}"
    return pages.Other(pages.OWN, chapter.parameters.defaults, note=note)


def _write(executed: Executed, other: pages.Other, frames: Path, made: Path) -> None:
    name, now = executed.chapter.name, Version(executed.values, executed.outputs)
    shutil.copytree(frames, made / name, copy_function=shutil.copyfile)
    files: dict[str, bytes] = {}
    differs = other.version is not now
    page = pages.fill(
        (frames / "index.html").read_text(encoding="utf-8"),
        pages.cells(now, other.version if differs else None, (name, files)),
        rerun_box(executed, f"../{name}.ipynb"),
        pages.summary(now, other) if differs else "",
    )
    files |= ledger_files([executed]) | {"index.html": page.encode()}
    files[f"{name}.ipynb.js"] = as_script(download := reader_notebook(executed))
    for path, content in files.items():
        (made / name / path).parent.mkdir(exist_ok=True)
        (made / name / path).write_bytes(content)
    (made / f"{name}.ipynb").write_bytes(download.encode())


def _keep(executed: Executed, made: Path, out: Path) -> list[str]:
    """List this rerun with the server's, and see that the one which it replaces is not lost."""
    store, chapter = Store(out), executed.chapter
    if not store.same_as(chapter, executed.changed):
        store.finish(store.begin(chapter, executed.changed), executed)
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


def _in_words(now: Version, other: pages.Other) -> list[str]:
    said = [f"\nWhat changed from {other.name}"]
    said += [
        f"{name}: {old} -> {new}" for name, old, new in changed_values(other.values, now.values)
    ]
    return [*said, *(Changes(other.version, now).lines() if other.version else [other.note]), ""]
