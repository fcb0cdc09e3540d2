"""All that one server has in hand: the book's build, and the reruns that are under way."""

import contextlib
import threading
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from fidelity.errors import UserError, WorkFailed
from fidelity_lab.book.chapters import Chapter, find_book
from fidelity_lab.book.rerun.kept import Rerun, Store
from fidelity_lab.book.rerun.server.building import Building
from fidelity_lab.book.rerun.server.kernels import Kernels
from fidelity_lab.book.site.edition import MOST_AT_ONCE
from fidelity_lab.book.site.execution import execute
from fidelity_lab.book.site.progress import Watch
from fidelity_lab.console import report

LOOK_EVERY = 1.0  # seconds between looks at the book's files


class Desk:
    def __init__(self) -> None:
        self.store, self._kernels = Store(), Kernels()
        self.running: dict[str, Watch] = {}
        """By the rerun's id."""
        self._threads = ThreadPoolExecutor(MOST_AT_ONCE)
        self._guard = threading.RLock()
        self._building, self._looked = Building(find_book(), self._kernels), time.monotonic()

    def building(self, look: bool = False) -> Building:
        """The build of the book as it is. It starts again if the book has been edited."""
        with self._guard:
            if look or time.monotonic() - self._looked > LOOK_EVERY:
                if not self._building.current:
                    book = find_book()
                    self._building.stop()
                    self._building = Building(book, self._kernels)
                self._looked = time.monotonic()
            return self._building

    def rerun(self, chapter: Chapter, changed: Mapping[str, Any]) -> Rerun:
        """Begin one, unless the same is finished or under way."""
        if finished := self.store.same_as(chapter, changed):
            return finished
        with self._guard:
            for each in self.store.all(chapter.name):
                if each.changed == changed and each.id in self.running:
                    return each
            rerun = self.store.begin(chapter, changed)
            self.running[rerun.id] = watch = Watch()
            self._threads.submit(self._execute, chapter, rerun, watch)
        return rerun

    def cancel(self, rerun: Rerun) -> None:
        """Returns once it has stopped."""
        with self._guard:
            if not (watch := self.running.get(rerun.id)):
                return
            if not watch.stop():  # it was waiting for its turn
                self._end(rerun, watch, status="cancelled")
        while self.running.get(rerun.id) is watch:
            time.sleep(0.02)

    def close(self) -> None:
        for watch in list(self.running.values()):
            watch.stop()
        self._building.stop()
        self._kernels.close()
        self._threads.shutdown()
        self._building.stop(wait=True)

    def _execute(self, chapter: Chapter, rerun: Rerun, watch: Watch) -> None:
        ending: dict[str, Any] = {}
        try:
            executed = execute(chapter, rerun.changed, self._kernels.get(wait=False), watch)
            with self._guard:
                if self.running.get(rerun.id) is watch:
                    self.store.finish(rerun, executed)
        except Exception as error:
            known = isinstance(error, UserError | WorkFailed)
            said = str(error) if known else f"{type(error).__name__}: {error}"
            failed = {"status": "failed", "error": said.removeprefix(f"{chapter.name}: ")}
            ending = {"status": "cancelled"} if watch.stopped else failed
        finally:
            self._end(rerun, watch, **ending)

    def _end(self, rerun: Rerun, watch: Watch, **ending: Any) -> None:
        with self._guard, contextlib.ExitStack() as last:
            if self.running.get(rerun.id) is watch:
                last.callback(self.running.pop, rerun.id)
                try:
                    if ending:
                        self.store.update(rerun, **ending)
                except (OSError, WorkFailed) as error:
                    report(f"Cannot note how the rerun {rerun.id} ended. {error}")
