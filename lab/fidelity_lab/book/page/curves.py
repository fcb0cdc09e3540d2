"""Learning curves, and the figures that several chapters make of them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fidelity.metrics import Trace
from fidelity_lab.book.page.figures import figure
from fidelity_lab.book.page.plots import COLOURS, band, legend, mark_shifts, subplots
from fidelity_lab.book.page.text import about_runs, listed
from fidelity_lab.runs import Run

Groups = Mapping[str, Sequence[Run]]


def smoothed(trace: Trace, width: int) -> Any:
    parts = (pd.Series(trace.rewards[start:stop]) for _, start, stop in trace.occurrences)
    return np.concatenate([p.rolling(width, center=True, min_periods=1).mean() for p in parts])


def learning_curves(
    axes: Axes,
    groups: Groups,
    colours: Mapping[str, str] | None = None,
    smooth: int = 9,
) -> None:
    """Each group's reward, averaged over `smooth` steps but never across a shift."""
    for label, runs in groups.items():
        trace, algorithm = runs[0].trace, runs[0].settings.algorithm
        colour = (colours or {}).get(label) or COLOURS.get(algorithm, COLOURS["sky"])
        style = {"oracle": "--", "frozen": ":"}.get(algorithm, "-")
        curves = [smoothed(run.trace, smooth) for run in runs]
        band(axes, trace.steps, curves, label, colour, linestyle=style)
    mark_shifts(axes, trace)
    axes.set(xlabel="World step", ylabel="Reward a step", xlim=(0, max(trace.steps[-1], 1)))


def reward_and_log(
    groups: Groups,
    colours: Mapping[str, str],
    logged: Callable[[pd.DataFrame], Any],
    label: str,
) -> Figure:
    """Learning curves, above one curve from the update log of each group that has a colour."""
    figure, (above, below) = subplots(2, height=4.8, sharex=True)
    learning_curves(above, groups, colours)
    for name, colour in colours.items():
        logs = [run.updates for run in groups[name]]
        band(below, logs[0]["step"], [logged(log) for log in logs], name, colour)
    mark_shifts(below, next(iter(groups.values()))[0].trace, names=False)
    above.set(xlabel="")
    below.set(xlabel="World step", ylabel=label, ylim=(0, None))
    legend(figure)
    return figure


def reward_figure(
    groups: Groups, name: str, caption: str, colours: Mapping[str, str] | None = None
) -> None:
    """Show each group's learning curve. The caption goes on to say how they were made."""
    drawn, axes = subplots(height=3.1, width=6.2)
    learning_curves(axes, groups, colours)
    legend(drawn)
    figure(
        drawn,
        name,
        f"{caption} Curves are smoothed over 9 steps, but never across a shift. {_source(groups)}",
        alt=f"Reward against the world step for {listed(list(groups))}, with the shifts marked.",
    )


def clipping_figure(groups: Groups, name: str, caption: str, colours: Mapping[str, str]) -> None:
    """Show the learning curves of the groups that have a colour, above how often the clip fires."""
    drawn = reward_and_log(
        {label: groups[label] for label in colours},
        colours,
        lambda log: 100 * log["clipped"].rolling(9, center=True, min_periods=1).mean(),
        "Tokens clipped, %",
    )
    figure(
        drawn,
        name,
        f"{caption} Below is how often the clip fires, smoothed over 9 updates. {_source(groups)}",
        alt=f"Reward curves above and clipped shares below, for {listed(list(colours))}.",
    )


def _source(groups: Groups) -> str:
    return about_runs(next(iter(groups.values())))
