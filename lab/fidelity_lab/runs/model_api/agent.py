"""A frozen model behind an API as an agent, which never asks what it has been told. No torch."""

from pathlib import Path
from typing import Any

import pandas as pd

from fidelity.errors import notify
from fidelity.policy.dialogue import (
    HISTORY_STEPS,
    instructions,
    messages,
    response_in,
    sampling_options,
)
from fidelity.settings import Settings
from fidelity.tasks import Lockstep
from fidelity.tasks.lockstep import Transition, schedule_of
from fidelity.tasks.outcomes import as_row
from fidelity.tasks.responses import parse_action
from fidelity_lab.console import report
from fidelity_lab.runs.model_api.chat import Chat, Reply
from fidelity_lab.runs.model_api.journal import Journal
from fidelity_lab.runs.run_writer import RunWriter

REPLY, REASON = "model_reply", "finish_reason"


class Remote:
    """Asks for one copy at a time. The journal is all of its state."""

    def __init__(self, settings: Settings, chat: Chat, journal: Journal) -> None:
        self.settings, self.chat, self.journal = settings, chat, journal
        self.options = sampling_options(settings)

    def act(self, worlds: Lockstep) -> list[Transition]:
        """Take one step in every copy."""
        replies = [self._reply(copy, seen) for copy, seen in enumerate(worlds.observations)]
        step = worlds.step([response_in(reply.text) for reply in replies])
        self.journal.add_step(
            [
                as_row(each) | {REPLY: reply.text, REASON: reply.finish_reason}
                for each, reply in zip(step, replies, strict=True)
            ]
        )
        return step

    def learn(self) -> None:
        """The model is frozen."""

    def resolved(self) -> dict[str, Any]:
        """What the settings do not show of the requests."""
        shown = instructions(self.settings)
        return {"instructions": shown, "history_steps": HISTORY_STEPS} | self.options

    def worlds(self, writer: RunWriter) -> Lockstep:
        """The worlds after the journal's steps. Says how many requests they have yet to need."""
        settings, journal = self.settings, self.journal
        if journal.steps:
            worlds = writer.worlds_after(journal.steps, pd.DataFrame(journal.rows))
        else:
            worlds = Lockstep(settings)
        total = worlds.schedule.steps * settings.copies
        answered = sum(seen in journal.waiting for seen in enumerate(worlds.observations))
        left = total - len(journal.rows) - answered
        to = f"to {self.chat.name} at {self.chat.host}"
        if writer.earlier is None:
            report(f"This run will make {requests(total)} {to}, one for each step of each copy.")
        else:
            report(f"This run has {requests(left)} left, of {total:,}, {to}.")
        return worlds

    def _reply(self, copy: int, observation: str) -> Reply:
        if (copy, observation) not in self.journal.waiting:
            shown = messages(self.settings, self.journal.rows, copy, observation)
            reply = self.chat.ask(shown, **self.options)
            self.journal.add_answer(copy, observation, reply)
            _note_if_useless(reply)
        return self.journal.waiting[copy, observation]


def _note_if_useless(reply: Reply) -> None:
    """It is the model's answer, so it is played. Asking again would flatter the model."""
    if parse_action(response_in(reply.text)) is not None:
        return
    if reply.finish_reason == "length":
        fault = "were cut off before any action, which a higher max_response_tokens may mend"
    else:
        fault = 'held no JSON object with an "action"' if reply.text.strip() else "were empty"
    notify(f"Some replies {fault}. They were played as they came; see {REPLY} in the outcomes.")


def requests(count: int) -> str:
    return "1 request" if count == 1 else f"{count:,} requests"


def requests_left(settings: Settings, folder: Path) -> int:
    """The most requests that it can take to finish the run in a folder, which need not exist."""
    task, journal = settings.task, Journal(folder)
    steps = schedule_of(settings).steps
    return (steps - journal.steps) * settings.copies - (len(journal.waiting) if task.replays else 0)
