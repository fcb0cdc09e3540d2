"""Frames: the book's pages, rendered once with a gap for each cell's outputs.

A rerun changes only outputs, so its page is its chapter's frame with the gaps filled. That takes
milliseconds, where Sphinx takes seconds.
"""

import shutil
from pathlib import Path

from fidelity_lab.book.chapters import Book, Chapter
from fidelity_lab.store.cache import cached, lookup
from fidelity_lab.store.digests import all_code, digest, fingerprint
from fidelity_lab.store.writing import scratch_folder

GAP = "<!--fidelity-cell {}-->"


class Frames:
    """Those of the whole book, or of one chapter as a page that stands `alone`."""

    def __init__(self, book: Book, alone: Chapter | None = None) -> None:
        self.book, self.alone = book, alone
        static = book.root / "book" / "_static"
        files = [alone.path, book.root / "_config.yml", static] if alone else book.files()
        self._place = digest([str(book.root), alone and alone.name])
        sources = [fingerprint(str(path)) for path in files]
        self._key = f"frames/{digest([alone and alone.name, sources, all_code()])}"

    def find(self) -> Path | None:
        """Their folder, if they are in the cache."""
        return self.make() if lookup(self._key) else None

    def make(self) -> Path:
        return cached(self._key, self._render, self._place) / "html"

    def _render(self, entry: Path) -> None:
        from fidelity_lab.book.extension import Site
        from fidelity_lab.book.site.execution import as_if_executed
        from fidelity_lab.book.site.rendering import render

        chapters = [self.alone] if self.alone else self.book.chapters
        results = [as_if_executed(each, {}, _gaps(each)) for each in chapters]
        site = Site(results, single_page=bool(self.alone), frames=True)
        with scratch_folder() as scratch:
            source = self._lone_book(self.alone, scratch) if self.alone else self.book.root
            render(source, site, entry / "html")

    def _lone_book(self, chapter: Chapter, source: Path) -> Path:
        if (static := self.book.root / "book" / "_static").is_dir():
            shutil.copytree(static, source / "book" / "_static")
        shutil.copyfile(self.book.root / "_config.yml", source / "_config.yml")
        shutil.copyfile(chapter.path, source / "index.py")
        (source / "_toc.yml").write_text("format: jb-book\nroot: index\n")
        return source


def _gaps(chapter: Chapter) -> list[list[dict[str, object]]]:
    return [
        [{"output_type": "display_data", "data": {"text/html": GAP.format(i)}, "metadata": {}}]
        for i in range(len(chapter.code_cells))
    ]
