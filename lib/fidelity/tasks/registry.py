"""From the setting `environment` to a task."""

import dataclasses

import gymnasium

from fidelity.errors import UserError, unknown_name
from fidelity.inputs import CLASS_PATH, import_name
from fidelity.tasks.allocation.task import ALLOCATION_INBOUND, ALLOCATION_OUTBOUND
from fidelity.tasks.scheduling.task import SCHEDULING_INBOUND, SCHEDULING_OUTBOUND
from fidelity.tasks.task import Task
from fidelity.tasks.tickets.task import TICKETS, DelayedShare

TASKS = {
    "ticket_world": TICKETS,
    "allocation_outbound": ALLOCATION_OUTBOUND,
    "allocation_inbound": ALLOCATION_INBOUND,
    "scheduling_outbound": SCHEDULING_OUTBOUND,
    "scheduling_inbound": SCHEDULING_INBOUND,
}
DEFAULT_TASK = next(iter(TASKS))
# A bare Gymnasium class borrows the benchmark's own schedules, outcome and rewards.
BARE = dataclasses.replace(
    TICKETS,
    options=DelayedShare,
    ceiling=None,
    vocabulary=None,
    instructions=None,
    course=None,
    replays=False,
)


def find_task(name: str) -> Task:
    """A built-in task, or what `module:Name` names: a `Task`, or a bare Gymnasium class."""
    if name in TASKS:
        return TASKS[name]
    if not CLASS_PATH.fullmatch(name):
        raise unknown_name("environment", name, [*TASKS, "module:Name"])
    found = import_name(name)
    if isinstance(found, Task):
        return found
    if not (isinstance(found, type) and issubclass(found, gymnasium.Env)):
        raise UserError(f"{name} must be a Task, or a class that extends gymnasium.Env.")
    return dataclasses.replace(BARE, environment=found, replays=getattr(found, "replays", False))
