"""What an address names, and how far its page has come."""

import posixpath
import time
from typing import NamedTuple

from fidelity_lab.book.chapters import Book, Chapter
from fidelity_lab.book.rerun.kept import ID
from fidelity_lab.book.rerun.server.desk import Desk
from fidelity_lab.book.site.progress import Watch

WHOLE_BOOK = "*"
"""In place of a path: the results that pages draw from all the chapters."""


class Named(NamedTuple):
    chapter: Chapter | None = None
    rerun: str = ""
    """The id of a rerun of that chapter."""


class Progress(NamedTuple):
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


def progress_of(desk: Desk, path: str) -> Progress | None:
    """None once there is nothing more to wait for. A chapter that is asked about comes next.

    A page waits to be laid out, and a chapter's notebook only for the chapter to run.
    """
    building = desk.building()
    chapter, rerun = named(building.book, path)
    if chapter and (watch := desk.running.get(rerun)):
        return _executing(chapter, watch)
    if chapter:
        building.ask_for(chapter)
    if path.endswith(".html"):
        if building.site and not rerun:
            return None
        if not (building.frames or building.problem):
            return Progress("The book's pages are being laid out.")
    if chapter and not rerun:
        if chapter.name in building.results or chapter.name in building.failures:
            return None
        watch = building.watches.get(chapter.name)
        return _executing(chapter, watch) if watch else Progress("This chapter comes next.")
    if building.site or building.problem or path != WHOLE_BOOK:
        return None
    ready, chapters = len(building.results) + len(building.failures), len(building.book.chapters)
    return Progress(f"{ready} of {chapters} chapters have run.", ready / (chapters + 1))


def _executing(chapter: Chapter, watch: Watch) -> Progress:
    if watch.began is None or not watch.cell:
        return Progress("Waiting for a kernel.")
    cells, seconds = len(chapter.code_cells), round(time.monotonic() - watch.began)
    text, done = f"Cell {min(watch.cell, cells)} of {cells}", min(watch.cell - 1, cells) / cells
    if watch.runs:
        text, done = "Run {} of {}".format(*watch.runs), watch.runs[0] / watch.runs[1]
    so_far = f"{seconds // 60} min {seconds % 60} s" if seconds >= 60 else f"{seconds} s"
    return Progress(f"{text}, after {so_far}.", done, watch.estimate, watch.latest)
