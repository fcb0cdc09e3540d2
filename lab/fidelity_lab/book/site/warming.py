"""What the fork server does while it waits, so that each kernel need not.

It fills only caches that follow from the code, or are keyed by a file's contents. So it can change
no result.
"""

import contextlib
import io
from collections.abc import Iterator

from fidelity.errors import UserError


def warm_up() -> Iterator[None]:
    """In short steps, since a reader may ask for a kernel at any moment."""
    from matplotlib.figure import Figure

    from fidelity_lab.experiments.design import AUDITED, revisiting
    from fidelity_lab.experiments.run_metrics import MEASURES
    from fidelity_lab.places import record_folder
    from fidelity_lab.ports.catalogue import FUNCTIONS
    from fidelity_lab.runs.record.index import Record

    for kind in ("svg", "pdf"):  # which loads the fonts
        (figure := Figure()).subplots()
        figure.savefig(io.BytesIO(), format=kind)
        yield
    for task in AUDITED:  # pydantic is slow to build the model of a task's schedules
        revisiting(task)
        yield
    with contextlib.suppress(UserError):  # a page that reads a damaged record will say so
        record = Record(record_folder())
        for name in record.names():
            for run in record.arm(name).values():
                for metric in MEASURES.values():
                    metric.measure(run)
            yield
    for spec in FUNCTIONS.values():  # what `check` compares a function with
        for form in (form for known in spec.known for form in known.forms):
            spec.answers_of(form)
            yield
