"""The Sphinx extension and notebook reader through which every build passes."""

import posixpath
import re
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from docutils import nodes
from nbformat import NotebookNode

from fidelity_lab.book.chapters import Book
from fidelity_lab.book.site import search
from fidelity_lab.book.site.edition import Edition
from fidelity_lab.book.site.execution import Executed
from fidelity_lab.book.site.generated import Generated, Pending
from fidelity_lab.book.site.ledger import ledger_files
from fidelity_lab.book.site.notebooks import as_script, reader_notebook
from fidelity_lab.book.site.web_page import api_links, web_notebook
from fidelity_lab.processes import collect_garbage_rarely
from fidelity_lab.store.delivery import files_under, made_here, record_made
from fidelity_lab.store.digests import file_digest


@dataclass
class Site:
    """What one Sphinx build shows."""

    results: list[Executed]
    single_page: bool = False
    frames: bool = False
    """Whether its chapters have gaps in place of their outputs."""
    files: dict[str, bytes] = field(default_factory=dict)
    reading: str = ""
    has_api: bool = False
    read: list[str] = field(default_factory=list)
    """The files that its pages are made from or include."""
    texts: dict[str, str] = field(default_factory=dict)
    """Each page's prose, for search."""
    homes: dict[str, list[str]] = field(default_factory=dict)
    """The pages that explain each term of the glossary."""


# `fidelity build` and `run` set this. Under plain `jupyter-book build` it is made on the spot.
requested: ContextVar[Site | None] = ContextVar("requested", default=None)
_site: ContextVar[Site] = ContextVar("site")


def read_chapter(text: str) -> NotebookNode:
    """The reader of `.py` pages that `_config.yml` names."""
    site = _site.get()
    executed = next(each for each in site.results if site.reading == _docname(site, each))
    folder, name = posixpath.dirname(site.reading), f"{executed.chapter.name}.ipynb"
    notebook, files = web_notebook(executed, f"../{name}" if site.single_page else name)
    if site.has_api:
        notebook.cells += api_links(executed.chapter)
    if not site.frames:
        download = reader_notebook(executed)
        files[name] = download.encode()
        files[f"{name}.js"] = as_script(download)
    site.files |= {posixpath.join(folder, path): content for path, content in files.items()}
    return notebook


def _docname(site: Site, executed: Executed) -> str:
    return "index" if site.single_page else executed.chapter.docname


def _begin(app: Any) -> None:
    out = Path(app.outdir)
    app.fidelity_foreign = set(files_under(out)) - made_here(out).keys()
    _site.set(requested.get() or Site(Edition().execute(Book(Path(app.srcdir)))))


def _reread_everything(app: Any, env: Any, *_: Any) -> list[str]:
    """A page depends on the library and on other chapters' results, which Sphinx cannot see."""
    return list(env.found_docs)


def _before_reading(app: Any, docname: str, source: list[str]) -> None:
    site = _site.get()
    site.reading, site.has_api = docname, "book/api" in app.env.found_docs
    app.fidelity_myst = myst = app.env.myst_config
    in_markdown = str(app.env.doc2path(docname)).endswith(".md")
    if in_markdown and re.search(r"\{\{\s*generated\.", source[0]):  # elsewhere, braces are text
        generated = (Pending if site.frames else Generated)(site.results)
        app.env.myst_config = myst.copy(
            enable_extensions={*myst.enable_extensions, "substitution"},
            substitutions=myst.substitutions | {"generated": generated},
        )


def _after_reading(app: Any, tree: Any) -> None:
    app.env.myst_config = app.fidelity_myst


def _link_as_text(app: Any, env: Any, node: Any, text: Any) -> Any:
    """A page rendered alone has no other pages to link to."""
    site = _site.get()
    if site.single_page and node["reftype"] == "doc" and not node.get("refexplicit"):
        return nodes.emphasis(text=site.results[0].chapter.title_of(node["reftarget"]))
    return text if site.single_page else None


def _prepare_search(app: Any, page: str, template: str, context: dict[str, Any], tree: Any) -> None:
    if not (site := _site.get()).frames:
        if page == "search":
            app.add_js_file(search.SCRIPT)
        elif tree:
            site.texts[page] = search.prose_of(context["body"])
            if "glossary" in page:
                site.homes |= search.homes_of_terms(page, context["body"])


def _drop_thebe(app: Any, page: str, template: str, context: dict[str, Any], tree: Any) -> None:
    """Jupyter Book always loads Thebe, which we do not use, and whose script raises an error."""
    scripts = context.get("script_files", [])
    scripts[:] = [x for x in scripts if "thebe" not in f"{x.filename} {x.attributes}".lower()]


def _finish(app: Any, error: Exception | None) -> None:
    out, site = Path(app.outdir), _site.get()
    if error is None:
        included = (path for paths in app.env.dependencies.values() for path in paths)
        pages = map(app.env.doc2path, app.env.found_docs)
        site.read = [str(Path(app.srcdir, path)) for path in (*included, *pages)]
        files = site.files | ledger_files(site.results)
        files[f"_static/{search.SCRIPT}"] = search.search_script(site.texts, site.homes)
        for name, content in ({} if site.frames else files).items():
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            (out / name).write_bytes(content)
    if requested.get() is None:  # so that a later `fidelity build` may replace these
        ours = set(files_under(out)) - app.fidelity_foreign
        record_made(out, {name: [file_digest(out / name)] for name in ours})


def setup(app: Any) -> dict[str, Any]:
    collect_garbage_rarely()
    app.connect("builder-inited", _begin, priority=1)
    app.connect("env-get-outdated", _reread_everything)
    app.connect("source-read", _before_reading)
    app.connect("doctree-read", _after_reading)
    app.connect("missing-reference", _link_as_text)
    app.connect("html-page-context", _prepare_search)
    app.connect("html-page-context", _drop_thebe, priority=999)
    app.connect("build-finished", _finish, priority=999)
    return {"parallel_read_safe": False, "parallel_write_safe": False}
