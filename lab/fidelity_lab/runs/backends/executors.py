"""One loop that makes runs on any executor, and the executor of this machine's processes."""

import contextlib
import os
import signal
import sys
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from pathlib import Path
from typing import Any, Protocol

from fidelity.errors import UserError, WorkFailed
from fidelity.settings import SCRIPTED, Settings
from fidelity_lab.console import report
from fidelity_lab.processes import ONE_THREAD, default_jobs, start_child
from fidelity_lab.runs.inputs import RunRequest, own_classes
from fidelity_lab.runs.run import RECORD
from fidelity_lab.runs.training import train
from fidelity_lab.store.cache import cached
from fidelity_lab.store.digests import Stamps, digest, sources, training_paths

Attempt = tuple[RunRequest, Path | Exception]
REMIND_SECONDS, IDLE_SECONDS = 30, 30


class Executor(Protocol):
    def submit(self, order: RunRequest) -> Future[Any]: ...

    def receive(self, order: RunRequest, result: Any) -> Path:
        """The run's folder, from what its future gave."""

    def capacity(self) -> str:
        """Who does the work, as in "2 at a time"."""

    def abandon(self) -> None:
        """Stop whatever is still running."""


def execute(orders: Sequence[RunRequest], executor: Executor) -> Generator[Attempt, None, None]:
    """Each order with its folder or its error, as they finish."""
    report(f"Making {len(orders)} runs, {executor.capacity()}")
    # Longest first, so that no core is left with one long run at the end.
    groups, done = [sorted(orders, key=lambda order: -_size(order.settings))], 0
    try:
        while groups:
            group, lost = groups.pop(), []
            for order, result in _results(group, executor):
                if isinstance(result, BrokenExecutor):
                    if len(group) > 1:
                        lost.append(order)
                        continue
                    result = WorkFailed("Its process was killed, perhaps for lack of memory.")
                done += 1
                report(f"Run {done} of {len(orders)}: {describe(order.settings)}")
                yield order, result
            # One death breaks a whole pool, so halve until the culprit is alone.
            groups += [part for part in (lost[::2], lost[1::2]) if part]
    finally:
        if done < len(orders):
            executor.abandon()


def _results(group: Sequence[RunRequest], executor: Executor) -> Generator[Attempt, None, None]:
    futures = {executor.submit(order): order for order in group}
    while futures:
        finished, _ = wait(futures, REMIND_SECONDS, FIRST_COMPLETED)
        if not finished:
            report(f"Waiting for {len(futures)} runs, {executor.capacity()}")
        for future in finished:
            order = futures.pop(future)
            result: Path | Exception
            try:
                result = executor.receive(order, future.result())
            except Exception as error:
                result = error
            yield order, result


def describe(settings: Settings) -> str:
    changed = {"algorithm": settings.algorithm, "seed": settings.seed} | settings.changed()
    return " ".join(f"{name}={value}" for name, value in changed.items())


def _size(settings: Settings) -> int:
    if settings.algorithm in SCRIPTED:
        return 0
    named = settings.task.schedules.get(settings.schedule, ())
    return settings.steps_per_configuration * max(len(named), 1)


def make_in_cache(order: RunRequest) -> Path:
    """Make one run in this process. It is kept only if its inputs stayed as they were hashed."""
    if order.settings.api_model:
        raise UserError(
            f"A run of {order.settings.model} is never cached, and needs a folder that keeps its "
            "answers. Make it with `train` or `sweep`."
        )

    def make(folder: Path) -> None:
        order.stamps.check()
        train(order.settings, folder)
        order.stamps.check()

    with _failing_plainly():
        return cached(order.entry, make)


def _make_in_folder(order: RunRequest, folder: Path) -> Path:
    order.stamps.check()  # only before: a later change must not cost the answers already paid for
    with _failing_plainly():
        train(order.settings, folder, resume=(folder / RECORD).exists())
    return folder


@contextlib.contextmanager
def _failing_plainly() -> Generator[None, None, None]:
    try:
        yield
    except (UserError, WorkFailed):
        raise
    except Exception as error:  # from the user's own class, most likely
        raise WorkFailed(f"{type(error).__name__}: {error}") from error


class Processes:
    """This machine's workers. They stay for a while, so that the next batch need not load torch."""

    def __init__(self, orders: Sequence[RunRequest], jobs: int | None) -> None:
        threads = max(order.settings.threads for order in orders)
        self.workers = max(1, (jobs or default_jobs()) // threads)
        # Workers are replaced when anything that they inherited or imported has changed.
        own_code = sources(sorted({x for order in orders for x in own_classes(order.settings)}))
        code = Stamps([*training_paths(), *own_code]).marks
        self.inherited = digest([os.getcwd(), dict(os.environ), sys.path, code])

    def _pool(self) -> Any:
        from loky import get_reusable_executor

        return get_reusable_executor(
            self.workers,
            timeout=IDLE_SECONDS,
            initializer=_start_worker,
            initargs=(os.getpid(), self.inherited),
            env=ONE_THREAD,
        )

    def submit(self, order: RunRequest) -> Future[Any]:
        return self._pool().submit(_quietly, make_in_cache, order)

    def receive(self, order: RunRequest, result: Any) -> Path:
        return result

    def capacity(self) -> str:
        return f"{self.workers} at a time"

    def abandon(self) -> None:
        self._pool().shutdown(kill_workers=True)


class InFolders(Processes):
    """Makes each run in a folder that outlasts a failure, or takes up the one that is there."""

    def __init__(self, folders: Mapping[Path, RunRequest], jobs: int | None) -> None:
        super().__init__(list(folders.values()), jobs)
        self.folders = {order.entry: folder for folder, order in folders.items()}

    def submit(self, order: RunRequest) -> Future[Any]:
        return self._pool().submit(_quietly, _make_in_folder, order, self.folders[order.entry])


def _start_worker(parent: int, inherited: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    start_child(parent)


def _quietly(make: Callable[..., Path], *arguments: Any) -> Path:
    """The parent reports progress, and repeats the notes from the run's record."""
    with open(os.devnull, "w") as nowhere, contextlib.redirect_stderr(nowhere):
        return make(*arguments)
