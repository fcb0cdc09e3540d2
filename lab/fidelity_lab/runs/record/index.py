"""A record's folder: the code that it stands for, and its files, each checked against its hash."""

import contextlib
import json
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import pyarrow as pa
from pydantic import BaseModel

from fidelity.errors import UserError
from fidelity_lab.console import report
from fidelity_lab.places import RECORD_INDEX, packaged_record
from fidelity_lab.runs.record import format_1
from fidelity_lab.runs.record.arms import Arm, decode, encode
from fidelity_lab.store.digests import bytes_digest, file_digest
from fidelity_lab.store.fingerprints import run_code
from fidelity_lab.store.writing import write_atomically, writing_to

FORMAT = 2
REMEDY = "After a refactoring run `fidelity record accept`, and otherwise `fidelity record make`."


class Index(BaseModel, extra="forbid"):
    format: Literal[2] = 2
    fingerprints: list[str]
    """Of the code that made the runs, and of all that has been shown to make the same ones."""
    files: dict[str, list[str]]
    """Each arm's hash. While a file is being replaced it has two."""


class Record:
    def __init__(self, folder: Path) -> None:
        self.folder, path = folder, folder / RECORD_INDEX
        try:
            stored = json.loads(path.read_bytes())
            newer = stored["format"] > FORMAT
            if not newer:
                self.index = self._migrated(stored) if stored["format"] == 1 else Index(**stored)
        except FileNotFoundError:
            self.index, newer = Index(fingerprints=[], files={}), False
        except (OSError, ValueError, KeyError, TypeError):
            raise UserError(f"{path} is damaged. Restore it.") from None
        if newer:
            raise UserError(f"{path} was written by a newer Fidelity. Upgrade to open it.")

    def is_current(self) -> bool:
        return run_code() in self.index.fingerprints

    def names(self) -> list[str]:
        return sorted(path.stem for path in self.folder.glob("runs/*.parquet"))

    def path(self, name: str) -> Path:
        return self.folder / "runs" / f"{name}.parquet"

    def arm(self, name: str) -> Arm:
        """To read, and not to change. It is empty if the record lacks it."""
        if not (path := self.path(name)).exists():
            return {}
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError, pa.ArrowException):
            if bytes_digest(content := path.read_bytes()) in self.index.files[name]:
                return decode(content)
        raise UserError(
            f"{path} is damaged, or is not the file that {RECORD_INDEX} lists. Restore them, or "
            "remove it and run `fidelity record make`."
        )

    def write_arm(self, name: str, arm: Arm) -> None:
        """The index goes first, so that a stop at any moment leaves a record that opens."""
        new = bytes_digest(content := encode(arm))
        self.index.files[name] = [*self.index.files.get(name, []), new]
        self.write_index()
        with writing_to(self.folder):
            write_atomically(self.path(name), content)
        self.index.files[name] = [new]
        self.write_index()

    def write_index(self) -> None:
        text = json.dumps(self.index.model_dump(), indent=1, sort_keys=True) + "\n"
        with writing_to(self.folder):
            (self.folder / "runs").mkdir(parents=True, exist_ok=True)
            write_atomically(self.folder / RECORD_INDEX, text.encode())

    def set_aside(self, names: Iterable[str], why: str) -> None:
        """Move arms into a record of their own: they took hours, and an edit may be undone."""
        if not (names := list(names)):
            return
        code = self.index.fingerprints
        aside = Record(self.folder / ".outdated" / (code[0] if code else "unknown"))
        aside.index.fingerprints = code
        aside.index.files |= {name: self.index.files.pop(name, []) for name in names}
        aside.write_index()
        for name in names:
            shutil.move(self.path(name), aside.path(name))
        self.write_index()
        report(f"Moved {len(names)} of the record's files, which {why}, to {aside.folder}.")

    def _migrated(self, stored: dict[str, object]) -> Index:
        files = {name: [file_digest(self.path(name))] for name in self.names()}
        self.index = Index(fingerprints=[], files=files)
        runs = (run for name in files for run in self.arm(name).values())
        if format_1.made_by_its_release(stored.get("checked_with"), runs):
            own = self.folder != packaged_record()
            ours = Record(packaged_record()).index.fingerprints if own else []
            self.index.fingerprints = ours if format_1.RELEASE in ours else [format_1.RELEASE]
        return self.index
