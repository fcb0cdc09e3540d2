"""The one renderer of a cell's outputs, for the site and for reruns alike."""

import base64
import re

from markdown_it import MarkdownIt
from markupsafe import Markup

from fidelity_lab.book.markup import macros
from fidelity_lab.book.site.executed import Output

FILE_URI = re.compile(r'(?<==")data:[\w/+]+;name=([\w-]+\.\w+);base64,([\w+/=]*)')
_IMAGES = ("image/svg+xml", "image/png", "image/jpeg", "image/gif")


def as_html(output: Output) -> Markup:
    html, data = macros("site.html"), output.get("data", {})
    if "text/html" in data:
        return Markup(data["text/html"])
    for kind in (kind for kind in _IMAGES if kind in data):
        content = base64.b64encode(data[kind].encode()).decode() if "svg" in kind else data[kind]
        return html.image(f"data:{kind};base64,{content}", data.get("text/plain", ""))
    if "text/markdown" in data:
        return Markup(MarkdownIt().enable("table").render(data["text/markdown"]))
    if "text/latex" in data:
        return html.formula(data["text/latex"].strip().strip("$"))
    text = output.get("text") or data.get("text/plain", "")
    return html.text(re.sub(r"\x1b\[[\d;]*m", "", text)) if text else Markup()


def needs_sphinx(output: Output) -> bool:
    """Whether it brings a script to the page, as formulas and widgets do, or is for `glue`."""
    scripted = any(x.startswith(("application/", "text/latex")) for x in output.get("data", {}))
    return scripted or "scrapbook" in output.get("metadata", {})


def set_apart(html: str, folder: str, files: dict[str, bytes]) -> str:
    """The HTML with its attachments moved into `files`, under their paths from the page."""

    def moved(match: re.Match[str]) -> str:
        files[path := f"{folder}/{match[1]}"] = base64.b64decode(match[2])
        return path

    return FILE_URI.sub(moved, str(html))
