"""An edition: the book executed under one choice of parameters."""

import dataclasses
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from fidelity.errors import WorkFailed, unknown_name
from fidelity.inputs import read_yaml
from fidelity_lab.book.chapters import Book, Chapter
from fidelity_lab.book.site.executed import Executed
from fidelity_lab.book.site.execution import is_cached
from fidelity_lab.book.site.queue import MOST_AT_ONCE, Job, Queue, as_finished
from fidelity_lab.book.site.validation import checked
from fidelity_lab.places import packaged_root
from fidelity_lab.runs.mode import Mode, default_jobs

WORTH_STARTING_AHEAD = 3  # chapters
QUICK_AND_FRESH = {"seeds": 2, "steps_per_configuration": 12}


@dataclass(frozen=True)
class Edition:
    """What was asked for. `given` holds the reader's own parameters."""

    given: Mapping[str, Any] = field(default_factory=dict)
    quick: bool = False
    offline: bool = False
    mode: Mode = field(default_factory=Mode)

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
        fresh, cores = bool(self.mode.fresh_since), self.mode.jobs or default_jobs()
        missing = sum(fresh or not is_cached(*each) for each in plan.items())
        # Cores go to chapters, unless there may be much to train.
        at_once = 1 if self.given or fresh else max(1, min(cores, missing, MOST_AT_ONCE))
        mode = dataclasses.replace(self.mode, jobs=cores // at_once)
        own = self._own_values(book)
        with Queue(at_once, ahead=missing >= WORTH_STARTING_AHEAD) as queue:
            for executed in as_finished(_submit(plan, mode, queue)):
                done[executed.chapter] = executed
                if executed.changed == _checked(executed.chapter, own):
                    expect_verdicts(executed)
        results = [done[chapter] for chapter in plan]
        expect_distinct_claims(results)
        return results

    def _own_values(self, book: Book) -> dict[str, Any]:
        values: dict[str, Any] = {"offline": self.offline}
        if self.quick:
            values |= QUICK_AND_FRESH if self.mode.fresh_since else {}
            files = (root / "editions" / "quick.yaml" for root in (book.root, packaged_root()))
            values |= read_yaml(next(file for file in files if file.is_file()))
        return values


def _submit(plan: Mapping[Chapter, Mapping[str, Any]], mode: Mode, queue: Queue) -> list[Job]:
    """The longest chapters begin first, and none takes a core only to wait for another's runs."""
    training = [x for x in plan if "fresh_seeds" in x.parameters.names]
    first, sharing = training[:1], training[1:]
    early = [*first, *(x for x in plan if "model" in x.parameters.names)]
    order = sorted(plan, key=lambda x: (x not in early, x in sharing))
    jobs = {x: queue.submit(x, plan[x], mode) for x in order}

    def bring_forward(_: object) -> None:
        for chapter in sharing:
            queue.put_next(jobs[chapter])

    for chapter in first:
        jobs[chapter].add_done_callback(bring_forward)
    return list(jobs.values())


def expect_verdicts(executed: Executed) -> None:
    chapter = executed.chapter
    for claim in executed.records("claim"):
        if claim["verdict"] != claim["expected"]:
            raise WorkFailed(
                f"In {chapter.name} ({chapter.docname}.py), the claim {claim['id']} "
                f"{claim['verdict']}, but the chapter expects that it {claim['expected']}. "
                f"Evidence: {claim['evidence']}"
            )


def expect_distinct_claims(results: list[Executed]) -> None:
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
