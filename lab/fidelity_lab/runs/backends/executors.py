"""One loop that makes runs on any executor."""

from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from pathlib import Path
from typing import Any, Protocol

from fidelity.errors import WorkFailed
from fidelity.settings import SCRIPTED, Settings
from fidelity_lab.console import report
from fidelity_lab.runs.mode import tell_queue
from fidelity_lab.runs.request import RunRequest

Attempt = tuple[RunRequest, Path | Exception]
REMIND_SECONDS = 30


class Executor(Protocol):
    def submit(self, request: RunRequest) -> Future[Any]: ...

    def receive(self, request: RunRequest, result: Any) -> Path:
        """The run's folder, from what its future gave."""

    def capacity(self) -> str:
        """Who does the work, as in "2 at a time"."""

    def abandon(self) -> None:
        """Stop whatever is still running."""


def execute(requests: Sequence[RunRequest], executor: Executor) -> Generator[Attempt, None, None]:
    """Each request with its folder or its error, as they finish."""
    report(f"Making {len(requests)} runs, {executor.capacity()}")
    # Longest first, so that no core is left with one long run at the end.
    groups, done = [sorted(requests, key=lambda request: -_size(request.settings))], 0
    try:
        while groups:
            group, lost = groups.pop(), []
            for request, result in _results(group, executor):
                if isinstance(result, BrokenExecutor):
                    if len(group) > 1:
                        lost.append(request)
                        continue
                    result = WorkFailed("Its process was killed, perhaps for lack of memory.")
                done += 1
                report_run(done, len(requests), request.settings)
                yield request, result
            # One death breaks a whole pool, so halve until the culprit is alone.
            groups += [part for part in (lost[::2], lost[1::2]) if part]
    finally:
        if done < len(requests):
            executor.abandon()


def _results(group: Sequence[RunRequest], executor: Executor) -> Generator[Attempt, None, None]:
    futures = {executor.submit(request): request for request in group}
    while futures:
        finished, _ = wait(futures, REMIND_SECONDS, FIRST_COMPLETED)
        if not finished:
            report(f"Waiting for {len(futures)} runs, {executor.capacity()}")
        for future in finished:
            request = futures.pop(future)
            result: Path | Exception
            try:
                result = executor.receive(request, future.result())
            except Exception as error:
                result = error
            yield request, result


def report_run(number: int, total: int, settings: Settings) -> None:
    report(f"Run {number} of {total}: {describe(settings)}")
    tell_queue(runs=[number, total])


def describe(settings: Settings) -> str:
    changed = {"algorithm": settings.algorithm, "seed": settings.seed} | settings.changed()
    return " ".join(f"{name}={value}" for name, value in changed.items())


def _size(settings: Settings) -> int:
    if settings.algorithm in SCRIPTED:
        return 0
    named = settings.task.schedules.get(settings.schedule, ())
    return settings.steps_per_configuration * max(len(named), 1)
