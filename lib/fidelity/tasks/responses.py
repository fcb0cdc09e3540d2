"""The form of a response in every task: a thought, and then one JSON object (reconstructed)."""

import json
import re
from typing import Any

# The opening tag may be missing, since some chat templates put it at the end of the prompt.
_THOUGHT = re.compile(r"\A.*?</think>", re.DOTALL)


def format_response(action: str, thought: str = "") -> str:
    """A well-formed response."""
    return f"<think>{thought}</think>" + json.dumps({"action": action})


def parse_action(response: str) -> str | None:
    """The action in a response: one JSON object, after at most one think block."""
    action = (_as_object(response) or _as_object(_THOUGHT.sub("", response))).get("action")
    return action if isinstance(action, str) else None


def _as_object(text: str) -> dict[str, Any]:
    try:
        parsed = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return parsed if isinstance(parsed, dict) else {}
