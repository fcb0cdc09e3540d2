"""Where the record is, and how this process is to use it."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fidelity.errors import UserError
from fidelity_lab.places import packaged_root

FORMAT = 1
FOLDER, INDEX = "record", "record.json"
# These travel in the environment, because chapters run in kernels of their own.
FRESH, MAKING = "FIDELITY_FRESH", "FIDELITY_MAKING_RECORD"


def record_folder() -> Path:
    """The record of the book in the current folder if it has one, and else the packaged one."""
    own = Path.cwd() / FOLDER
    return own if (own / INDEX).is_file() else packaged_root() / FOLDER


def arm_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("runs/*.parquet"))


def read_index(folder: Path) -> dict[str, Any]:
    try:
        index = json.loads((folder / INDEX).read_bytes())
        newer = index["format"] > FORMAT
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, KeyError, TypeError):
        raise UserError(f"{folder / INDEX} is damaged. Restore it.") from None
    if newer:
        raise UserError(f"{folder} was written by a newer Fidelity. Upgrade to open it.")
    return index


def ignoring_record() -> bool:
    return os.environ.get(FRESH) == "1"


@contextlib.contextmanager
def passing_on(name: str, value: str) -> Iterator[None]:
    """Set an environment variable for a while."""
    before = os.environ.get(name)
    os.environ[name] = value
    try:
        yield
    finally:
        os.environ.pop(name) if before is None else os.environ.update({name: before})
