"""Building the book in the background, with the page that a reader waits for first."""

import threading
from concurrent.futures import wait
from pathlib import Path

from fidelity_lab.book.chapters import Book, Chapter
from fidelity_lab.book.rerun.frames import with_gaps
from fidelity_lab.book.site.edition import expect_distinct_claims, expect_verdicts
from fidelity_lab.book.site.executed import Executed
from fidelity_lab.book.site.execution import is_cached
from fidelity_lab.book.site.queue import Queue
from fidelity_lab.book.site.rendered_site import RenderedSite
from fidelity_lab.book.site.rendering import Site
from fidelity_lab.console import report
from fidelity_lab.places import record_folder
from fidelity_lab.processes import pool
from fidelity_lab.runs.mode import Mode
from fidelity_lab.store.fingerprints import Fingerprint, code_paths


class BackgroundBuild:
    """One build, of the book as it now is. Its frames serve until the whole site is there."""

    def __init__(self, book: Book, queue: Queue) -> None:
        self.book, self._queue = book, queue
        self.sources = Fingerprint([*book.files(), *code_paths(), record_folder()])
        self.frames: Path | None = None
        self.site: Path | None = None
        self.problem = ""
        """Why there will be no site."""
        self.jobs = {chapter: queue.submit(chapter, {}, Mode()) for chapter in book.chapters}
        self._sphinx, self._stopped = pool(1), False  # Sphinx cannot share a process
        threading.Thread(target=self._build, daemon=True).start()

    def result(self, chapter: Chapter) -> Executed | None:
        job = self.jobs[chapter]
        return job.result() if job.done() and not job.exception() else None

    def failure(self, chapter: Chapter) -> str:
        job = self.jobs[chapter]
        return str(job.exception() or "") if job.done() else ""

    def ask_for(self, chapter: Chapter) -> None:
        self._queue.put_next(self.jobs[chapter])

    def stop(self) -> None:
        self._stopped = True
        for job in self.jobs.values():
            job.stop()
        self._sphinx.shutdown(kill_workers=True)

    def _build(self) -> None:
        try:
            if all(is_cached(chapter, {}) for chapter in self.jobs):
                self.site = self._whole().find()
            self.frames = self._rendered(RenderedSite(self.book, with_gaps(self.book.chapters)))
            self.site = self._rendered(self._whole())
            report("Every page is ready.")
        except Exception as error:
            self.problem = str(error)
            if not self._stopped:
                report(f"The book is not whole. {error}")

    def _whole(self) -> RenderedSite:
        wait(self.jobs.values())
        results = [job.result() for job in self.jobs.values()]
        for executed in results:
            expect_verdicts(executed)
        expect_distinct_claims(results)
        return RenderedSite(self.book, Site(results))

    def _rendered(self, site: RenderedSite) -> Path:
        return site.find() or self._sphinx.submit(site.make).result()
