"""The ticket world: one desk that diagnoses, remedies and closes incidents."""

from fidelity.tasks.tickets.ceiling import derive_ceiling
from fidelity.tasks.tickets.configurations import CONFIGURATIONS, Configuration, load_schedule
from fidelity.tasks.tickets.environment import MAX_BACKLOG, TEACHER_DILIGENCE, TicketWorld
from fidelity.tasks.tickets.runbook import ACTIONS, RUNBOOK
from fidelity.tasks.tickets.task import ceilings

__all__ = [
    "ACTIONS",
    "CONFIGURATIONS",
    "MAX_BACKLOG",
    "RUNBOOK",
    "TEACHER_DILIGENCE",
    "Configuration",
    "TicketWorld",
    "ceilings",
    "derive_ceiling",
    "load_schedule",
]
