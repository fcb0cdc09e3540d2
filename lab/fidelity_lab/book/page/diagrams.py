"""Boxes and arrows, in text large enough to read on a phone."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch

from fidelity_lab.book.page.plots import COLOURS, subplots

# In inches, which are also the axes' units.
_BOX, _PITCH, _MARGIN = np.array([2.2, 0.85]), np.array([3.4, 1.4]), 0.08
_TEXT_SIZE = 11.5


def flow_diagram(
    boxes: Mapping[str, tuple[int, int, str]],
    arrows: Sequence[tuple[str, str, str]],
    hidden: Collection[str] = (),
) -> Figure:
    """Boxes on a grid, joined by straight arrows. Two columns fit a phone.

    `boxes` gives each title its row, its column and up to two short lines of text. An arrow is two
    titles and a label. Boxes named in `hidden` have a dashed edge.
    """
    centres = {title: _PITCH * (column, row) for title, (row, column, _) in boxes.items()}
    low = np.min(list(centres.values()), axis=0) - _BOX / 2 - _MARGIN
    high = np.max(list(centres.values()), axis=0) + _BOX / 2 + _MARGIN
    figure, axes = subplots()
    figure.set_layout_engine("none")
    figure.set_size_inches(*(high - low))
    axes.set(position=(0, 0, 1, 1), xlim=(low[0], high[0]), ylim=(high[1], low[1]))
    axes.set_axis_off()
    centred = {"ha": "center", "va": "center", "size": _TEXT_SIZE, "color": COLOURS["black"]}
    for title, (_, _, text) in boxes.items():
        x, y = centres[title]
        corner = tuple(centres[title] - _BOX / 2)
        box = FancyBboxPatch(corner, _BOX[0], _BOX[1], "round,pad=0,rounding_size=0.08")
        if title in hidden:
            box.set(facecolor="white", edgecolor=COLOURS["grey"], linestyle="--", linewidth=1.2)
        else:
            box.set(facecolor=(COLOURS["sky"], 0.15), edgecolor=COLOURS["blue"], linewidth=1.2)
        axes.add_patch(box)
        axes.text(x, y - 0.24, title, weight="bold", **centred)
        axes.text(x, y + 0.13, text, **centred)
    for source, target, label in arrows:
        start, end = centres[source], centres[target]
        to_edge = (end - start) / np.max(np.abs(end - start) / (_BOX / 2))
        ends = tuple(start + to_edge), tuple(end - to_edge)
        axes.add_patch(FancyArrowPatch(*ends, arrowstyle="-|>", mutation_scale=14, color="0.3"))
        x, y = (start + end) / 2
        if start[1] == end[1]:
            axes.text(x, y - 0.06, label, style="italic", **centred | {"va": "bottom"})
        else:
            backing = {"facecolor": "white", "edgecolor": "none", "pad": 1}
            axes.text(x, y, label, style="italic", bbox=backing, **centred)
    return figure
