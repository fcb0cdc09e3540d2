"""The one way onto a page: an HTML cell output, which JupyterLab and the site both show."""

import base64
import html
import re
from typing import Any

from IPython.display import display
from markdown_it import MarkdownIt

from fidelity.errors import UserError
from fidelity_lab.console import printable

# No raw HTML, links or images: a sentence may quote the user's text.
_MARKDOWN = MarkdownIt("zero").enable(["emphasis", "backticks", "escape", "list", "newline"])


def escape(text: object) -> str:
    """Any value as HTML text."""
    return _hide_dollars(html.escape(printable(str(text))))


def _hide_dollars(markup: str) -> str:
    # MathJax does not match a delimiter across tags.
    return re.sub(r"\$|\\(?=[(\[]|begin)", r"<span>\g<0></span>", markup)


def inline(markdown: str) -> str:
    return _hide_dollars(_MARKDOWN.renderInline(markdown))


def block(markdown: str) -> str:
    return _hide_dollars(_MARKDOWN.render(markdown))


def as_text(markdown: str) -> str:
    """What a sentence says, without its markup."""
    return html.unescape(re.sub(r"<[^>]+>", "", _MARKDOWN.renderInline(markdown)))


def file_uri(name: str, media_type: str, content: bytes) -> str:
    """A file that travels inside the notebook. The site turns it into a real one."""
    if not re.fullmatch(r"[\w-]+\.\w+", name, re.ASCII):
        raise UserError(f"{name!r} cannot name a file. Use letters, digits, - and _.")
    return f"data:{media_type};name={name};base64,{base64.b64encode(content).decode()}"


def download_link(name: str, uri: str, label: str) -> str:
    return f'<a class="fidelity-download" download="{name}" href="{uri}">{label}</a>'


def show(markup: str, text: str, record: dict[str, Any] | None = None) -> None:
    """Display HTML. A `record` goes into the output's metadata, for the build to collect."""
    bundle = {"text/html": f'<div class="fidelity">{markup}</div>', "text/plain": text}
    display(bundle, raw=True, metadata={"fidelity": record} if record else {})
