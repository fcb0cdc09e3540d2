"""A rerun's curves as they grow, read from the traces that its runs save every few seconds."""

import contextlib
from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd

from fidelity.errors import UserError
from fidelity_lab.book.markup import macros
from fidelity_lab.book.rerun.server.progress import named
from fidelity_lab.book.rerun.server.state import ServerState
from fidelity_lab.runs.run import Run
from fidelity_lab.store.cache import cache_folder, under_way

WINDOW, MOST_RUNS, MOST_POINTS = 10, 10, 200
_SEEDS = {"seed", "start_seed", "replay_seed"}
Training = Mapping[str, Mapping[str, str]]
"""As `Progress.training` gives it."""


class Line(NamedTuple):
    colour: str
    points: str
    """In a box of 100 by 100, as SVG takes them."""


class Chart(NamedTuple):
    lines: list[Line]
    legend: dict[str, str]
    low: float
    high: float
    steps: int
    window: int = WINDOW


def curves_of(state: ServerState, path: str) -> str:
    """As HTML. It is empty until the rerun at this address has a curve to show."""
    job = state.running.get(named(state.building().book, path).rerun)
    found = chart(job.progress.training) if job else None
    return str(macros("server.html").curves(found)) if found else ""


def chart(training: Training) -> Chart | None:
    """The latest runs to have begun, with a colour for each variant."""
    rewards, steps = dict[str, pd.Series](), 0
    for entry in reversed(list(training)):
        for folder in (under_way(entry), cache_folder() / entry):
            with contextlib.suppress(UserError):  # it has saved nothing yet, or has just moved
                if len(rewards) < MOST_RUNS and folder.exists():
                    rewards[entry] = pd.Series((run := Run(folder)).trace.rewards)
                    steps = max(steps, sum(phase["steps"] for phase in run.record["schedule"]))
    if not rewards:
        return None
    from fidelity_lab.book.page.plots import COLOURS  # too slow for a rerun that trains nothing

    frame = pd.DataFrame({k: x.rolling(WINDOW, min_periods=1).mean() for k, x in rewards.items()})
    low, high = frame.min(axis=None), frame.max(axis=None)
    heights = (98 - 96 * (frame - low) / (high - low or 1))[:: 1 + steps // MOST_POINTS]
    labels, palette = _labels(training), list(dict.fromkeys(COLOURS.values()))
    colours = {x: palette[i % len(palette)] for i, x in enumerate(dict.fromkeys(labels.values()))}
    lines = [Line(colours[labels[entry]], _points(heights[entry], steps)) for entry in rewards]
    legend = {label: x for label, x in colours.items() if label in map(labels.get, rewards)}
    return Chart(lines, legend, low, high, steps)


def _labels(training: Training) -> dict[str, str]:
    """What sets each run's variant apart from the others."""
    runs = training.values()
    names = {name for run in runs for name in run} - _SEEDS
    apart = {name for name in names if len({run.get(name) for run in runs}) > 1}
    return {
        entry: ", ".join(f"{k}={x}" for k, x in run.items() if k in apart) or "as usual"
        for entry, run in training.items()
    }


def _points(heights: pd.Series, steps: int) -> str:
    across = 100 / max(steps - 1, 1)
    return " ".join(f"{step * across:.1f},{y:.1f}" for step, y in heights.dropna().items())
