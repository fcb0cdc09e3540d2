"""Pictures of effects: the audit's forest, the dials' curves, and fresh runs over the record."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from fidelity.statistics import Judged, interval, mean_reward
from fidelity.statistics.audits import BEYOND, CANNOT_TELL, NOT_ZERO, WITHIN
from fidelity.statistics.intervals import prediction_half_width
from fidelity_lab.book.page.claims import finding
from fidelity_lab.book.page.figures import figure
from fidelity_lab.book.page.plots import COLOURS, legend, mark_shifts, smoothed, subplots
from fidelity_lab.book.page.text import about_runs, count
from fidelity_lab.experiments.audit import TaskAudit
from fidelity_lab.experiments.dials import DIALS, Point
from fidelity_lab.runs import Run

NARROW = 5.4  # inches, so that the text can be read on a phone
_BAND = "0.9"
_LOOK: dict[str, dict[str, Any]] = {
    BEYOND: {"color": COLOURS["red"], "marker": "D"},
    NOT_ZERO: {"color": COLOURS["orange"], "marker": "^"},
    WITHIN: {"color": COLOURS["blue"], "marker": "s"},
    CANNOT_TELL: {"color": "0.3", "marker": "o", "markerfacecolor": "white"},
}
_MEASURED = {"reward": "Change in reward", "forgetting": "Change in forgetting"}


def forest(audits: Mapping[str, TaskAudit], rows: Sequence[str]) -> Figure:
    """A panel for each task, with the effect and the verdict of each of these rows that it has."""
    shown = {task: [x for x in rows if x in each.rows] for task, each in audits.items()}
    heights = [0.26 * len(names) + 0.2 for names in shown.values()]
    drawn, panels = subplots(
        len(audits),
        1,
        sum(heights) + 0.55 * len(audits) + 0.8,
        height_ratios=heights,
        squeeze=False,
    )
    drawn.set_figwidth(NARROW)
    for axes, (task, names) in zip(panels.flat, shown.items(), strict=True):
        found, labels = audits[task], []
        for place, name in enumerate(names):
            row, judged = found.rows[name], found.judged[name]
            axes.plot(judged.by_seed, [place] * len(judged.by_seed), "|", color="0.72", ms=5)
            _mark(axes, place, judged, upright=False)
            labels.append(row.label + " *" * (row.metric == "forgetting"))
        axes.axvspan(-judged.margin, judged.margin, color=_BAND, linewidth=0, zorder=0)
        axes.axvline(0, color="0.45", linewidth=0.8, zorder=1)
        axes.set_yticks(range(len(names)), labels)
        axes.tick_params(axis="y", length=0)
        axes.spines["left"].set_visible(False)
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.set(title=task, ylim=(len(names) - 0.4, -0.6))
    axes.set(xlabel="Change a step")
    _verdict_legend(drawn, Line2D([], [], color="0.72", marker="|", linestyle="", label="one seed"))
    return drawn


def dial_curves(curves: Mapping[str, Sequence[Point]]) -> Figure:
    """A panel for each of these dials: the flip's effect at each value, over the margin."""
    columns = min(2, len(curves))
    rows = -(-len(curves) // columns)
    drawn, panels = subplots(rows, columns, 2.05 * rows + 0.65, squeeze=False)
    drawn.set_figwidth(NARROW)
    drawn.get_layout_engine().set(hspace=0.08, wspace=0.06)
    for axes, (name, points) in zip(panels.flat, curves.items(), strict=False):
        dial, margin, places = DIALS[name], points[0].judged.margin, range(len(points))
        axes.axhspan(-margin, margin, color=_BAND, linewidth=0, zorder=0)
        axes.axhline(0, color="0.45", linewidth=0.8, zorder=1)
        axes.plot(places, [x.judged.difference.mean for x in points], color="0.55", linewidth=1)
        for place, point in zip(places, points, strict=True):
            _mark(axes, place, point.judged, upright=True)
        axes.set_xticks(places, [f"{point.value:g}" for point in points])
        axes.yaxis.set_major_locator(MaxNLocator(4))
        axes.set(xlabel=dial.label, ylabel=_MEASURED[dial.metric], xlim=(-0.4, len(points) - 0.6))
        axes.margins(y=0.15)
        axes.set_title(dial.flip[0].upper() + dial.flip[1:], fontweight="bold", size=9.5)
    _verdict_legend(drawn)
    return drawn


def _mark(axes: Axes, place: int, judged: Judged, upright: bool) -> None:
    found, look = judged.difference, _LOOK[judged.verdict]

    def draw(values: list[Any], **style: Any) -> None:
        places = [place] * len(values)
        axes.plot(*((places, values) if upright else (values, places)), zorder=3, **style)

    if found.low is not None:
        draw([found.low, found.high], color=look["color"], linewidth=1.8)
    draw([found.mean], markersize=5.5, **look)


def _verdict_legend(drawn: Figure, *more: Any) -> None:
    marks = [Line2D([], [], linestyle="", label=name, **look) for name, look in _LOOK.items()]
    handles = [*marks, Patch(color=_BAND, label="the margin"), *more]
    drawn.legend(
        handles=handles, loc="outside lower center", ncols=3, columnspacing=1.3, handlelength=1
    )


def replication(recorded: Sequence[Run], fresh: Sequence[Run]) -> None:
    """Draw fresh runs over the band in which the record expects them, and say how they fell."""
    if not recorded[0].recorded or len(recorded) < 2:
        finding(
            "replicates-here",
            "Replication was not tested, because this page does not draw two or more runs from "
            "the record.",
            brief="not tested",
        )
        return
    trace, curves = recorded[0].trace, np.array([smoothed(run.trace, 9) for run in recorded])
    middle, half = curves.mean(axis=0), prediction_half_width(curves)
    drawn, axes = subplots(height=3.0)
    drawn.set_figwidth(NARROW)
    band = {"color": COLOURS["blue"], "alpha": 0.2, "linewidth": 0}
    axes.fill_between(trace.steps, middle - half, middle + half, label="Expected", **band)
    own = np.array([smoothed(run.trace, 9) for run in fresh])
    for curve in own:
        axes.plot(trace.steps, curve, color=COLOURS["red"], linewidth=0.9, label="Trained here")
    mark_shifts(axes, trace)
    axes.set(xlabel="World step", ylabel="Reward a step", xlim=(0, trace.steps[-1]))
    legend(drawn)
    figure(
        drawn,
        "replication",
        caption=f"PPO on {count(len(fresh), 'new seed')}, trained for this page, over the "
        "band that should hold a new run at 95% of steps. Both are smoothed over 9 steps. The "
        f"band: {about_runs(recorded, bands=False)}",
        alt="Thin reward curves against the world step, drawn over a shaded band.",
    )
    means, new = [*map(mean_reward, recorded)], [*map(mean_reward, fresh)]
    centre, reach = interval(means).mean, float(prediction_half_width(means))
    inside = sum(abs(mean - centre) <= reach for mean in new)
    outcome = replicates(inside, len(new))
    finding(
        "replicates-here",
        f"**The record {outcome} here**: {inside} of {count(len(new), 'fresh run')} earned a mean "
        "reward within its 95% prediction interval.",
        numbers={
            "The interval": f"{centre - reach:.3f} to {centre + reach:.3f}",
            "The fresh runs": ", ".join(f"{mean:.3f}" for mean in new),
            "Their steps inside the band": f"{(abs(own - middle) <= half).mean():.0%}",
        },
        method=f"By chance alone, at least one of {len(new)} falls outside the interval "
        f"{1 - 0.95 ** len(new):.0%} of the time.",
        brief=f"{outcome}: {inside} of {len(new)} fresh runs are in the predicted range",
    )


def replicates(inside: int, runs: int) -> str:
    """One run in twenty falls outside by chance, so a lone miss shows little."""
    if inside == runs:
        return "replicates"
    return "is neither confirmed nor contradicted" if runs - inside == 1 else "does not replicate"
