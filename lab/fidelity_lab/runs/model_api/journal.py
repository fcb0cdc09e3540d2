"""What a run through an API has been told and has done, on disk as soon as it happens."""

import json
import os
from pathlib import Path
from typing import Any

from fidelity.errors import UserError
from fidelity_lab.runs.model_api.chat import Reply

JOURNAL = "answers.jsonl"


class Journal:
    """A line for each answer, and one with every copy's row when their step has been taken."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / JOURNAL
        self.steps = 0
        self.rows: list[dict[str, Any]] = []
        self.waiting: dict[tuple[int, str], Reply] = {}
        """Replies for the next step, by copy and observation."""
        raw = self.path.read_bytes() if self.path.exists() else b""
        self._size = raw.rfind(b"\n") + 1  # a kill may have cut the last line short
        for number, line in enumerate(raw[: self._size].splitlines(), 1):
            try:
                self._take(json.loads(line))
            except (ValueError, LookupError, TypeError):
                raise UserError(
                    f"{self.path} is damaged at line {number}. Restore it, or delete that line and "
                    "those after it, whose requests will then be made again."
                ) from None

    def add_answer(self, copy: int, observation: str, reply: Reply) -> None:
        asked = {"step": self.steps, "copy": copy, "observation": observation}
        self._append(asked | {"reply": reply.text, "finish_reason": reply.finish_reason})

    def add_step(self, rows: list[dict[str, Any]]) -> None:
        self._append({"step": self.steps, "rows": rows})

    def _append(self, entry: dict[str, Any]) -> None:
        line = json.dumps(entry, default=_plain).encode() + b"\n"
        with self.path.open("ab") as file:
            file.truncate(self._size)
            file.write(line)
            file.flush()
            os.fsync(file.fileno())
        self._size += len(line)
        self._take(json.loads(line))  # as a resumed run would read it

    def _take(self, entry: dict[str, Any]) -> None:
        if entry["step"] != self.steps:
            raise ValueError("a step is missing or repeated")
        if "rows" in entry:
            self.rows += entry["rows"]
            self.steps, self.waiting = self.steps + 1, {}
        else:
            reply = Reply(entry["reply"], entry.get("finish_reason"))  # older journals have none
            self.waiting[entry["copy"], entry["observation"]] = reply


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
