"""What a model behind an API is shown, and how its reply becomes a response (reconstructed)."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from fidelity.tasks.responses import parse_action

HISTORY_STEPS = 12  # two of a warehouse's days, and longer than its longest delay
MAX_RECALLED = 200  # characters of an earlier reply that held no action
# Either tag may be missing: the first from a chat template, the second from a reply cut off.
_THOUGHTS = re.compile(r"\A.*</think>|<think>.*", re.DOTALL)


def question(past: Sequence[Mapping[str, Any]], observation: str) -> str:
    """The user's message: a log of one copy's last steps, and what it sees now."""
    log = ["Your last steps, oldest first:", *map(_logged, past), ""] if past else []
    return "\n".join([*log, f"Now: {observation.strip()}"])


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
