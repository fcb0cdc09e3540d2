"""An edition: the book executed under one choice of parameters."""

import contextlib
import os
from collections.abc import Generator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field
from typing import Any

from fidelity.errors import WorkFailed, unknown_name
from fidelity.inputs import read_yaml
from fidelity_lab.book.chapters import Book, Chapter
from fidelity_lab.book.site.execution import Executed, execute, is_cached
from fidelity_lab.book.site.forkserver import nursery
from fidelity_lab.book.site.validation import checked
from fidelity_lab.places import packaged_root
from fidelity_lab.processes import default_jobs
from fidelity_lab.runs.record.index import ignoring_record

WORTH_A_NURSERY = 3  # chapters
QUICK_AND_FRESH = {"seeds": 2, "steps_per_configuration": 12}
MOST_AT_ONCE = 4  # each kernel may take a gigabyte


@dataclass(frozen=True)
class Edition:
    """What was asked for. `given` holds the reader's own parameters."""

    given: Mapping[str, Any] = field(default_factory=dict)
    quick: bool = False
    offline: bool = False

    def plan(self, book: Book) -> dict[Chapter, dict[str, Any]]:
        """Each chapter's changed parameters, all checked before any cell runs."""
        known = {name for chapter in book.chapters for name in chapter.parameters.names}
        for name in self.given.keys() - known:
            raise unknown_name("parameter", name, sorted(known))
        values = self._own_values(book) | dict(self.given)
        return {chapter: _checked(chapter, values) for chapter in book.chapters}

    def execute(self, book: Book) -> list[Executed]:
        """Run every chapter. Under the book's own parameters an unexpected verdict fails."""
        plan, done = self.plan(book), {}
        if self.offline or any(changed.get("offline") for changed in plan.values()):
            os.environ["HF_HUB_OFFLINE"] = "1"
        with contextlib.closing(self._executed(plan)) as finishing:
            for executed in finishing:
                done[executed.chapter] = executed
                if executed.changed == _checked(executed.chapter, self._own_values(book)):
                    _expect_verdicts(executed)
        results = [done[chapter] for chapter in plan]
        _expect_distinct_claims(results)
        return results

    def _executed(self, plan: Mapping[Chapter, dict[str, Any]]) -> Generator[Executed, None, None]:
        """Chapters as they finish. Cores go to chapters, unless there may be much to train."""
        missing = [chapter for chapter in plan if not is_cached(chapter, plan[chapter])]
        if len(missing) >= WORTH_A_NURSERY:
            trains = bool(self.given) or ignoring_record()
            at_once = 1 if trains else min(default_jobs(), MOST_AT_ONCE)
            with (
                ThreadPoolExecutor(at_once) as threads,
                nursery(default_jobs() // at_once) as ready,
            ):
                # One that may open a pretrained model takes longest, so it begins first.
                missing.sort(key=lambda chapter: "model" not in chapter.parameters.names)
                futures = [threads.submit(execute, x, plan[x], ready) for x in missing if ready]
                try:
                    yield from (future.result() for future in as_completed(futures))
                finally:
                    threads.shutdown(wait=False, cancel_futures=True)
                plan = {x: plan[x] for x in plan if not (ready and x in missing)}
        for chapter, changed in plan.items():
            yield execute(chapter, changed)

    def _own_values(self, book: Book) -> dict[str, Any]:
        values: dict[str, Any] = {"offline": self.offline}
        if self.quick:
            values |= QUICK_AND_FRESH if ignoring_record() else {}
            files = (root / "editions" / "quick.yaml" for root in (book.root, packaged_root()))
            values |= read_yaml(next(file for file in files if file.is_file()))
        return values


def _expect_verdicts(executed: Executed) -> None:
    chapter = executed.chapter
    for claim in executed.records("claim"):
        if claim["verdict"] != claim["expected"]:
            raise WorkFailed(
                f"In {chapter.name} ({chapter.docname}.py), the claim {claim['id']} "
                f"{claim['verdict']}, but the chapter expects that it {claim['expected']}. "
                f"Evidence: {claim['evidence']}"
            )


def _expect_distinct_claims(results: list[Executed]) -> None:
    places: dict[str, str] = {}
    for each in results:
        for claim in each.records("claim"):
            if claim["id"] in places:
                both = f"{places[claim['id']]} and {each.chapter.name}"
                raise WorkFailed(f"The claim {claim['id']} is in both {both}. Rename one.")
            places[claim["id"]] = each.chapter.name


def _checked(chapter: Chapter, values: Mapping[str, Any]) -> dict[str, Any]:
    names = chapter.parameters.names
    return checked(chapter, {name: values[name] for name in names if name in values})
