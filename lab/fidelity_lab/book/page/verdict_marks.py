"""How a plot shows an effect's verdict: the marks of the audit's forest and of the dials."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from fidelity.statistics import Judged
from fidelity.statistics.audits import BEYOND, CANNOT_TELL, NOT_ZERO, WITHIN
from fidelity_lab.book.page.plots import COLOURS

MARGIN_COLOUR = "0.9"
_LOOK: dict[str, dict[str, Any]] = {
    BEYOND: {"color": COLOURS["red"], "marker": "D"},
    NOT_ZERO: {"color": COLOURS["orange"], "marker": "^"},
    WITHIN: {"color": COLOURS["blue"], "marker": "s"},
    CANNOT_TELL: {"color": "0.3", "marker": "o", "markerfacecolor": "white"},
}


def mark_verdict(axes: Axes, place: int, judged: Judged, upright: bool) -> None:
    found, look = judged.difference, _LOOK[judged.verdict]

    def draw(values: list[Any], **style: Any) -> None:
        places = [place] * len(values)
        axes.plot(*((places, values) if upright else (values, places)), zorder=3, **style)

    if found.low is not None:
        draw([found.low, found.high], color=look["color"], linewidth=1.8)
    draw([found.mean], markersize=5.5, **look)


def verdict_legend(drawn: Figure, *more: Any) -> None:
    marks = [Line2D([], [], linestyle="", label=name, **look) for name, look in _LOOK.items()]
    handles = [*marks, Patch(color=MARGIN_COLOUR, label="the margin"), *more]
    drawn.legend(
        handles=handles, loc="outside lower center", ncols=3, columnspacing=1.3, handlelength=1
    )
