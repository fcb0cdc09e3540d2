"""One PDF of the whole book, which Chromium prints from the built site."""

import posixpath
import shutil
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from bs4 import BeautifulSoup
from pypdf import PdfReader

from fidelity.inputs import read_yaml
from fidelity_lab.book.markup import macros
from fidelity_lab.book.site.browser import find_browser, folder_that_it_sees, print_page
from fidelity_lab.console import report
from fidelity_lab.store.delivery import deliver
from fidelity_lab.version import edition

NAME = "fidelity.pdf"
_ONLY_ON_SCREEN = (
    "script, .headerlink, .toctree-wrapper, details.hide, .fidelity-rerun, .fidelity-uses, "
    ".fidelity-download, .fidelity-slider, .fidelity-frame[hidden]"
)


class Page(NamedTuple):
    number: int
    id: str
    title: str
    html: str


def write_pdf(root: Path, html: Path, folder: Path, notice: str = "") -> None:
    """Print the site in `html`, of the book in `root`, to `folder`."""
    report("Printing")
    browser, config = find_browser(), read_yaml(root / "_config.yml")
    front = config.get("title", ""), config.get("author", ""), edition(), notice
    with folder_that_it_sees(browser) as scratch:
        head, contents = _gathered(root, shutil.copytree(html, scratch / "site"))
        ids = [page.id for _, pages in contents for page in pages]
        (made := scratch / "made").mkdir()
        numbers: dict[str, int | None] = {}
        for _ in range(2):  # the first printing finds the contents' page numbers
            whole = macros("print.html").book(*front, head, contents, numbers)
            (scratch / "book.html").write_text(whole, encoding="utf-8")
            print_page(browser, scratch / "book.html", made / NAME)
            numbers = _page_numbers(made / NAME, ids)
        deliver(made, folder)


def _gathered(root: Path, html: Path) -> tuple[str, list[tuple[str, list[Page]]]]:
    """The head that the pages share, and each part's caption and pages."""
    parts = _parts(root)
    names = [name for _, listed in parts for name in listed]
    sites = {x: BeautifulSoup((html / f"{x}.html").read_bytes(), "html.parser") for x in names}
    head = _head(sites, html)
    pages = {name: _page(name, sites[name], names, html) for name in names}
    return head, [(caption, [pages[name] for name in listed]) for caption, listed in parts]


def _parts(root: Path) -> list[tuple[str, list[str]]]:
    """Each part's caption, and its pages."""

    def files(entry: Any) -> list[str]:
        own = [posixpath.splitext(entry["file"])[0]] if "file" in entry else []
        inner = [*entry.get("chapters", []), *entry.get("sections", [])]
        return own + [name for each in inner for name in files(each)]

    toc = read_yaml(root / "_toc.yml")
    first = files({"file": toc["root"]} | toc)
    return [("", first), *((x.get("caption", ""), files(x)) for x in toc.get("parts", []))]


def _head(sites: dict[str, BeautifulSoup], html: Path) -> str:
    """The site's styles, and MathJax."""
    tags: dict[str, str] = {}
    setups: set[str] = set()
    for name, site in sites.items():
        for tag in site.select("head link[rel=stylesheet], head script[src*=mathjax]"):
            key = "href" if tag.name == "link" else "src"
            tag[key] = address = _on_disk(html, name, str(tag[key]))
            tags[address] = str(tag)
        setups |= {str(x) for x in site.select("head script") if "window.MathJax" in x.get_text()}
    return "\n".join([*sorted(setups), *tags.values()])


def _page(name: str, site: BeautifulSoup, names: list[str], html: Path) -> Page:
    """A page's article, with its ids made unique and its links pointing within the whole."""
    (article,) = site.select("article.bd-article")
    for part in article.select(_ONLY_ON_SCREEN):
        part.extract()
    for folded in article.select(".dropdown"):
        folded["class"] = " ".join(x for x in folded["class"] if x != "dropdown")
    for named in article.select("[id]"):
        named["id"] = _id(names, name, str(named["id"]))
    for image in article.select("img[src]"):
        image["src"] = _on_disk(html, name, str(image["src"]))
    for link in article.select("a[href]"):
        target = urlsplit(str(link["href"]))
        page = _from(name, target.path).removesuffix(".html") if target.path else name
        if not target.scheme:
            link.attrs.pop("href")
            if page in names:
                link["href"] = f"#{_id(names, page, unquote(target.fragment))}"
    number, heading = names.index(name) + 1, article.h1
    title = heading.get_text() if heading else name
    if heading:
        heading.insert(0, f"{number}. ")
    return Page(number, _id(names, name), title, article.decode_contents())


def _id(names: list[str], page: str, fragment: str = "") -> str:
    return f"p{names.index(page)}{'-' * bool(fragment)}{fragment}"


def _from(page: str, path: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(page), unquote(path)))


def _on_disk(html: Path, page: str, address: str) -> str:
    target = urlsplit(address)
    return address if target.scheme else (html / _from(page, target.path)).as_uri()


def _page_numbers(pdf: Path, ids: list[str]) -> dict[str, int | None]:
    reader = PdfReader(pdf)
    places = {name.lstrip("/"): place for name, place in reader.named_destinations.items()}
    return {id: (reader.get_destination_page_number(places[id]) or 0) + 1 for id in ids}
