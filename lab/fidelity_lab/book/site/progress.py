"""How far a chapter has come, by what its kernel has told."""

import json
import time
from pathlib import Path
from typing import Any, TextIO


class Progress:
    """To papermill it is also the kernel's standard error, which it passes on to `echo`."""

    def __init__(self, echo: TextIO | None) -> None:
        self.is_baseline = False
        self.began: float | None = None
        self.cell = 0
        self.latest = ""
        """The last line that this cell wrote, to show as it is."""
        self.events: Path | None = None
        self._echo, self._before_this_cell = echo, 0
        self._told: list[dict[str, Any]] = []

    @property
    def runs(self) -> list[int] | None:
        """While it trains, the number of the latest run, and how many there are."""
        told = self.read()[self._before_this_cell :]
        return told[-1].get("runs") if told else None

    @property
    def estimate(self) -> str:
        """The latest, unless there is one for the whole chapter."""
        told = [event for event in self.read() if "estimate" in event]
        told = [event for event in told if event["in_all"]] or told
        return str(told[-1]["estimate"]) if told else ""

    @property
    def arms(self) -> set[str]:
        """Those of the record that it has asked for while recording."""
        return {name for event in self.read() for name in event.get("arms", ())}

    @property
    def training(self) -> dict[str, dict[str, str]]:
        """The latest runs to be trained: each one's entry in the cache, and its settings."""
        return next((x["training"] for x in reversed(self.read()) if "training" in x), {})

    @property
    def drawn(self) -> list[str] | None:
        """If it has trained a comparison, those others that it drew from the record."""
        told = [event for event in self.read() if "gathered" in event]
        drawn = [event["gathered"] for event in told if event["from_record"]]
        return sorted(set(drawn)) if len(drawn) < len(told) else None

    def of_the_baseline(self) -> "Progress":
        following = Progress(self._echo)
        following.is_baseline, following.began = True, self.began
        return following

    def read(self) -> list[dict[str, Any]]:
        try:
            *whole, _ = self.events.read_bytes().split(b"\n") if self.events else [b""]
        except FileNotFoundError:  # it has told nothing yet, or has ended
            return self._told
        self._told = list(map(json.loads, whole))
        return self._told

    def cell_begins(self, cell: Any, **_: Any) -> None:
        self.began = self.began or time.monotonic()
        if "injected-parameters" not in cell.metadata.get("tags", ()):
            self.cell, self.latest, self._before_this_cell = self.cell + 1, "", len(self.read())

    def write(self, text: str) -> None:
        self.latest = (text.strip().splitlines() or [self.latest])[-1][:300]
        if self._echo:
            self._echo.write(text)

    def flush(self) -> None:
        if self._echo:
            self._echo.flush()
