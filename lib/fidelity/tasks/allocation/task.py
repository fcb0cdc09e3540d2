"""Allocation in each direction, as tasks. Every number is reconstructed."""

from collections.abc import Iterator
from operator import attrgetter
from typing import Any

from pydantic import Field

from fidelity.rewards import RewardSpec, Signal
from fidelity.tasks import warehouse
from fidelity.tasks.allocation.environment import (
    FULL_CAPACITY,
    AllocationWorld,
    Demand,
    Served,
    best_service,
    work_done,
)
from fidelity.tasks.ceiling import Ceiling, ceiling_of_terms
from fidelity.tasks.schedule import Schedule
from fidelity.tasks.task import Scale, Task

FURTHER_QUEUES = ("chilled", "fragile", "oversize", "hazardous")
OUTBOUND = {
    "normal": Demand(worth=[0.4, 1, 0.2, 0.1], arrival_rate=1.6),
    "edi_spike": Demand(worth=[1, 0.1, 0.4, 0.2], arrival_rate=1.6, missing=0.3),
    "wms_drop": Demand(worth=[0.1, 0.2, 1, 0.4], arrival_rate=1.6, capacity=2),
}
INBOUND = {
    "normal": Demand(worth=[1, 0.2, 0.4, 0.1], arrival_rate=1.6, dock=3),
    "edi_spike": Demand(worth=[0.1, 1, 0.2, 0.4], arrival_rate=2.0, dock=3, missing=0.3),
    "wms_drop": Demand(worth=[0.4, 0.1, 1, 0.2], arrival_rate=1.4, dock=2, capacity=2),
}
# The teacher's weights are nearly blind, so a lighter pull towards them learns more. Responses are
# long, and 20 copies learn as well as 30 in less time.
DEFAULTS = warehouse.DEFAULTS | {"kl_weight": 0.2, "copies": 20}


class Outbound(warehouse.Dials):
    queues: int = Field(default=4, ge=1, le=8)
    """How many queues share the capacity. A response holds one weight for each."""


class Inbound(Outbound):
    delay: int = Field(default=5, ge=0, le=warehouse.MAX_DELAY)
    """How many steps later it is confirmed."""


def ceiling(spec: RewardSpec, demand: Demand, dials: Outbound) -> Ceiling:
    """In the long run no queue can be served faster than it fills."""
    work = work_done(best_service([demand.arrival_rate] * dials.queues, demand), demand)
    return ceiling_of_terms(spec, warehouse.DAY, {"service": work, "work": work})


def _task(direction: str, configurations: dict[str, Demand], dials: type[Outbound]) -> Task:
    names = (*warehouse.KINDS[direction], *FURTHER_QUEUES)

    def environment(schedule: Schedule, reward: RewardSpec, **options: Any) -> AllocationWorld:
        return AllocationWorld(schedule, reward, dials(**options), names)

    def vocabulary(demand: Demand) -> Iterator[str]:
        yield from (*warehouse.shared_words(names), f" capacity={demand.capacity}")
        for level in range(FULL_CAPACITY + 1):
            yield " ".join(f"{name}={level}" for name in names)

    def instructions(options: Outbound) -> str:
        return (
            f"You run the {direction} side of a warehouse. Each step you share its capacity among "
            f"these queues: {', '.join(names[: options.queues])}. You are shown the units waiting "
            f"in each ({FULL_CAPACITY} means {FULL_CAPACITY} or more, and ? that the figure is "
            "missing), the capacity, and how much work is in transit. Give each queue a weight of "
            "0 or more. The capacity is shared in proportion, and what a queue cannot use is "
            "wasted. Queues differ in worth, and a long queue's units pay less. Part of the reward "
            "comes late, and conditions may change without notice. Answer with one JSON object "
            f'alone, such as {{"action": "{" ".join(f"{x}=1" for x in names[: options.queues])}"}}.'
        )

    score = {"provenance": "name and bound published (source C); formula reconstructed"}
    return Task(
        environment=environment,
        options=dials,
        configurations=configurations,
        schedules=warehouse.SCHEDULES,
        outcome=Served,
        signals=warehouse.SIGNALS
        | {"allocation_score": Signal(attrgetter("allocation_score"), 0, 1)},
        stacks=warehouse.STACKS
        | {"allocation_score": score | {"terms": [{"name": "allocation_score", "weight": 1}]}},
        ceiling=ceiling,
        vocabulary=vocabulary,
        instructions=instructions,
        scale=Scale(margin=0.02, success_reward=0.55, solved_threshold=0.35 * warehouse.DAY),
        replays=True,
        course=warehouse.COURSE,
        defaults=DEFAULTS,
        embedded_defaults=warehouse.EMBEDDED_DEFAULTS,
    )


ALLOCATION_OUTBOUND = _task("outbound", OUTBOUND, Outbound)
ALLOCATION_INBOUND = _task("inbound", INBOUND, Inbound)
