"""Scheduling: put the most urgent jobs on the lanes that suit them."""

from fidelity.tasks.scheduling.environment import Floor, SchedulingWorld, worth_of_placement

__all__ = ["Floor", "SchedulingWorld", "worth_of_placement"]
