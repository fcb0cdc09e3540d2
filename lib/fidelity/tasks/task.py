"""A task: everything that differs between one kind of world and another, in one object."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from fidelity.errors import UserError, notify
from fidelity.inputs import Checked
from fidelity.rewards import RewardSpec, Signal
from fidelity.rewards.specification import read_reward
from fidelity.tasks.ceiling import Ceiling
from fidelity.tasks.schedule import Schedule, read_schedule

STEP_FIELDS = ("step", "copy", "configuration", "origin", "observation", "response", "reward")


class Scale(NamedTuple):
    """The constants that depend on the size of a task's rewards. These suit the ticket world."""

    margin: float = 0.01
    """The least change in mean reward a step that counts as a change."""
    success_reward: float = 0.35
    """What hindsight replay raises an episode's last reward to: about a perfect one's."""
    solved_threshold: float = 0.8
    """What an episode's rewards must sum to for EWC to count it as solved."""


class Course(NamedTuple):
    """Where the teacher gives its lessons, so that one supervised start serves many runs."""

    schedule: str
    steps_per_configuration: int
    copies: int


@dataclass(frozen=True, kw_only=True, eq=False)
class Task:
    """An environment, with all that is needed to train in it and to score the result."""

    environment: Callable[..., Any]
    """Makes one Gymnasium environment, from whichever it takes of `schedule`, `reward` and the
    options."""
    configurations: Mapping[str, BaseModel]
    """The hidden settings of the world, by name. All are of one pydantic model."""
    schedules: Mapping[str, Sequence[str]]
    """Orders of configurations, by name. The first is the default."""
    outcome: Any
    """The named tuple of one step's raw facts, which the environment puts in `info["outcome"]`."""
    signals: Mapping[str, Signal]
    """What a reward's terms can measure in an outcome, by name."""
    stacks: Mapping[str, Mapping[str, Any] | Path]
    """Reward specifications by name, each as data or a YAML file. The first is the default."""
    options: type[BaseModel] = Checked
    """The pydantic model that checks the setting `task_options`."""
    ceiling: Callable[[RewardSpec, Any, Any], Ceiling] | None = None
    """Derives the ceiling from a specification, a configuration and the options."""
    vocabulary: Callable[[Any], Iterable[str]] | None = None
    """Texts with the words that a configuration can bring, which the teacher may never meet."""
    instructions: Callable[[Any], str] | None = None
    """Explains the task, given its options, to a model that has had no supervised start."""
    scale: Scale = field(default_factory=Scale)
    """The constants that depend on the size of its rewards."""
    replays: bool = False
    """Whether one seed and the same actions always give the same steps. If not, no run is cached,
    and a resumed run is never sent its past actions again."""
    course: Course | None = None
    """The teacher's schedule and size. Without one, it teaches on each run's own."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """Settings that take another default on this task."""
    embedded_defaults: Mapping[str, Any] = field(default_factory=dict)
    """The embedded model's `learning_rate` and `supervised_` settings, where they are unset."""

    def __post_init__(self) -> None:
        for part in ("configurations", "schedules", "signals", "stacks"):
            if not getattr(self, part):
                raise UserError(f"A task needs at least one entry in its {part}.")
        if not all(isinstance(each, BaseModel) for each in self.configurations.values()):
            raise UserError("A task's configurations must be instances of a pydantic model.")
        if not hasattr(self.outcome, "_fields"):
            raise UserError("A task's outcome must be a NamedTuple class.")
        for name in set(STEP_FIELDS).intersection(self.outcome._fields):
            raise UserError(f"Every step already records its {name}. Rename the outcome's field.")

    @property
    def default_settings(self) -> dict[str, Any]:
        """The settings whose defaults come from the task."""
        found = {"reward": next(iter(self.stacks)), "schedule": next(iter(self.schedules))}
        if "delayed_share" in self.options.model_fields:
            found["delayed_share"] = self.options.model_fields["delayed_share"].default
        scaled = {x: getattr(self.scale, x) for x in ("success_reward", "solved_threshold")}
        return {**found, **scaled, **self.defaults}

    def reward(self, source: str | Path | Mapping[str, Any] | RewardSpec) -> RewardSpec:
        """A specification over this task's signals: by name, from a YAML file, or from data."""
        spec = read_reward(source, self.stacks, self.signals)
        at_the_end = any(term.paid == "episode_end" for term in spec.terms)
        if at_the_end and "episode_end" not in self.outcome._fields:
            raise UserError(f"{spec.name} pays at episode_end, a field that the outcome lacks.")
        return spec

    def schedule(self, source: str | Path, steps_per_configuration: int = 120) -> Schedule:
        """A schedule of this task's configurations: by name, or from a YAML file."""
        return read_schedule(source, steps_per_configuration, self.schedules, self.configurations)

    def ceilings(self, spec: RewardSpec, schedule: Schedule, options: Any) -> dict[str, Ceiling]:
        """Each label's ceiling, if the task derives any. Warns of one near or under zero."""
        if self.ceiling is None:
            return {}
        found = {x.label: self.ceiling(spec, x.configuration, options) for x in schedule.phases}
        if low := [label for label, ceiling in found.items() if ceiling.near_zero]:
            notify(
                f"Under {spec.name} the corrected ceiling is near or under zero in "
                f"{', '.join(low)}, so the ceiling anchor means nothing there."
            )
        return found
