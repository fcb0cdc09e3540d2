"""What a site was built from, so that a build with nothing to do can say so at once."""

import fnmatch
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from fidelity.errors import UserError
from fidelity_lab.places import LIBRARY, WORKBENCH
from fidelity_lab.runs.models import models_named
from fidelity_lab.runs.record.index import record_folder
from fidelity_lab.store.cache import cache_folder
from fidelity_lab.store.delivery import made_here
from fidelity_lab.store.digests import Stamps, digest, file_digest, package_versions, sources
from fidelity_lab.store.writing import write_atomically, writing_to
from fidelity_lab.version import commit


class Receipt:
    """Make it before the build, so that a file that changes meanwhile voids it."""

    def __init__(self, root: Path, html: Path, asked: Any = ({}, False, False, False)) -> None:
        """`asked` is the given values, and whether it is quick, offline and fresh."""
        self.html = html
        self.path = cache_folder() / "receipts" / digest(str(html.resolve()))
        watched = [*_book_files(root, html), LIBRARY, WORKBENCH, record_folder()]
        code = [package_versions(), commit()]  # which the site states
        self.key = digest([asked, str(Path.cwd()), Stamps(watched).marks, code])

    def summary_if_current(self) -> list[str] | None:
        """What the last build said, if the same build would give the site that is there."""
        try:
            kept = json.loads(self.path.read_bytes())
            same = kept["key"] == self.key and kept["site"] == self._site()
            if same and kept["outside"] == outside(kept["values"]) and self._unmoved(kept["read"]):
                return list(kept["summary"])
        except (OSError, ValueError, KeyError, UserError):
            pass
        return None

    def keep(
        self,
        values: Sequence[Mapping[str, Any]],
        before: Any,
        read: Iterable[str],
        summary: list[str],
    ) -> None:
        """`values` are each chapter's parameters and inputs, and `before` is their `outside`."""
        kept = {"key": self.key, "site": self._site(), "values": values, "outside": before}
        kept |= {"read": Stamps(map(Path, read)).marks, "summary": summary}
        with writing_to(cache_folder()):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(self.path, json.dumps(kept).encode())

    def _site(self) -> str:
        return digest({name: file_digest(self.html / name) for name in made_here(self.html)})

    @staticmethod
    def _unmoved(marks: Mapping[str, str]) -> bool:
        return Stamps(map(Path, marks)).marks == marks


def outside(values: Sequence[Mapping[str, Any]]) -> str:
    """A hash of the files and models that these parameters name."""
    return digest([Stamps(sources(list(values))).marks, list(map(models_named, values))])


def _book_files(root: Path, html: Path) -> list[Path]:
    """All in the book's folder that its configuration does not exclude, less the output."""
    try:
        excluded = list(yaml.safe_load((root / "_config.yml").read_bytes())["exclude_patterns"])
    except (OSError, yaml.YAMLError, KeyError, TypeError):  # the build will report any fault
        excluded = []
    return sorted(
        path
        for path in root.iterdir()
        if not any(fnmatch.fnmatch(path.name, str(x)) for x in (".*", "__pycache__", *excluded))
        and path.resolve() not in (html.resolve(), html.resolve().parent)
    )
