"""The one queue through which `build`, `run`, `serve` and `record make` execute chapters."""

import contextlib
import dataclasses
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, InvalidStateError, wait
from typing import Any, Self

import psutil

from fidelity.errors import UserError, WorkFailed
from fidelity_lab.book.chapters import Chapter
from fidelity_lab.book.site.baseline import baseline_values
from fidelity_lab.book.site.cells import run_cells
from fidelity_lab.book.site.executed import Executed
from fidelity_lab.book.site.execution import execute
from fidelity_lab.book.site.kernels import Kernels, kill, manager_class
from fidelity_lab.book.site.progress import Progress
from fidelity_lab.runs.mode import Mode
from fidelity_lab.store.writing import scratch_folder

MOST_AT_ONCE = 4  # each kernel may take a gigabyte
TIDY_SECONDS = 10


class Job(Future[Executed]):
    """One chapter to execute, with checked parameters."""

    def __init__(
        self, chapter: Chapter, changed: Mapping[str, Any], mode: Mode, progress: Progress
    ) -> None:
        super().__init__()
        self.chapter, self.changed, self.mode, self.progress = chapter, changed, mode, progress
        self.stopped = False
        self._kernel: psutil.Process | None = None

    def stop(self) -> None:
        """End it now, whether it is waiting or running."""
        self.stopped = True
        self._end(WorkFailed("It was stopped."))
        if self._kernel:
            kill(self._kernel)

    def work(self, kernels: Kernels) -> None:
        try:
            executed = self._execute(self.changed, self.mode, kernels)
            if self.mode.with_baseline and executed.drawn is not None:
                self.progress = self.progress.of_the_baseline()
                mode = dataclasses.replace(self.mode, with_baseline=False, drawn=executed.drawn)
                with contextlib.suppress(UserError, WorkFailed):  # the rerun itself still stands
                    baseline = self._execute(baseline_values(self.changed), mode, kernels)
                    executed = dataclasses.replace(executed, baseline=baseline)
            self._end(executed)
        except Exception as error:
            self._end(error)

    def _execute(self, changed: Mapping[str, Any], mode: Mode, kernels: Kernels) -> Executed:
        told = self.progress

        def start(connection_file: str) -> psutil.Process:
            its = dataclasses.replace(mode, events=str(told.events))
            self._kernel = kernels.start(connection_file, its)
            if self.stopped:
                kill(self._kernel)
            return self._kernel

        def run() -> dict[str, Any]:
            why = " without your change, to compare with" * told.is_baseline
            told.write(f"Executing {self.chapter.name}{why}\n")
            with scratch_folder() as scratch:
                told.events = scratch / "events.jsonl"
                outputs = run_cells(self.chapter, changed, manager_class(start, scratch), told)
                return {"outputs": outputs, "drawn": told.drawn}  # while the events are there

        return execute(self.chapter, changed, mode, run)

    def _end(self, outcome: Executed | Exception) -> None:
        with contextlib.suppress(InvalidStateError):  # it has been stopped, or has finished
            if isinstance(outcome, Exception):
                self.set_exception(outcome)
            else:
                self.set_result(outcome)


class Queue:
    """Executes `at_once` chapters at a time. On the way out, every kernel ends.

    `ahead` is worth its seconds for several chapters. Without `echo`, kernels print nothing here.
    """

    def __init__(self, at_once: int = 1, ahead: bool = False, echo: bool = True) -> None:
        self._at_once, self._kernels = min(at_once, MOST_AT_ONCE), Kernels(ahead)
        self._echo = sys.stderr if echo else None
        self._guard = threading.RLock()
        self._waiting: list[tuple[Job, bool]] = []
        self._running: dict[Job, threading.Thread] = {}

    def submit(
        self, chapter: Chapter, changed: Mapping[str, Any], mode: Mode, urgent: bool = False
    ) -> Job:
        """An `urgent` one does not wait for the others, since a reader is watching it."""
        job = Job(chapter, changed, mode, Progress(self._echo))
        with self._guard:
            self._waiting.append((job, urgent))
            self._begin_what_fits()
        return job

    def put_next(self, job: Job) -> None:
        with self._guard:
            self._waiting.sort(key=lambda waiting: waiting[0] is not job)

    def _begin_what_fits(self, finished: Job | None = None) -> None:
        with self._guard:
            self._running = {x: thread for x, thread in self._running.items() if x is not finished}
            for job, urgent in list(self._waiting):
                if job.done() or len(self._running) < self._at_once + MOST_AT_ONCE * urgent:
                    self._waiting.remove((job, urgent))
                    if not job.done():
                        thread = threading.Thread(target=self._work, args=[job], daemon=True)
                        self._running[job] = thread
                        thread.start()

    def _work(self, job: Job) -> None:
        job.work(self._kernels)
        self._begin_what_fits(finished=job)

    def close(self) -> None:
        with self._guard:
            jobs, running = [job for job, _ in self._waiting], dict(self._running)
            for job in [*jobs, *running]:
                job.stop()
        self._kernels.close()
        for thread in running.values():  # which removes what it had half written
            thread.join(TIDY_SECONDS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def as_finished(jobs: Iterable[Job]) -> Iterator[Executed]:
    """Their results as they come. The first failure is raised."""
    left: set[Future[Executed]] = set(jobs)
    while left:
        # On Windows, Ctrl-C cannot interrupt a wait that has no end.
        finished, left = wait(left, 0.5, FIRST_COMPLETED)
        yield from (job.result() for job in finished)
