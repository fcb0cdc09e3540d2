"""Building the book in the background, with the page that a reader waits for first."""

import contextlib
import threading
from pathlib import Path

from fidelity.errors import UserError, WorkFailed
from fidelity_lab.book.chapters import Book, Chapter
from fidelity_lab.book.errands import Errand
from fidelity_lab.book.receipts import Receipt
from fidelity_lab.book.rerun.frames import Frames
from fidelity_lab.book.rerun.server.kernels import Kernels
from fidelity_lab.book.site.edition import MOST_AT_ONCE
from fidelity_lab.book.site.execution import Executed, execute, is_cached
from fidelity_lab.book.site.progress import Watch
from fidelity_lab.console import report
from fidelity_lab.places import LIBRARY, WORKBENCH
from fidelity_lab.processes import default_jobs
from fidelity_lab.runs.record.index import record_folder
from fidelity_lab.store.cache import cached
from fidelity_lab.store.delivery import MANIFEST
from fidelity_lab.store.digests import Stamps, all_code, digest

BUILT = Path("_build", "html")


class Building:
    """One build, of the book as it now is. First come its frames, then chapters, then the site."""

    def __init__(self, book: Book, kernels: Kernels) -> None:
        self.book, self._kernels = book, kernels
        watched = [*book.files(), LIBRARY, WORKBENCH, record_folder(), BUILT / MANIFEST]
        self._stamps = Stamps(watched)
        self.frames: Path | None = None
        self.site = BUILT.absolute() if self._is_built() else None
        self.problem = ""
        """Why there will be no site."""
        self.results: dict[str, Executed] = {}
        self.failures: dict[str, str] = {}
        self.watches: dict[str, Watch] = {}
        self._waiting, self._guard = list(book.chapters), threading.Lock()
        self._errand: Errand | None = None
        self._stopped = False
        count = min(default_jobs(), MOST_AT_ONCE)
        self._workers = [threading.Thread(target=self._work, daemon=True) for _ in range(count)]
        self._renderer = threading.Thread(target=self._render, daemon=True)
        for thread in (*self._workers, self._renderer):
            thread.start()

    @property
    def current(self) -> bool:
        with contextlib.suppress(UserError):
            self._stamps.check()
            return True
        return False

    def ask_for(self, chapter: Chapter) -> None:
        """Put it next, if it is still waiting."""
        with self._guard:
            self._waiting = sorted(self._waiting, key=lambda each: each != chapter)

    def stop(self, wait: bool = False) -> None:
        with self._guard:
            self._stopped, self._waiting = True, []
            for each in filter(None, [*self.watches.values(), self._errand]):
                each.stop()
        if wait:
            self._renderer.join()

    def _is_built(self) -> bool:
        """Whether `fidelity build` has made this very site."""
        return Receipt(self.book.root, BUILT).summary_if_current() is not None

    def _work(self) -> None:
        while taken := self._next():
            chapter, watch = taken
            try:
                nursery = self._kernels.get(wait=False)
                self.results[chapter.name] = execute(chapter, {}, nursery, watch)
            except Exception as error:
                self.failures[chapter.name] = str(error)

    def _next(self) -> tuple[Chapter, Watch] | None:
        """It is chosen once there is a kernel for it, since a reader may ask for one meanwhile."""
        with contextlib.suppress(UserError):  # executing it will say so
            if not all(is_cached(chapter, {}) for chapter in self._waiting[:1]):
                self._kernels.get(wait=True)
        with self._guard:
            if not self._waiting:
                return None
            chapter = self._waiting.pop(0)
            return chapter, self.watches.setdefault(chapter.name, Watch())

    def _render(self) -> None:
        try:
            frames = Frames(self.book)
            if not frames.find():
                self._do("frames")
            self.frames = frames.make()
            for worker in self._workers:
                worker.join()
            if not self.site:
                self._make_site()
        except Exception as error:
            self.problem = str(error)
            if not self._stopped:
                report(f"The book is not whole. {error}")
        for worker in self._workers:
            worker.join()

    def _make_site(self) -> None:
        """It goes into the cache, since `_build` may hold an edition with the reader's values."""
        for failure in self.failures.values():
            raise WorkFailed(failure)
        results = [self.results[chapter.name] for chapter in self.book.chapters]
        parts = [str(self.frames), all_code(), [each.key or each.outputs for each in results]]
        place = digest(str(self.book.root))
        made = cached(f"sites/{digest(parts)}", lambda out: self._do("build", str(out)), place)
        self.site = made / "html"
        report("Every page is ready.")

    def _do(self, *words: str) -> None:
        with self._guard:
            if self._stopped:
                raise WorkFailed("It was stopped.")
            self._errand = errand = Errand(*words)
        errand.wait()
