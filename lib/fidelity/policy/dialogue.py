"""What a model behind an API is shown, and how its reply becomes a response (reconstructed)."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from fidelity.settings import Settings
from fidelity.tasks.responses import parse_action

HISTORY_STEPS = 12  # two of a warehouse's days, and longer than its longest delay
MAX_RECALLED = 200  # characters of an earlier reply that held no action
# Either tag may be missing: the first from a chat template, the second from a reply cut off.
_THOUGHTS = re.compile(r"\A.*</think>|<think>.*", re.DOTALL)


def messages(
    settings: Settings, rows: Sequence[Mapping[str, Any]], copy: int, observation: str
) -> list[dict[str, str]]:
    """The task's instructions; then a log of one copy's last steps, and what it sees now.

    `rows` are the outcomes so far, of every copy.
    """
    past = rows[-HISTORY_STEPS * settings.copies :][copy :: settings.copies]
    log = ["Your last steps, oldest first:", *map(_logged, past), ""] if past else []
    return [
        {"role": "system", "content": instructions(settings)},
        {"role": "user", "content": "\n".join([*log, f"Now: {observation.strip()}"])},
    ]


def instructions(settings: Settings) -> str:
    assert settings.task.instructions is not None  # a run is refused otherwise, before it starts
    return settings.task.instructions(settings.options)


def sampling_options(settings: Settings) -> dict[str, Any]:
    """Only what was set is asked for, since some models refuse the rest."""
    options: dict[str, Any] = {}
    if settings.temperature != 1:
        options["temperature"] = settings.temperature
    if settings.max_response_tokens:
        options["max_completion_tokens"] = settings.max_response_tokens
    return options


def _logged(row: Mapping[str, Any]) -> str:
    action = parse_action(row["response"])
    said = json.dumps(row["response"][:MAX_RECALLED] if action is None else {"action": action})
    end = " | episode ended" if row["episode_end"] else ""
    return f"saw {row['observation'].strip()} | answered {said} | reward {row['reward']:.3f}{end}"


def response_in(reply: str) -> str:
    """The last JSON object with an action outside any thought, or else the reply as it is."""
    if parse_action(reply) is not None:
        return reply
    text, found, end = _THOUGHTS.sub("", reply), reply, 0
    for opening in re.finditer(r'\{\s*"', text):
        if opening.start() >= end:
            try:
                value, end = json.JSONDecoder().raw_decode(text, opening.start())
            except (ValueError, RecursionError):
                continue
            if isinstance(value.get("action"), str):
                found = text[opening.start() : end]
    return found
