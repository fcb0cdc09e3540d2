"""The script that gives search its excerpts and its order, without a web server."""

import json
import posixpath
from collections.abc import Mapping
from pathlib import Path

from bs4 import BeautifulSoup, SoupStrainer

SCRIPT = "fidelity-search.js"
_NOT_PROSE = "pre, script, style, summary, div.math, .headerlink, .fidelity-download, .solution"


def prose_of(body: str) -> str:
    page = BeautifulSoup(body, "html.parser", parse_only=SoupStrainer("section"))
    for part in page.select(f"{_NOT_PROSE}, .fidelity-rerun, .fidelity-uses"):
        part.extract()
    return " ".join(page.get_text().replace("\\(", "").replace("\\)", "").split())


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
