"""The reruns that are kept, each in a folder of its own under `_runs`."""

import contextlib
import datetime
import json
import re
import secrets
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from fidelity.errors import UserError
from fidelity_lab.book.chapters import Chapter
from fidelity_lab.book.parameters import spell
from fidelity_lab.book.rerun.inputs import named_files
from fidelity_lab.book.rerun.version import Version
from fidelity_lab.book.site.executed import Executed
from fidelity_lab.book.site.execution import is_reusable, page_fingerprint
from fidelity_lab.book.site.notebooks import reader_notebook
from fidelity_lab.store.writing import write_atomically, writing_to

RUNS = Path("_runs")
ID = re.compile(r"(.+)~([0-9a-f]{8})")
_ABOUT, _OUTPUTS, _BASELINE = "rerun.json", "outputs.json", "baseline.json"


class Rerun(BaseModel):
    """What `rerun.json` holds. It is written when the rerun is asked for, and when it ends."""

    format: Literal[1] = 1
    chapter: str
    code: str
    asked: datetime.datetime
    changed: dict[str, Any]
    values: dict[str, Any]
    inputs: dict[str, str] = {}
    """A hash of each file that those values named, when it was asked for."""
    fresh: bool = False
    status: Literal["unfinished", "finished", "cancelled", "failed"] = "unfinished"
    error: str = ""
    key: str | None = None
    """Its key in the cache, if the same key is sure to give the same page."""
    cells: str
    """A hash of the chapter's code cells, which its outputs fit."""
    edition: str
    """A hash of all that the chapter then depended on, apart from these values."""

    @property
    def id(self) -> str:
        return f"{self.chapter}~{self.code}"

    @property
    def label(self) -> str:
        said = [f"{name}={spell(value)}" for name, value in self.changed.items()]
        return ", ".join(said + ["--fresh"] * self.fresh) or "the book's own values"


def edition_of(chapter: Chapter) -> str:
    return page_fingerprint(chapter, {"offline": True}).digest  # which asks the hub nothing


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[Any]:
    try:
        yield json.loads(path.read_bytes())
    except (OSError, ValueError, TypeError):
        raise UserError(f"{path} is missing or damaged. Remove the rerun, and rerun.") from None


class KeptReruns:
    def __init__(self, runs: Path = RUNS) -> None:
        self.folder = runs.absolute() / "kept-reruns"

    def all(self, chapter: str | None = None) -> list[Rerun]:
        """Newest first. Any that cannot be read are left out, and left alone."""
        found: list[Rerun] = []
        for path in self.folder.glob(f"*/{_ABOUT}"):
            if chapter is None or path.parent.name.rpartition("~")[0] == chapter:
                with contextlib.suppress(UserError):
                    found += filter(None, [self.get(path.parent.name)])
        return sorted(found, key=lambda rerun: rerun.asked, reverse=True)

    def get(self, id: str) -> Rerun | None:
        if not ID.fullmatch(id) or Path(id).name != id:
            return None
        try:
            rerun = Rerun.model_validate_json((self.folder / id / _ABOUT).read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, ValidationError):
            cause = "is damaged, or was written by a newer Fidelity"
            raise UserError(f"{self.folder / id / _ABOUT} {cause}.") from None
        return rerun if rerun.id == id else None

    def same_as(self, chapter: Chapter, changed: Mapping[str, Any]) -> Rerun | None:
        """A finished rerun that is what this one would be."""
        alike = [x for x in self.all(chapter.name) if x.changed == changed and x.key]
        if not (alike and is_reusable(chapter, changed)):
            return None
        key = page_fingerprint(chapter, changed).digest
        return next((x for x in alike if x.key == key and self.notebook(x).is_file()), None)

    def begin(self, chapter: Chapter, changed: Mapping[str, Any], fresh: bool = False) -> Rerun:
        """A new rerun. It takes the place of one with these values that did not finish."""
        failed = (x for x in self.all(chapter.name) if x.status != "finished")
        code = next((x.code for x in failed if x.changed == changed), secrets.token_hex(4))
        rerun = Rerun(
            chapter=chapter.name,
            code=code,
            asked=datetime.datetime.now().astimezone(),
            changed=dict(changed),
            values=chapter.parameters.defaults | dict(changed),
            inputs=named_files(changed),
            fresh=fresh,
            cells=chapter.code_digest,
            edition=edition_of(chapter),
        )
        return self.update(rerun)

    def finish(self, rerun: Rerun, executed: Executed) -> Rerun:
        self._write(rerun, _OUTPUTS, json.dumps(executed.outputs))
        if before := executed.baseline:
            kept = {"values": before.values, "outputs": before.outputs}
            self._write(rerun, _BASELINE, json.dumps(kept))
        self._write(rerun, self.notebook(rerun).name, reader_notebook(executed))
        return self.update(rerun, status="finished", key=executed.key)

    def update(self, rerun: Rerun, **values: Any) -> Rerun:
        rerun = rerun.model_copy(update=values)
        self._write(rerun, _ABOUT, rerun.model_dump_json(indent=2))
        return rerun

    def version(self, rerun: Rerun) -> Version:
        with _reading(self.folder / rerun.id / _OUTPUTS) as outputs:
            return Version(rerun.values, outputs, rerun.inputs)

    def baseline(self, rerun: Rerun) -> Version | None:
        if not (path := self.folder / rerun.id / _BASELINE).exists():
            return None
        with _reading(path) as kept:
            return Version(**kept)

    def notebook(self, rerun: Rerun) -> Path:
        return self.folder / rerun.id / f"{rerun.chapter}.ipynb"

    def remove(self, rerun: Rerun) -> None:
        """Anything else in its folder is the user's, and stays."""
        for name in (_ABOUT, _OUTPUTS, _BASELINE, self.notebook(rerun).name):
            (self.folder / rerun.id / name).unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            (self.folder / rerun.id).rmdir()

    def _write(self, rerun: Rerun, name: str, text: str) -> None:
        with writing_to(self.folder):
            (self.folder / rerun.id).mkdir(parents=True, exist_ok=True)
            write_atomically(self.folder / rerun.id / name, text.encode())
