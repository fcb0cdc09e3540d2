"""What a rerun puts into its frame: its outputs, and what changed."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from markupsafe import Markup

from fidelity_lab.book.chapters import Chapter
from fidelity_lab.book.markup import macros
from fidelity_lab.book.rerun.changes import Changes, changed_values
from fidelity_lab.book.rerun.version import Version
from fidelity_lab.book.site.executed import Output
from fidelity_lab.book.site.outputs import as_html, set_apart

HTML = macros("reruns.html")
OWN = "the book's own page"


class Other(NamedTuple):
    """What a rerun is compared with."""

    name: str
    """In a sentence, as in "the book's own page"."""
    values: Mapping[str, Any]
    version: Version | None = None
    note: str = ""
    """Why there is no version, or what else to know of it."""
    link: str = ""


def baseline(version: Version) -> Other:
    name = "the chapter without your change, trained here on the same seeds"
    return Other(name, version.values, version)


def summary(chapter: Chapter, now: Version, other: Other, tools: Markup | str = "") -> Markup:
    """The part with which a rerun opens."""
    changes = Changes(other.version, now, chapter.solutions) if other.version else None
    return HTML.summary(other, changed_values(other.values, now.values), changes, tools)


def cells(now: Version, other: Version | None = None, files: Any = None) -> list[Markup]:
    """Each cell's outputs as HTML. A figure or table that differs in `other` can be flipped to it.

    `files` is a folder's name and a mapping, into which `now`'s attachments are then moved.
    """
    theirs, shown = other.exhibits() if other else {}, []
    for number, cell in enumerate(now.named_outputs()):
        parts = []
        for index, (name, output) in enumerate(cell):
            html = _as_html(output)
            if files:
                html = Markup(set_apart(html, *files))
            if name and (before := theirs.get(name)) and before["data"] == output["data"]:
                html = HTML.unchanged(html)
            elif name and before:
                html = HTML.flip(f"{number}-{index}", name.name, html, _as_html(before))
            parts.append(HTML.anchor(f"{name.kind}-{name.name}") + html if name else html)
        whole = Markup("").join(parts)
        shown.append(HTML.anchor(f"cell-{number}") + whole if whole else whole)
    return shown


def _as_html(output: Output) -> Markup:
    return HTML.output(html) if (html := as_html(output)) else html
