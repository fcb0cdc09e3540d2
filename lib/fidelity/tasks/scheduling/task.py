"""Scheduling in each direction, as tasks. Every number is reconstructed."""

from collections.abc import Iterator
from operator import attrgetter
from typing import Any

from pydantic import Field

from fidelity.rewards import RewardSpec, Signal
from fidelity.tasks import warehouse
from fidelity.tasks.ceiling import Ceiling, ceiling_of_terms
from fidelity.tasks.schedule import Schedule
from fidelity.tasks.scheduling.environment import LANES, Floor, Placed, SchedulingWorld
from fidelity.tasks.task import Scale, Task

# Each shift changes the lanes of two of the four kinds.
OUTBOUND = {
    "normal": Floor(lanes=["north", "middle", "south", "north"], arrival_rate=0.4),
    "edi_spike": Floor(lanes=["middle", "south", "south", "north"], arrival_rate=0.4, missing=0.3),
    "wms_drop": Floor(lanes=["middle", "south", "north", "middle"], arrival_rate=0.4, uptime=0.6),
}
INBOUND = {
    "normal": Floor(lanes=["south", "north", "middle", "middle"], arrival_rate=0.4),
    "edi_spike": Floor(lanes=["north", "north", "south", "middle"], arrival_rate=0.6, missing=0.3),
    "wms_drop": Floor(lanes=["north", "middle", "south", "south"], arrival_rate=0.5, uptime=0.6),
}


class Outbound(warehouse.Dials):
    jobs: int = Field(default=1, ge=1, le=4)
    """How many jobs one response places."""
    follows_thought: float = Field(default=0.5, ge=0, le=1)
    """How often the teacher places the job that its thought names, and does not choose afresh."""


class Inbound(Outbound):
    delay: int = Field(default=5, ge=0, le=warehouse.MAX_DELAY)
    """How many steps later it is confirmed."""


def ceiling(spec: RewardSpec, floor: Floor, dials: Outbound) -> Ceiling:
    """No policy can send a job down a lane that is blocked."""
    best = dict.fromkeys(("service", "work", "on_time"), floor.uptime)
    return ceiling_of_terms(spec, warehouse.DAY, best)


def _task(direction: str, configurations: dict[str, Floor], dials: type[Outbound]) -> Task:
    names = warehouse.KINDS[direction]

    def environment(schedule: Schedule, reward: RewardSpec, **options: Any) -> SchedulingWorld:
        return SchedulingWorld(schedule, reward, dials(**options), names)

    def vocabulary(floor: Floor) -> Iterator[str]:
        return warehouse.shared_words(names)

    def instructions(options: Outbound) -> str:
        example = " ".join(f"{name}={LANES[0]}" for name in names[: options.jobs])
        return (
            f"You run the {direction} side of a warehouse. Each step you put the next job of "
            f"{options.jobs} of these kinds on a lane: {', '.join(names)}. The lanes are "
            f"{', '.join(LANES)}. You are shown the order in which the kinds' next jobs fall due "
            "(1 is first, and ? that the figure is missing), whether the lanes are slow, and how "
            "much work is in transit. Only one lane suits each kind, and a job on another stays in "
            "its queue. A job earns most if it is the most urgent and is not late. Part of the "
            "reward comes late, and conditions may change without notice. Answer with one JSON "
            f'object alone, such as {{"action": "{example}"}}.'
        )

    on_time = {"provenance": "reconstructed", "terms": [{"name": "on_time", "weight": 1}]}
    return Task(
        environment=environment,
        options=dials,
        configurations=configurations,
        schedules=warehouse.SCHEDULES,
        outcome=Placed,
        signals=warehouse.SIGNALS | {"on_time": Signal(attrgetter("on_time"), 0, 1)},
        stacks=warehouse.STACKS | {"on_time": on_time},
        ceiling=ceiling,
        vocabulary=vocabulary,
        instructions=instructions,
        scale=Scale(margin=0.04, success_reward=1, solved_threshold=0.8 * warehouse.DAY),
        replays=True,
        course=warehouse.COURSE,
        defaults=warehouse.DEFAULTS,
        embedded_defaults=warehouse.EMBEDDED_DEFAULTS,
    )


SCHEDULING_OUTBOUND = _task("outbound", OUTBOUND, Outbound)
SCHEDULING_INBOUND = _task("inbound", INBOUND, Inbound)
