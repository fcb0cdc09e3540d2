"""A nursery that lasts as long as the server, so that every kernel is started ahead."""

import contextlib
import threading

from fidelity.errors import UserError
from fidelity_lab.book.site.forkserver import Nursery, nursery
from fidelity_lab.processes import default_jobs


class Kernels:
    """It starts again if it dies, or if the code that it imported is edited."""

    def __init__(self) -> None:
        self._guard, self._closed = threading.Lock(), False
        self._start()

    def get(self, wait: bool) -> Nursery | None:
        """None where there can be no nursery or, unless we `wait`, while it is starting."""
        with self._guard:
            if self._nursery and not self._closed and not _sound(self._nursery):
                self._done.set()
                self._start()
            started = self._started
        if wait:
            started.wait()
        return self._nursery

    def close(self) -> None:
        with self._guard:
            self._closed = True
            self._done.set()
        self._thread.join()

    def _start(self) -> None:
        self._nursery: Nursery | None = None
        self._started, self._done = started, done = threading.Event(), threading.Event()

        def keep() -> None:
            with contextlib.ExitStack() as stack:
                stack.callback(started.set)
                ready = stack.enter_context(nursery(default_jobs(), lambda: not done.is_set()))
                self._nursery = ready
                started.set()
                done.wait()

        self._thread = threading.Thread(target=keep, daemon=True)
        self._thread.start()


def _sound(ready: Nursery) -> bool:
    with contextlib.suppress(UserError):
        ready.stamps.check()
        return ready.alive()
    return False
