"""The script that gives search its excerpts and its order, without a web server."""

import json
import posixpath
from collections.abc import Iterator, Mapping
from pathlib import Path

from bs4 import BeautifulSoup, SoupStrainer, Tag
from bs4.element import NavigableString

SCRIPT = "fidelity-search.js"
_NOT_PROSE = {"pre", "script", "style", "summary"}
_NOT_PROSE_CLASSES = {
    *("headerlink", "solution"),
    *("fidelity-download", "fidelity-rerun", "fidelity-uses"),
}


def prose_of(body: str) -> str:
    page = BeautifulSoup(body, "html.parser", parse_only=SoupStrainer("section"))
    return " ".join("".join(_prose(page)).replace("\\(", "").replace("\\)", "").split())


def _prose(element: Tag) -> Iterator[str]:
    """A CSS selector would try every token of every listing, which is a third of a rendering."""
    for child in element.children:
        if type(child) is NavigableString:
            yield child
        elif isinstance(child, Tag):
            classes = child.get_attribute_list("class")
            equation = child.name == "div" and "math" in classes
            if not (
                child.name in _NOT_PROSE or _NOT_PROSE_CLASSES.intersection(classes) or equation
            ):
                yield from _prose(child)


def homes_of_terms(page: str, body: str) -> dict[str, list[str]]:
    """For each term that a page's glossary defines, the pages to which its entry sends a reader."""
    homes = {}
    for term in BeautifulSoup(body, "html.parser", parse_only=SoupStrainer("dl")).select(
        "dl.glossary > dt"
    ):
        links = (x for dd in term.find_next_siblings("dd", limit=1) for x in dd.select("a[href]"))
        paths = (posixpath.join(posixpath.dirname(page), str(x["href"])) for x in links)
        pages = [posixpath.normpath(x).removesuffix(".html") for x in paths if x.endswith(".html")]
        homes[term.get_text().rstrip("#").strip().lower()] = pages
    return homes


def search_script(texts: Mapping[str, str], homes: Mapping[str, list[str]]) -> bytes:
    code = (Path(__file__).parents[1] / "templates" / "search.js").read_text(encoding="utf-8")
    data = {"fidelityTexts": texts, "fidelityHomes": homes}
    lines = [f"const {name} = {json.dumps(x, sort_keys=True)};" for name, x in data.items()]
    return "\n".join([*lines, code]).encode()
