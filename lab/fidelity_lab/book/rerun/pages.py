"""Filling a frame: with outputs, with a rerun box, and with what changed."""

import base64
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from markdown_it import MarkdownIt
from markupsafe import Markup

from fidelity_lab.book.markup import macros
from fidelity_lab.book.rerun.changes import Changes, Output, Version, changed_values
from fidelity_lab.book.rerun.frames import GAP
from fidelity_lab.book.site.web_page import set_apart

HTML = macros("reruns.html")
OWN = "the book's own page"
_GAP = re.compile(
    r'(<div class="cell_output[^"]*">)\s*<div class="output text_html">'
    + GAP.format(r"(\d+)")
    + r"\s*</div>\s*</div>"
)
_BOX = re.compile(r'<details class="fidelity-rerun".*?</details>', re.DOTALL)
_ARTICLE = re.compile(r'(?<=<article class="bd-article">).*(?=</article>)', re.DOTALL)
_IMAGES = ("image/svg+xml", "image/png", "image/jpeg", "image/gif")


class Other(NamedTuple):
    """What a rerun is compared with."""

    name: str
    """In a sentence, as in "the book's own page"."""
    values: Mapping[str, Any]
    version: Version | None = None
    note: str = ""
    """Why there is no version, or what else to know of it."""
    link: str = ""


def summary(now: Version, other: Other, tools: Markup | str = "") -> Markup:
    """The part with which a rerun opens."""
    changes = Changes(other.version, now) if other.version else None
    return HTML.summary(other, changed_values(other.values, now.values), changes, tools)


def cells(now: Version, other: Version | None = None, files: Any = None) -> list[Markup]:
    """Each cell's outputs as HTML. A figure or table that `other` has too can be flipped to it.

    `files` is a folder's name and a mapping, into which `now`'s attachments are then moved.
    """
    theirs, shown = other.exhibits() if other else {}, []
    for number, cell in enumerate(now.named_outputs()):
        parts = []
        for index, (name, output) in enumerate(cell):
            html = _as_html(output)
            same = name in theirs and theirs[name]["data"] == output["data"]
            if files:
                html = Markup(set_apart(html, *files))
            if name in theirs:
                html = HTML.flip(f"{number}-{index}", name, html, _as_html(theirs[name]), same)
            parts.append(html)
        shown.append(Markup("").join(parts))
    return shown


def fill(frame: str, outputs: list[Markup], box: str, opening: str = "") -> str:
    """The chapter's page. `opening` goes under its title."""

    def filled(gap: re.Match[str]) -> str:
        return f"{gap[1]}{html}</div>" if (html := outputs[int(gap[2])]) else ""

    return _GAP.sub(filled, under_title(with_box(frame, box), opening))


def with_box(page: str, box: str) -> str:
    return _BOX.sub(lambda _: box, page, count=1)


def under_title(page: str, opening: str) -> str:
    article = page.find('<article class="bd-article">')
    end = page.find("</h1>", max(article, 0))
    at = end + len("</h1>") if end >= 0 else page.find(">", article) + 1
    return f"{page[:at]}{opening}{page[at:]}"


def with_article(frame: str, title: str, body: str) -> str:
    """Another page with this one's navigation."""
    page = _ARTICLE.sub(lambda _: HTML.article(title, Markup(body)), frame, count=1)
    return with_title(page, title)


def with_title(page: str, title: str) -> str:
    return re.sub("<title>.*?</title>", lambda _: HTML.title(title), page, count=1)


def _as_html(output: Output) -> Markup:
    data = output.get("data", {})
    if "text/html" in data:
        return HTML.output(Markup(data["text/html"]))
    for kind in (kind for kind in _IMAGES if kind in data):
        content = base64.b64encode(data[kind].encode()).decode() if "svg" in kind else data[kind]
        return HTML.image(f"data:{kind};base64,{content}", data.get("text/plain", ""))
    if "text/markdown" in data:
        return HTML.output(Markup(MarkdownIt().enable("table").render(data["text/markdown"])))
    if "text/latex" in data:
        return HTML.formula(data["text/latex"].strip().strip("$"))
    text = output.get("text") or data.get("text/plain", "")
    return HTML.text(re.sub(r"\x1b\[[\d;]*m", "", text)) if text else Markup()
