"""All that one server has in hand: the book's build, and the reruns that are under way."""

import functools
import threading
import time
from collections.abc import Mapping
from typing import Any

from fidelity.errors import UserError, WorkFailed
from fidelity_lab.book.chapters import Chapter, find_book
from fidelity_lab.book.rerun.kept import KeptReruns, Rerun
from fidelity_lab.book.rerun.server.background_build import BackgroundBuild
from fidelity_lab.book.site.baseline import for_a_rerun
from fidelity_lab.book.site.queue import Job, Queue
from fidelity_lab.console import report
from fidelity_lab.runs.mode import Mode, default_jobs

LOOK_EVERY = 1.0  # seconds between looks at the book's files


class ServerState:
    def __init__(self) -> None:
        self.store, self._queue = KeptReruns(), Queue(default_jobs(), ahead=True, echo=False)
        self.running: dict[str, Job] = {}
        """By the rerun's id, until how it ended has been written down."""
        self._guard = threading.RLock()
        self._build, self._looked = BackgroundBuild(find_book(), self._queue), time.monotonic()

    def building(self, look: bool = False) -> BackgroundBuild:
        """The build of the book as it is. It starts again if the book has been edited."""
        with self._guard:
            if look or time.monotonic() - self._looked > LOOK_EVERY:
                if self._build.sources.written():
                    book = find_book()
                    self._build.stop()
                    self._build = BackgroundBuild(book, self._queue)
                self._looked = time.monotonic()
            return self._build

    def rerun(self, chapter: Chapter, changed: Mapping[str, Any]) -> Rerun:
        """Begin one, unless the same is finished or under way."""
        if finished := self.store.same_as(chapter, changed):
            return finished
        with self._guard:
            for each in self.store.all(chapter.name):
                if each.changed == changed and each.id in self.running:
                    return each
            rerun, mode = self.store.begin(chapter, changed), for_a_rerun(Mode(), chapter, changed)
            job = self.running[rerun.id] = self._queue.submit(chapter, changed, mode, urgent=True)
            job.add_done_callback(functools.partial(self._note_the_end, rerun))
        return rerun

    def cancel(self, rerun: Rerun) -> None:
        """Returns once it has stopped."""
        if job := self.running.get(rerun.id):
            job.stop()
            while self.running.get(rerun.id) is job:
                time.sleep(0.02)

    def close(self) -> None:
        self._build.stop()
        self._queue.close()

    def _note_the_end(self, rerun: Rerun, job: Any) -> None:
        try:
            try:
                self.store.finish(rerun, job.result())
            except Exception as error:
                self.store.update(rerun, **_ending(job, error))
        except (OSError, WorkFailed) as error:
            report(f"Cannot note how the rerun {rerun.id} ended. {error}")
        finally:
            del self.running[rerun.id]


def _ending(job: Job, error: Exception) -> dict[str, str]:
    if job.stopped:
        return {"status": "cancelled"}
    known = isinstance(error, UserError | WorkFailed)
    said = str(error) if known else f"{type(error).__name__}: {error}"
    return {"status": "failed", "error": said.removeprefix(f"{job.chapter.name}: ")}
