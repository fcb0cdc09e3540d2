"""The allocation world. The kind of decision is published (source C); the rules are ours."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from fidelity.inputs import Checked
from fidelity.rewards import RewardSpec
from fidelity.tasks.schedule import Schedule
from fidelity.tasks.warehouse import Warehouse

FULL_CAPACITY = 4  # units a step; a unit of the best queue's, for each, is a perfect step's work
MAX_QUEUE = 12
MAX_WEIGHT = 3  # of the teacher's; any number is legal
LEAST_WORTH = 0.1
TEACHER_DILIGENCE = 0.4
_WEIGHT = re.compile(r"[0-9]{1,9}(\.[0-9]{1,20})?")


class Demand(Checked):
    """A configuration of the allocation task."""

    worth: list[Annotated[float, Field(gt=0, le=1e6)]]
    """What a unit from each queue is worth, in order. Any further queue's is worth 0.1."""
    arrival_rate: float = Field(ge=0, le=100)
    """Units that join each queue in an average step."""
    capacity: int = Field(default=FULL_CAPACITY, ge=1, le=FULL_CAPACITY)
    """Units that can be served in a step."""
    dock: int = Field(default=FULL_CAPACITY, ge=1)
    """The most of those that one queue can take."""
    missing: float = Field(default=0, ge=0, le=1)
    """The chance that a queue's length is missing from the observation."""

    def worths(self, queues: int) -> list[float]:
        """The worth of the first few queues, as a part of the best one's."""
        given = [*self.worth, *[LEAST_WORTH] * queues][:queues]
        return [each / max(given) for each in given]


class Served(NamedTuple):
    """The raw facts of one step of allocation."""

    work: float
    allocation_score: float
    queues_used: int
    largest_share: float
    hit: float
    backlog: float
    invalid: bool
    service: float = 0.0
    parsed: bool = True
    episode_end: bool = False


def best_service(waiting: Sequence[float], demand: Demand) -> list[float]:
    """The units to serve from each queue for the most worth: fill the capacity from the top."""
    worths, served, left = demand.worths(len(waiting)), [0.0] * len(waiting), float(demand.capacity)
    for queue in sorted(range(len(waiting)), key=lambda k: -worths[k]):
        served[queue] = min(waiting[queue], demand.dock, left)
        left -= served[queue]
    return served


def on_time(waiting: float) -> float:
    """The share of a queue's units that go out on time. The longer it is, the more are late."""
    return min(1.0, FULL_CAPACITY / waiting) if waiting else 1.0


def work_done(served: Sequence[float], demand: Demand) -> float:
    worths = demand.worths(len(served))
    return sum(units * worth for units, worth in zip(served, worths, strict=True)) / FULL_CAPACITY


class AllocationWorld(Warehouse):
    """Each step, an action such as `standard=1 express=3` gives every queue a weight.

    The capacity is shared in proportion. What a queue cannot use is wasted, what is not served
    waits and makes later units late, and what finds its queue full is lost.
    """

    def __init__(
        self, schedule: Schedule, reward: RewardSpec, dials: Any, names: Sequence[str]
    ) -> None:
        super().__init__(schedule, reward, dials)
        self.names = list(names[: dials.queues])

    def oracle_action(self, rng: np.random.Generator | None = None) -> str:
        """The best weights, from the hidden worths and the true lengths."""
        weights = [f"{units:g}" for units in best_service(self.waiting, self.now)]
        return self._weigh(weights, None)

    def random_action(self, rng: np.random.Generator) -> str:
        """A weight from 0 to 3 for each queue, drawn evenly."""
        return self._weigh(rng.integers(MAX_WEIGHT + 1, size=len(self.names)).tolist(), rng)

    def teacher_action(self, rng: np.random.Generator) -> str:
        """It knows nothing of worth. Each weight copies its queue's length, or is a guess."""
        weights = [
            min(level, MAX_WEIGHT)
            if rng.random() < TEACHER_DILIGENCE
            else int(rng.integers(MAX_WEIGHT + 1))
            for _, level in self._board()
        ]
        return self._weigh(weights, rng)

    def _weigh(self, weights: Sequence[object], rng: np.random.Generator | None) -> str:
        longest = max(self._board(), key=lambda shown: shown[1])[0]
        return self._respond(list(zip(self.names, weights, strict=True)), longest, rng)

    def _open(self) -> None:
        self.waiting = [0.0] * len(self.names)

    def _arrive(self) -> None:
        arrivals = self.luck.poisson(self.now.arrival_rate, len(self.names)).tolist()
        self.waiting = [min(a + b, MAX_QUEUE) for a, b in zip(self.waiting, arrivals, strict=True)]

    def _board(self) -> list[tuple[str, int]]:
        levels = (min(round(units), FULL_CAPACITY) for units in self.waiting)
        return list(zip(self.names, levels, strict=True))

    def _conditions(self) -> str:
        return f"capacity={self.now.capacity}"

    def _work(self, pairs: list[tuple[str, str]]) -> Served:
        now, given, worths = self.now, dict(pairs), self.now.worths(len(self.names))
        legal = (name in self.names and _WEIGHT.fullmatch(weight) for name, weight in pairs)
        valid = bool(pairs) and len(given) == len(pairs) and all(legal)
        weights = [float(given.get(name, 0)) if valid else 0.0 for name in self.names]
        shares = [weight / (sum(weights) or 1) for weight in weights]
        served = [
            min(units, now.dock, now.capacity * share)
            for units, share in zip(self.waiting, shares, strict=True)
        ]
        timely = [units * on_time(queue) for units, queue in zip(served, self.waiting, strict=True)]
        best = work_done(best_service(self.waiting, now), now)
        self.waiting = [units - gone for units, gone in zip(self.waiting, served, strict=True)]
        favourites = [k for k, share in enumerate(shares) if share and share == max(shares)]
        return Served(
            work=work_done(timely, now),
            allocation_score=min(work_done(served, now) / best, 1.0) if best else float(valid),
            queues_used=sum(share > 0 for share in shares),
            largest_share=max(shares),
            hit=sum(worths[k] == 1 for k in favourites) / max(len(favourites), 1),
            backlog=work_done(self.waiting, now) / work_done([MAX_QUEUE] * len(worths), now),
            invalid=not valid,
        )
