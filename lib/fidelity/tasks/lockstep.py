"""Several copies of a text environment, stepping together."""

import inspect
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from fidelity.errors import UserError, WorkFailed, notify
from fidelity.tasks.schedule import Schedule
from fidelity.tasks.task import Task

MAX_ROWS = 10_000_000
# Runs have seeds under 2**32, so they never meet the worlds of the teacher's demonstrations.
DEMONSTRATION_SEED = 2**32


class WorldSettings(Protocol):
    """The part of a run's `Settings` that decides its worlds."""

    seed: int
    copies: int
    reward: str
    schedule: str
    steps_per_configuration: int

    @property
    def task(self) -> Task: ...

    @property
    def options(self) -> Any: ...


class Transition(NamedTuple):
    """One step of one copy."""

    step: int
    copy: int
    configuration: str
    origin: str | None
    observation: str
    response: str
    reward: float
    terminated: bool
    truncated: bool
    next_observation: str
    outcome: Any  # the task's kind, or None


def schedule_of(settings: WorldSettings) -> Schedule:
    """A run's schedule, unless the run would be too large."""
    schedule = settings.task.schedule(settings.schedule, settings.steps_per_configuration)
    if (rows := schedule.steps * settings.copies) > MAX_ROWS:
        raise UserError(
            f"This run has {rows:,} rows (steps times copies), and the limit is {MAX_ROWS:,}. "
            "Lower steps_per_configuration or copies."
        )
    return schedule


class Lockstep:
    """The worlds of one run. A copy whose episode ends opens its next one at once.

    With `start`, the worlds are new ones that meet only the schedule's steps from that one on.
    """

    def __init__(
        self,
        settings: WorldSettings,
        seed: int | None = None,
        schedule: Schedule | None = None,
        start: int = 0,
    ) -> None:
        self.task = task = settings.task
        self.schedule, self.reward = schedule or schedule_of(settings), task.reward(settings.reward)
        offered = dict(settings.options, schedule=self.schedule.after(start), reward=self.reward)
        taken = inspect.signature(task.environment).parameters
        takes_all = any(p.kind is p.VAR_KEYWORD for p in taken.values())
        arguments = {name: x for name, x in offered.items() if takes_all or name in taken}
        self.worlds = [task.environment(**arguments) for _ in range(settings.copies)]
        seeds = np.random.SeedSequence(
            settings.seed if seed is None else seed, spawn_key=[start] if start else []
        )
        # Staggered, or every copy would diagnose at once and the trace would beat in threes.
        self.observations: list[str] = [
            _text(world.reset(seed=int(world_seed), options={"stagger": copy})[0])
            for copy, (world, world_seed) in enumerate(
                zip(self.worlds, seeds.generate_state(settings.copies), strict=True)
            )
        ]
        self.clock = start

    def step(self, responses: Sequence[str]) -> list[Transition]:
        transitions = []
        for copy, (world, response) in enumerate(zip(self.worlds, responses, strict=True)):
            seen, reward, terminated, truncated, info = world.step(response)
            transitions.append(
                Transition(
                    self.clock,
                    copy,
                    str(info.get("configuration", "default")),
                    str(info["origin"]) if info.get("origin") else None,
                    self.observations[copy],
                    response,
                    self._paid(reward),
                    bool(terminated),
                    bool(truncated),
                    _text(seen),
                    self._outcome(info.get("outcome")),
                )
            )
            self.observations[copy] = _text(world.reset()[0]) if terminated or truncated else seen
        self.clock += 1
        return transitions

    def scripted(self, name: str, rng: np.random.Generator) -> list[str]:
        """Each copy's response under the script `oracle`, `teacher` or `random`."""
        if not hasattr(self.worlds[0], f"{name}_action"):
            raise UserError(
                f"{type(self.worlds[0]).__name__} has no {name}. Give it a method "
                f"`{name}_action(rng)` that returns a response."
            )
        return [getattr(world, f"{name}_action")(rng) for world in self.worlds]

    def close(self) -> None:
        for world in self.worlds:
            world.close()

    def _paid(self, reward: Any) -> float:
        try:
            if math.isfinite(reward):
                return float(reward)
        except TypeError:
            pass
        raise WorkFailed(
            f"The environment paid {reward!r} at step {self.clock}. Make it pay a finite number."
        )

    def _outcome(self, given: Any) -> Any:
        kind = self.task.outcome
        if isinstance(given, Mapping):
            try:
                return kind(**given)
            except TypeError as error:
                raise UserError(
                    f"The environment's outcome does not fit its task: {error}. "
                    f"The fields are {', '.join(kind._fields)}."
                ) from None
        if given is not None and not isinstance(given, kind):
            notify(f"The environment's outcome is no {kind.__name__} or dict, so it is not kept.")
        return given if isinstance(given, kind) else None


def demonstrations(
    settings: WorldSettings, schedule: Schedule | None = None
) -> Iterator[list[Transition]]:
    """The teacher's steps through the whole schedule, in worlds that no run meets."""
    worlds = Lockstep(settings, DEMONSTRATION_SEED, schedule)
    rng = np.random.default_rng(DEMONSTRATION_SEED)
    try:
        for _ in range(worlds.schedule.steps):
            yield worlds.step(worlds.scripted("teacher", rng))
    finally:
        worlds.close()


def _text(observation: Any) -> str:
    if not isinstance(observation, str):
        kind = type(observation).__name__
        raise UserError(f"The environment's observations must be text, and one is a {kind}.")
    return observation
