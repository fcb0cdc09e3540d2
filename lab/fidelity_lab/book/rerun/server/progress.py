"""What an address names, and how far its page has come."""

import posixpath
import time
from typing import NamedTuple

from fidelity_lab.book.chapters import Book, Chapter
from fidelity_lab.book.rerun.kept import ID
from fidelity_lab.book.rerun.server.state import ServerState
from fidelity_lab.book.site.queue import Job

WHOLE_BOOK = "*"
"""In place of a path: the results that pages draw from all the chapters."""


class Named(NamedTuple):
    chapter: Chapter | None = None
    rerun: str = ""
    """The id of a rerun of that chapter."""


class Waiting(NamedTuple):
    text: str
    done: float | None = None
    """From 0 to 1, if it is known."""
    estimate: str = ""
    detail: str = ""


def named(book: Book, path: str) -> Named:
    """A rerun lies beside its chapter, as `chapters/anchors~1a2b3c4d.html`, so links still work."""
    stem, suffix = posixpath.splitext(path)
    rerun = ID.fullmatch(stem)
    for chapter in book.chapters:
        if chapter.docname == (rerun[1] if rerun else stem) and suffix in (".html", ".ipynb"):
            return Named(chapter, posixpath.basename(stem) if rerun else "")
    return Named()


def progress_of(state: ServerState, path: str) -> Waiting | None:
    """None once there is nothing more to wait for. A chapter that is asked about comes next.

    A page waits to be laid out, and a chapter's notebook only for the chapter to run.
    """
    building = state.building()
    chapter, rerun = named(building.book, path)
    if chapter and (job := state.running.get(rerun)):
        return _executing(job)
    if chapter:
        building.ask_for(chapter)
    if path.endswith(".html"):
        if building.site and not rerun:
            return None
        if not (building.frames or building.problem):
            return Waiting("The book's pages are being laid out.")
    if chapter and not rerun:
        job = building.jobs[chapter]
        return None if job.done() else _executing(job)
    if building.site or building.problem or path != WHOLE_BOOK:
        return None
    ready, chapters = sum(job.done() for job in building.jobs.values()), len(building.jobs)
    return Waiting(f"{ready} of {chapters} chapters have run.", ready / (chapters + 1))


def _executing(job: Job) -> Waiting:
    chapter, told = job.chapter, job.progress
    if told.began is None or not told.cell:
        return Waiting("Waiting for a kernel." if told.events else "This chapter comes next.")
    cells, seconds = len(chapter.code_cells), round(time.monotonic() - told.began)
    text, done = f"Cell {min(told.cell, cells)} of {cells}", min(told.cell - 1, cells) / cells
    if runs := told.runs:
        text, done = "Run {} of {}".format(*runs), runs[0] / runs[1]
    text = f"Without your change, to compare with: {text.lower()}" if told.is_baseline else text
    so_far = f"{seconds // 60} min {seconds % 60} s" if seconds >= 60 else f"{seconds} s"
    return Waiting(f"{text}, after {so_far}.", done, told.estimate, told.latest)
