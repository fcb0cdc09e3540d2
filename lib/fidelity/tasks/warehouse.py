"""What allocation and scheduling share: a warehouse whose work is confirmed some steps later.

The two directions, the three intervals and the late reward are published (source C). Every rule
and number is reconstructed.
"""

import string
from collections import deque
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any

import gymnasium
import numpy as np
from pydantic import Field

from fidelity.inputs import Checked
from fidelity.rewards import RewardSpec, Signal
from fidelity.rewards.outcome import penalty
from fidelity.tasks.responses import format_response, parse_action
from fidelity.tasks.schedule import Schedule
from fidelity.tasks.task import Course

DAY = 6  # steps in an episode: longer than either direction's delay, so that credit can cross it
MAX_DELAY = 10
FILLERS = ("check", "compare", "count", "weigh")
KINDS = {
    "outbound": ("standard", "express", "bulk", "returns"),
    "inbound": ("purchase", "return", "transfer", "sample"),
}
SCHEDULES = {
    "short": ["normal", "edi_spike", "wms_drop"],
    "suite": ["normal", "edi_spike", "wms_drop", "normal_revisit"],
}
COURSE = Course("short", steps_per_configuration=30, copies=128)
SIGNALS = {
    "service": Signal(attrgetter("service"), 0, 1),
    "work": Signal(attrgetter("work"), 0, 1),
    "backlog": penalty("backlog"),
    "invalid_action": penalty("invalid"),
}
STACKS = {
    "service": {
        "provenance": "reconstructed",
        "terms": [
            {"name": "service", "weight": 1},
            {"name": "backlog", "weight": 0.1},
            {"name": "invalid_action", "weight": 0.2},
        ],
    }
}
# The world never ends, so GAE needs a short horizon: 0.8 looks about five steps ahead.
DEFAULTS = {"gamma": 0.8}
EMBEDDED_DEFAULTS = {"supervised_steps": 400}  # enough for 99% of responses to be valid


class Dials(Checked):
    delayed_share: float = Field(default=0.3, ge=0, le=1)
    """The part of a step's work that is paid for only once it is confirmed."""
    delay: int = Field(default=2, ge=0, le=MAX_DELAY)
    """How many steps later it is confirmed."""
    thought_length: int = Field(default=1, ge=0, le=32)
    """How many tokens the teacher thinks for."""


class Warehouse(gymnasium.Env[str, str]):
    """Queues that are never cleared, and a line of work that waits to be confirmed.

    `reset(seed=...)` starts a new world. An episode is a working day, which is cut off and not
    ended: `reset()` begins the next day with everything as it was.
    """

    def __init__(self, schedule: Schedule, reward: RewardSpec, dials: Any) -> None:
        self.schedule, self.reward_spec, self.dials = schedule, reward, dials
        self.observation_space = gymnasium.spaces.Text(300, charset=string.printable)
        self.action_space = gymnasium.spaces.Text(4096, min_length=0, charset=string.printable)
        self.clock, self.hour, self._started = 0, 0, False

    @property
    def now(self) -> Any:
        """The configuration in force, which a policy never sees."""
        return self.schedule.at(self.clock).configuration

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[str, dict[str, Any]]:
        """`options={"stagger": k}` begins k steps into the day."""
        super().reset(seed=seed)
        self.hour = (options or {}).get("stagger", 0) % DAY
        if seed is not None or not self._started:
            self.clock, self._started = 0, True
            self.in_transit = deque([0.0] * self.dials.delay)
            # Every step draws the same numbers whatever is done, so all policies have one luck.
            (self.luck,) = self.np_random.spawn(1)
            self._open()
            self._next_step()
        return self.observation, self._labels()

    def step(self, action: str) -> tuple[str, float, bool, bool, dict[str, Any]]:
        if not self._started:
            raise gymnasium.error.ResetNeeded("The warehouse is not open. Call reset() first.")
        info, said = self._labels(), parse_action(action)
        outcome = self._work([word.partition("=")[::2] for word in (said or "").split()])
        self.in_transit.append(outcome.work)
        share, confirmed = self.dials.delayed_share, self.in_transit.popleft()
        self.clock, self.hour = self.clock + 1, self.hour + 1
        outcome = outcome._replace(
            service=(1 - share) * outcome.work + share * confirmed,
            parsed=said is not None,
            episode_end=self.hour >= DAY,
        )
        self._next_step()
        reward = self.reward_spec.reward(outcome)
        return self.observation, reward, False, outcome.episode_end, info | {"outcome": outcome}

    def _next_step(self) -> None:
        self._arrive()
        board = self._board()
        hidden = self.luck.random(len(board)) < self.now.missing
        words = [f"{k}={'?' if gone else v}" for (k, v), gone in zip(board, hidden, strict=True)]
        transit = round(2 * sum(self.in_transit))  # in halves of a perfect step's work
        self.observation = " ".join([*words, self._conditions(), f"transit={transit}"])

    def _respond(
        self, pairs: Sequence[tuple[str, object]], choice: str, rng: np.random.Generator | None
    ) -> str:
        """A response whose thought, if it has any length, ends by naming a choice."""
        length = self.dials.thought_length
        picks = range(length - 1) if rng is None else rng.integers(len(FILLERS), size=length)[1:]
        thought = [*(FILLERS[pick % len(FILLERS)] for pick in picks), choice][:length]
        return format_response(" ".join(f"{k}={v}" for k, v in pairs), " ".join(thought))

    def _labels(self) -> dict[str, Any]:
        phase = self.schedule.at(self.clock)
        return {"configuration": phase.label, "origin": phase.origin}

    def _open(self) -> None:
        """Set the queues up for a new world."""
        raise NotImplementedError

    def _arrive(self) -> None:
        """Add one step's arrivals to the queues."""
        raise NotImplementedError

    def _board(self) -> list[tuple[str, int]]:
        """What is shown of each queue."""
        raise NotImplementedError

    def _conditions(self) -> str:
        """What is shown of the warehouse's capacity."""
        raise NotImplementedError

    def _work(self, pairs: list[tuple[str, str]]) -> Any:
        """Carry out an action's `name=value` words, and give the outcome."""
        raise NotImplementedError


def shared_words(names: Sequence[str]) -> Iterator[str]:
    """The words of an observation that a teacher may never meet."""
    yield from (f" transit={level}\n" for level in range(2 * MAX_DELAY + 1))
    yield from (f"{space}{name}=?" for name in names for space in ("", " "))
