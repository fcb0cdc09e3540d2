"""What a switch or a method does on each of the book's tasks, quoted from the record."""

import contextlib
from collections.abc import Iterator

from fidelity.tasks.registry import TASKS
from fidelity_lab.book.page.findings import effects_table
from fidelity_lab.book.page.output import HTML, show
from fidelity_lab.book.page.text import say
from fidelity_lab.experiments import design
from fidelity_lab.experiments.audit import audit_tasks
from fidelity_lab.experiments.pairs import gather_pairs
from fidelity_lab.runs.gathering import NotRecorded, only_recorded
from fidelity_lab.tidy import audit_frame, effects_frame


@contextlib.contextmanager
def from_the_record() -> Iterator[None]:
    """For results on other tasks, which are never trained. The page says if they are missing."""
    try:
        with only_recorded():
            yield
    except NotRecorded:
        say("The record lacks these runs for this code, so other tasks are not shown here.")


@from_the_record()
def every_task(name: str) -> None:
    """Show a row of the audit, or a method against PPO. It trains nothing, whatever the page's
    parameters are."""
    if name in design.REPORTED:
        summary = f"`{name}` against plain PPO, on each task as we set it up."
        runs = gather_pairs({task: design.families(task)[name] for task in TASKS})
        frame = effects_frame(runs, by="task")
    else:
        summary = f"From the audit: what changing `{name}` does, on each task as we set it up."
        audit = audit_frame(audit_tasks(design.AUDITED))
        frame = audit[audit["row"] == name].drop(columns=["name", "row", "change"])
    frame = frame.drop(columns=[x for x in ["tuned"] if x in frame and frame[x].nunique() == 1])
    body, text, files = effects_table(frame, f"every-task-{name}", summary)
    show(HTML.box("finding", "On every task", f"every-task-{name}", body, files=files), text)
