"""Putting figures on the page, still or behind a slider."""

import html
import io
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatterMathtext, NullFormatter

from fidelity_lab.book.page.output import as_text, download_link, escape, file_uri, inline, show

# It only chooses among pictures that the library drew, so there is no second implementation.
_SHOW_FRAME = (
    "const f = this.closest('figure');"
    "f.querySelectorAll('.fidelity-frame').forEach((frame, i) => {"
    "frame.hidden = i != this.value;"
    "if (!frame.hidden) this.ariaValueText = f.querySelector('output').value = frame.dataset.value;"
    "})"
)


def figure(drawn: Figure, name: str, caption: str, alt: str) -> None:
    """Show a figure with its caption and alt text, and offer it as NAME.svg."""
    uri = _svg_uri(drawn, name)
    link = download_link(f"{name}.svg", uri, "SVG")
    markup = f"<figure>{_image(uri, alt)}<figcaption>{inline(caption)} {link}</figcaption></figure>"
    show(markup, as_text(caption))


def explore(
    draw: Callable[[Any], Figure],
    values: Sequence[Any],
    label: str,
    name: str,
    caption: str,
    alt: str,
    start: int = 0,
) -> None:
    """A figure with a slider. `draw` makes one picture for each value, during the build."""
    frames = []
    for index, value in enumerate(values):
        uri = _svg_uri(draw(value), f"{name}-{index}")
        frames.append(
            f'<div class="fidelity-frame" data-value="{html.escape(str(value))}"'
            f"{'' if index == start else ' hidden'}>{_image(uri, f'{alt} {label}: {value}.')}"
            f"{download_link(f'{name}-{index}.svg', uri, 'SVG')}</div>"
        )
    slider = (
        f'<label class="fidelity-slider">{escape(label)} <input type="range" min="0" '
        f'max="{len(values) - 1}" value="{start}" autocomplete="off" oninput="{_SHOW_FRAME}"> '
        f"<output>{escape(values[start])}</output></label>"
    )
    markup = f"<figure>{slider}{''.join(frames)}<figcaption>{inline(caption)}</figcaption></figure>"
    show(markup, as_text(caption))


def _image(uri: str, alt: str) -> str:
    return f'<img src="{uri}" alt="{html.escape(alt)}" style="background:white;max-width:100%">'


def _svg_uri(drawn: Figure, name: str) -> str:
    for axis in (axis for axes in drawn.axes for axis in (axes.xaxis, axes.yaxis)):
        if isinstance(axis.get_major_formatter(), LogFormatterMathtext):  # math text is off
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter(NullFormatter())
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a label in another script
        drawn.savefig(buffer, format="svg", facecolor="white", metadata={"Date": None})
    return file_uri(f"{name}.svg", "image/svg+xml", buffer.getvalue())
