"""One pass of Sphinx over a book whose chapters have been executed."""

import contextlib
import io
import re
from collections.abc import Collection, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

import yaml
from pydantic import BaseModel

from fidelity.errors import UserError, WorkFailed
from fidelity_lab.book.site.executed import Executed
from fidelity_lab.store.cache import cache_folder
from fidelity_lab.store.writing import disk_full, says_full


class PageFacts(BaseModel):
    """What a pass learns of the pages, which the next needs for those that it does not read."""

    included: list[str] = []
    """The files that they include."""
    outlines: dict[str, str] = {}
    """A hash of all in each page that another page could show or link to."""
    texts: dict[str, str] = {}
    """Each page's prose, for search."""
    homes: dict[str, list[str]] = {}
    """The pages that explain each term of the glossary."""


@dataclass
class Site:
    """What one pass shows."""

    results: Sequence[Executed]
    banner: str = ""
    varied: bool = False
    """Whether the reader chose its parameters, or had its runs trained afresh."""
    single_page: bool = False
    frames: bool = False
    """Whether its chapters have gaps in place of their outputs."""
    only: Collection[str] | None = None
    """The pages to read, if an earlier pass has left the rest."""
    learnt: PageFacts = field(default_factory=PageFacts)


requested: ContextVar[Site | None] = ContextVar("requested", default=None)
"""For the extension. Under plain `jupyter-book build` it is unset, and made on the spot."""


def render(source: Path, site: Site, folder: Path) -> None:
    """Make FOLDER/html from the book in `source`. Any warning is a failure."""
    from jupyter_book.sphinx import build_sphinx

    try:
        config = yaml.safe_load((source / "_config.yml").read_bytes()) or {}
    except yaml.YAMLError as error:
        raise UserError(f"_config.yml is not valid YAML: {error}") from None
    if site.banner:
        sphinx = config.setdefault("sphinx", {}).setdefault("config", {})
        sphinx.setdefault("html_theme_options", {})["announcement"] = site.banner
    (folder / "_config.yml").write_text(yaml.safe_dump(config), encoding="utf-8")
    token, log = requested.set(site), io.StringIO()
    try:
        with contextlib.redirect_stdout(log), contextlib.redirect_stderr(log):
            failure = build_sphinx(
                source,
                folder / "html",
                doctreedir=folder / "doctrees",
                noconfig=True,
                path_config=str(folder / "_config.yml"),
                confoverrides={
                    "external_toc_path": (source / "_toc.yml").as_posix(),
                    "latex_individualpages": False,
                },
                warningiserror=True,
                keep_going=True,
                quiet=True,
            )
    finally:
        requested.reset(token)
    if isinstance(failure, KeyboardInterrupt):
        raise failure
    if failure and says_full(f"{failure} {log.getvalue()}"):  # Sphinx returns or logs the error
        raise disk_full(cache_folder())
    if failure:
        said = re.sub(r"\x1b\[[\d;]*m", "", log.getvalue()).replace(f"{source}/", "").strip()
        raise WorkFailed(f"Rendering failed, and nothing was replaced.\n{said or failure}")
