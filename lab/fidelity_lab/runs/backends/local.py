"""Runs on this machine: in this process, or in the pool."""

import contextlib
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from fidelity.errors import UserError, WorkFailed
from fidelity_lab.processes import pool
from fidelity_lab.runs.inputs import own_code
from fidelity_lab.runs.mode import default_jobs
from fidelity_lab.runs.request import RunRequest
from fidelity_lab.runs.run import RUN_JSON
from fidelity_lab.runs.training import train
from fidelity_lab.store.cache import cached
from fidelity_lab.store.digests import digest


def make_in_cache(request: RunRequest) -> Path:
    """Make one run in this process. It is kept only if its inputs stayed as they were hashed."""
    if request.settings.api_model:
        raise UserError(
            f"A run of {request.settings.model} is never cached, and needs a folder that keeps "
            "its answers. Make it with `train` or `sweep`."
        )

    def make(folder: Path) -> None:
        request.check()
        train(request.settings, folder)
        request.check()

    with _failing_plainly():
        return cached(request.entry, make, since=request.since)


class Processes:
    """The pool as an executor. A run goes into the cache, unless `folders` gives it a place.

    Such a folder outlasts a failure, and the run that is in it is taken up.
    """

    def __init__(
        self,
        requests: Sequence[RunRequest],
        jobs: int | None,
        folders: Mapping[str, Path] | None = None,
    ) -> None:
        threads = max(request.settings.threads for request in requests)
        self.workers, self.folders = max(1, (jobs or default_jobs()) // threads), folders or {}
        # Workers are replaced when anything that they inherited or imported may have changed.
        own = sorted(x.fingerprint.digest for x in requests if own_code(x.settings))
        self.inherited = digest([os.getcwd(), dict(os.environ), sys.path, own])

    def submit(self, request: RunRequest) -> Future[Any]:
        workers = pool(self.workers, self.inherited)
        return workers.submit(_make_quietly, request, self.folders.get(request.entry))

    def receive(self, request: RunRequest, result: Any) -> Path:
        return result

    def capacity(self) -> str:
        return f"{self.workers} at a time"

    def abandon(self) -> None:
        pool(self.workers, self.inherited).shutdown(kill_workers=True)


def _make_quietly(request: RunRequest, folder: Path | None) -> Path:
    """The parent reports progress, and repeats the notes that the run kept."""
    with open(os.devnull, "w", encoding="utf-8") as nowhere, contextlib.redirect_stderr(nowhere):
        if folder is None:
            return make_in_cache(request)
        request.check()  # only before: a later change must not cost the answers already paid for
        with _failing_plainly():
            train(request.settings, folder, resume=(folder / RUN_JSON).exists())
        return folder


@contextlib.contextmanager
def _failing_plainly() -> Iterator[None]:
    try:
        yield
    except (UserError, WorkFailed):
        raise
    except Exception as error:  # from the user's own class, most likely
        raise WorkFailed(f"{type(error).__name__}: {error}") from error
