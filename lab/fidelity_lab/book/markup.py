"""HTML and MyST from the templates, in which a user's text stays text."""

import functools
import html
import re
from typing import Any

import jinja2
from markdown_it import MarkdownIt
from markupsafe import Markup

from fidelity_lab.console import printable

# No raw HTML, links or images: a sentence may quote the user's text.
_MARKDOWN = MarkdownIt("zero").enable(["emphasis", "backticks", "escape", "list", "newline"])


def escape(text: object) -> Markup:
    """Any value as the text of an element."""
    return _hide_dollars(html.escape(printable(str(text))))


def inline(markdown: str) -> Markup:
    return _hide_dollars(_MARKDOWN.renderInline(markdown))


def block(markdown: str) -> Markup:
    return _hide_dollars(_MARKDOWN.render(markdown))


def as_text(markdown: str) -> str:
    """What a sentence says, without its markup."""
    return html.unescape(re.sub(r"<[^>]+>", "", _MARKDOWN.renderInline(markdown)))


def _hide_dollars(markup: str) -> Markup:
    # MathJax does not match a delimiter across tags.
    return Markup(re.sub(r"\$|\\(?=[(\[]|begin)", r"<span>\g<0></span>", markup))


@functools.cache
def macros(template: str) -> Any:
    """A template's macros, as functions. Those of an `.html` one escape what they are given."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=jinja2.select_autoescape(["html"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(text=escape, inline=inline)
    return environment.get_template(template).module
