"""The scheduling world. The kind of decision is published (source C); the rules are ours."""

from collections import deque
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from fidelity.inputs import Checked
from fidelity.rewards import RewardSpec
from fidelity.tasks.schedule import Schedule
from fidelity.tasks.warehouse import Warehouse

LANES = ("north", "middle", "south")
LEAD_TIME = 12  # steps from a job's arrival until it is due
MAX_QUEUE = 5
TEACHER_URGENCY, TEACHER_FIT = 0.3, 0.4  # how often it consults the oracle on a job, and on a lane


class Floor(Checked):
    """A configuration of the scheduling task."""

    lanes: list[Literal["north", "middle", "south"]] = Field(min_length=4, max_length=4)
    """The lane that suits each of the four kinds of job, in order."""
    arrival_rate: float = Field(ge=0, le=100)
    """Jobs that arrive in an average step, for each that a response places."""
    uptime: float = Field(default=1, ge=0, le=1)
    """The chance that a lane is free to take a job."""
    missing: float = Field(default=0, ge=0, le=1)
    """The chance that a kind's place in the order is missing from the observation."""


class Placed(NamedTuple):
    """The raw facts of one step of scheduling. The shares are of the jobs that it could place."""

    work: float
    urgent: float
    fitted: float
    on_time: float
    backlog: float
    invalid: bool
    service: float = 0.0
    parsed: bool = True
    episode_end: bool = False


def worth_of_placement(sent: bool, urgent: bool, on_time: bool) -> float:
    """A job that goes out is worth 1: a quarter of that if it jumps the order, and half if late."""
    return sent * (1 if urgent else 0.25) * (1 if on_time else 0.5)


class SchedulingWorld(Warehouse):
    """Each step, an action such as `express=north` puts the next job of a kind on a lane.

    A job on an unsuitable or blocked lane stays in its queue, and grows older. A kind whose queue
    runs out takes on a new job, so there are always four to choose from.
    """

    def __init__(
        self, schedule: Schedule, reward: RewardSpec, dials: Any, names: Sequence[str]
    ) -> None:
        super().__init__(schedule, reward, dials)
        self.names = list(names)

    def by_urgency(self) -> list[str]:
        """The kinds of job, from the one whose next job is due first."""
        return sorted(self.names, key=lambda name: self.due[name][0])

    def oracle_action(self, rng: np.random.Generator | None = None) -> str:
        """The most urgent jobs, each on the lane that suits it."""
        kinds = self.by_urgency()[: self.dials.jobs]
        return self._respond([(kind, self._lane(kind)) for kind in kinds], kinds[0], None)

    def random_action(self, rng: np.random.Generator) -> str:
        """Kinds and lanes drawn evenly."""
        kinds = self._choose(rng, care=0)
        return self._respond([(x, LANES[rng.integers(len(LANES))]) for x in kinds], kinds[0], rng)

    def teacher_action(self, rng: np.random.Generator) -> str:
        """It names a job in its thought. Then it places that one first, or chooses afresh."""
        kinds = self._choose(rng, TEACHER_URGENCY)
        named = kinds[0]
        if rng.random() >= self.dials.follows_thought:
            kinds = self._choose(rng, TEACHER_URGENCY)
        lanes = [
            self._lane(kind) if rng.random() < TEACHER_FIT else LANES[rng.integers(len(LANES))]
            for kind in kinds
        ]
        return self._respond(list(zip(kinds, lanes, strict=True)), named, rng)

    def _choose(self, rng: np.random.Generator, care: float) -> list[str]:
        left = self.by_urgency()
        return [
            left.pop(0 if rng.random() < care else int(rng.integers(len(left))))
            for _ in range(self.dials.jobs)
        ]

    def _lane(self, kind: str) -> str:
        return self.now.lanes[self.names.index(kind)]

    def _open(self) -> None:
        self.due: dict[str, deque[float]] = {name: deque() for name in self.names}

    def _arrive(self) -> None:
        rate = self.now.arrival_rate * self.dials.jobs / len(self.names)
        counts, times = self.luck.poisson(rate, len(self.names)), self.luck.random(len(self.names))
        for queue, count, time in zip(self.due.values(), counts, times.tolist(), strict=True):
            joining = min(max(count, not queue), MAX_QUEUE - len(queue))
            queue.extend([self.clock + LEAD_TIME + time] * joining)  # the fraction settles ties
        self.free = (self.luck.random(self.dials.jobs) < self.now.uptime).tolist()

    def _board(self) -> list[tuple[str, int]]:
        order = self.by_urgency()
        return [(name, order.index(name) + 1) for name in self.names]

    def _conditions(self) -> str:
        return f"lanes={'clear' if self.now.uptime == 1 else 'slow'}"

    def _work(self, pairs: list[tuple[str, str]]) -> Placed:
        jobs = self.dials.jobs
        legal = (kind in self.names and lane in LANES for kind, lane in pairs)
        valid = 0 < len(pairs) <= jobs and all(legal)
        first, totals = self.by_urgency()[:jobs], np.zeros(4)
        # A kind that is named twice is placed once, on the last lane that it was given.
        for (kind, lane), free in zip(
            dict(pairs if valid else ()).items(), self.free, strict=False
        ):
            urgent, fitted = kind in first, lane == self._lane(kind)
            sent = fitted and free
            on_time = sent and self.due[kind].popleft() >= self.clock
            totals += (worth_of_placement(sent, urgent, on_time), urgent, fitted, on_time)
        overdue = sum(due < self.clock for queue in self.due.values() for due in queue)
        work, urgent_share, fitted_share, on_time_share = (totals / jobs).tolist()
        backlog = overdue / (MAX_QUEUE * len(self.names))
        return Placed(work, urgent_share, fitted_share, on_time_share, backlog, not valid)
