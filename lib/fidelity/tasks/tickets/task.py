"""The ticket world as a task."""

from collections.abc import Iterator
from pathlib import Path

from pydantic import Field

from fidelity.inputs import Checked
from fidelity.rewards import Outcome, RewardSpec, load_reward
from fidelity.rewards.outcome import SIGNALS
from fidelity.rewards.specification import STACK_FILES
from fidelity.tasks.ceiling import Ceiling
from fidelity.tasks.responses import format_response
from fidelity.tasks.schedule import Schedule
from fidelity.tasks.task import Course, Task
from fidelity.tasks.tickets.ceiling import derive_ceiling
from fidelity.tasks.tickets.configurations import CONFIGURATIONS, SCHEDULES, Configuration
from fidelity.tasks.tickets.environment import TicketWorld
from fidelity.tasks.tickets.runbook import ACTIONS


class DelayedShare(Checked):
    delayed_share: float = Field(default=0.05, ge=0, le=1)
    """The part of a ticket's verification that pays at the close for a choice made earlier."""


class Options(DelayedShare):
    episode_length: int = Field(default=3, ge=3, le=1000)
    """A ticket's stages. Those beyond three only wait."""


def _failure_words(configuration: Configuration) -> Iterator[str]:
    for failure in configuration.failures:
        yield from (f" failure={failure}", format_response("retry", thought=failure))


def _instructions(options: Options) -> str:
    stages = "; ".join(f"{stage}: {', '.join(actions)}" for stage, actions in ACTIONS.items())
    return (
        "You handle incident tickets, one stage a step. You are shown the stage, the ticket's "
        f"failure and priority, and the backlog. Choose one of the stage's actions ({stages}). The "
        "right diagnosis and remedy depend on the failure, and the right closing on the priority. "
        "Remedies may change without notice. Answer with one JSON object alone, such as "
        '{"action": "scan_data"}.'
    )


TICKETS = Task(
    environment=TicketWorld,
    options=Options,
    configurations=CONFIGURATIONS,
    schedules=SCHEDULES,
    outcome=Outcome,
    signals=SIGNALS,
    stacks=STACK_FILES,
    ceiling=lambda spec, now, options: derive_ceiling(spec, now, options.episode_length),
    vocabulary=_failure_words,
    instructions=_instructions,
    replays=True,
    course=Course("suite", steps_per_configuration=30, copies=256),
    defaults={"reward": "experiment"},
)


def ceilings(reward: str | Path | RewardSpec, schedule: Schedule) -> dict[str, Ceiling]:
    """The ceiling of each label in a ticket schedule. Warns of any that is near or under zero."""
    return TICKETS.ceilings(load_reward(reward), schedule, Options())
