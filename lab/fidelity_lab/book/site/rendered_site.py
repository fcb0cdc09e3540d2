"""A rendered site in the cache. After an edit to prose, only the edited pages are made again."""

import dataclasses
import fnmatch
import os
import shutil
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import yaml
from pydantic import BaseModel

from fidelity.errors import WorkFailed
from fidelity_lab.book.chapters import Book
from fidelity_lab.book.site.rendering import PageFacts, Site, render
from fidelity_lab.console import report
from fidelity_lab.store.cache import cache_folder, cached, lookup
from fidelity_lab.store.digests import digest, files_in
from fidelity_lab.store.fingerprints import Fingerprint, all_code
from fidelity_lab.store.writing import MANIFEST
from fidelity_lab.version import commit

_STAMP = "stamp.json"


class _Stamp(BaseModel):
    """What it was rendered from."""

    shared: str
    """All that may reach any page: the code, the results, and every file that is not a page."""
    pages: dict[str, str]
    included: str
    learnt: PageFacts


class RenderedSite:
    """Each edition of a book has one entry, which is replaced when it is out of date."""

    def __init__(self, book: Book, site: Site) -> None:
        self.book, self.site = book, site
        edition = [site.banner, site.varied, site.frames, [each.changed for each in site.results]]
        self.key = f"sites/{digest([str(book.root), edition])}"
        own = {name: book.root / f"{name}.md" for name in book.pages}
        own |= {chapter.docname: chapter.path for chapter in book.chapters}
        prose = {x.docname: [cell.source for cell in x.notebook.cells] for x in book.chapters}
        self._pages = {name: digest([_writes([x]), prose.get(name)]) for name, x in own.items()}
        results = [[x.chapter.code_digest, x.key or x.outputs, x.seconds] for x in site.results]
        others = sorted(set(_sources(book.root)) - set(own.values()))
        self._shared = digest([all_code(), commit(), results, _writes(others)])

    def find(self) -> Path | None:
        """Its `html` folder, if that is up to date."""
        folder, stamp = self._earlier()
        return folder / "html" if stamp and stamp.pages == self._pages else None

    def make(self) -> Path:
        return self.find() or cached(self.key, self._render, self.key, time.time()) / "html"

    def _earlier(self) -> tuple[Path, _Stamp | None]:
        """The entry, with its stamp if nothing has changed since but its pages' own text."""
        if folder := lookup(self.key):
            stamp = _Stamp.model_validate_json((folder / _STAMP).read_bytes())
            if (stamp.shared, stamp.included) == (self._shared, _included(stamp.learnt)):
                return folder, stamp
        return cache_folder() / self.key, None

    def _render(self, folder: Path) -> None:
        report("Rendering")
        began = time.time()
        learnt = self._edited_pages(folder)
        if learnt is None:
            for part in ("html", "doctrees"):
                shutil.rmtree(folder / part, ignore_errors=True)
            render(self.book.root, self.site, folder)
            learnt = self.site.learnt
        # Which files the pages include is known only now, so one may have been edited meanwhile.
        edited = any(began < os.path.getmtime(x) < time.time() for x in learnt.included)
        included = "" if edited else _included(learnt)
        stamp = _Stamp(shared=self._shared, pages=self._pages, included=included, learnt=learnt)
        (folder / _STAMP).write_bytes(stamp.model_dump_json().encode())

    def _edited_pages(self, folder: Path) -> PageFacts | None:
        """Render those alone. None if that will not do, since other pages may show the edit."""
        earlier, stamp = self._earlier()
        if stamp is None:
            return None
        for part in ("html", "doctrees"):
            shutil.copytree(earlier / part, folder / part)
        edited = [name for name, now in self._pages.items() if stamp.pages.get(name) != now]
        learnt = stamp.learnt.model_copy(deep=True)
        site = dataclasses.replace(self.site, only=edited, learnt=learnt)
        try:
            render(self.book.root, site, folder)
        except WorkFailed:
            if learnt.outlines == stamp.learnt.outlines:
                raise
        return learnt if learnt.outlines == stamp.learnt.outlines else None


def _writes(paths: Iterable[Path]) -> str:
    return digest({str(path): x for path, x in Fingerprint(paths).writes.items()})


def _included(learnt: PageFacts) -> str:
    return _writes(map(Path, learnt.included))


def _sources(root: Path) -> Iterator[Path]:
    """Each file in the book's folder that its configuration does not exclude, less any results."""
    try:
        excluded = list(yaml.safe_load((root / "_config.yml").read_bytes())["exclude_patterns"])
    except (OSError, yaml.YAMLError, KeyError, TypeError):  # rendering will report any fault
        excluded = []
    for path in root.iterdir():
        named = any(fnmatch.fnmatch(path.name, str(x)) for x in (".*", "__pycache__", *excluded))
        results = any((x / MANIFEST).exists() for x in (path, path / "html"))
        if not (named or results or cache_folder().is_relative_to(path)):
            yield from files_in(path)
