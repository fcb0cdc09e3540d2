"""What a result depends on, as hashes: data, files, code and the versions of packages."""

import functools
import hashlib
import importlib.metadata
import importlib.util
import json
import os
import platform
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from fidelity.errors import UserError
from fidelity.inputs import CLASS_PATH, search_working_folder
from fidelity_lab.places import LIBRARY, WORKBENCH

NOT_IN_TRAINING = ("metrics", "statistics", "released.py")
TRAINING_PACKAGES = (
    *("torch", "transformers", "tokenizers", "peft", "safetensors"),
    *("numpy", "pandas", "pyarrow", "gymnasium", "pydantic", "pyyaml"),
)


def digest(value: Any) -> str:
    """A short hash of plain data."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:24]


def files_in(folder: Path) -> Iterator[Path]:
    """Each file under a folder, hidden files and bytecode aside."""
    for parent, folders, files in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith((".", "__pycache__"))]
        paths = (Path(parent, name) for name in files if not name.startswith("."))
        yield from filter(Path.is_file, paths)


def folder_digests(folder: Path) -> dict[str, str]:
    return {path.relative_to(folder).as_posix(): file_digest(path) for path in files_in(folder)}


def training_paths() -> list[Path]:
    """All the library code that can change a run. None of the workbench is among it."""
    return sorted(x for x in LIBRARY.glob("[a-z]*") if x.name not in NOT_IN_TRAINING)


def training_source() -> str:
    return _paths_digest(x for x in training_paths() if x.is_file() or any(files_in(x)))


def training_code() -> dict[str, Any]:
    """The code that this process trains with, as part of a key."""
    if training_source() != _source_at_import:
        raise UserError("The library was edited after Python loaded it. Restart, and run again.")
    versions = {name: package_versions().get(name) for name in ("python", *TRAINING_PACKAGES)}
    return {"source": _source_at_import, "packages": versions}


@functools.cache
def package_versions() -> dict[str, str]:
    """The version of Python and of every installed package."""
    versions = {"python": platform.python_version()}
    for package in importlib.metadata.distributions():
        metadata = package.metadata
        versions.setdefault(str(metadata["Name"]).lower(), metadata["Version"])
    # Installers decide no result, and differ between environments that are otherwise the same.
    return {
        name: version for name, version in versions.items() if name not in ("pip", "setuptools")
    }


def class_source(path: str) -> list[Path]:
    """The source behind `module:Name`: its whole package, or a lone module and its neighbours."""
    search_working_folder()
    try:
        spec = importlib.util.find_spec(path.partition(":")[0].partition(".")[0])
    except ValueError:  # a notebook's or a script's own `__main__`
        return []
    if spec and spec.submodule_search_locations:
        return [Path(folder) for folder in spec.submodule_search_locations]
    return sorted(Path(spec.origin).parent.glob("*.py")) if spec and spec.origin else []


def sources(value: Any) -> list[Path]:
    """What a value points at, if it names or holds files, folders or `module:Name`."""
    if isinstance(value, list | tuple | dict):
        items = value.values() if isinstance(value, dict) else value
        return [path for item in items for path in sources(item)]
    if not isinstance(value, str) or not value:
        return []
    if os.path.exists(os.path.expanduser(value)):
        return [Path(value).expanduser()]
    return class_source(value) if CLASS_PATH.fullmatch(value) else []


def fingerprint(value: Any) -> str | None:
    """A hash of a value's `sources`, if it has any."""
    return _paths_digest(paths) if (paths := sources(value)) else None


class Stamps:
    """Marks on some files and folders that any write moves, even one that is later undone.

    Take them before hashing and check them after reading: then what was hashed is what was read.
    """

    def __init__(self, paths: Iterable[Path]) -> None:
        self.marks = {str(path.absolute()): _mark(path) for path in paths}

    def check(self) -> None:
        for path, mark in self.marks.items():
            if _mark(Path(path)) != mark:
                raise UserError(
                    f"{path} changed while it was in use, so the result was not kept. Run again."
                )


def contents(folder: Path) -> str:
    """A hash of a folder, taken once until a file in it is written."""
    return _hashed(folder, _mark(folder))


@functools.cache
def _hashed(folder: Path, mark: str | None) -> str:
    # A wheel's book is not its code.
    return digest({k: v for k, v in folder_digests(folder).items() if not k.startswith("_book/")})


def all_code() -> str:
    """A hash of the library, the workbench and the packages, any of which can change a page."""
    return digest([contents(LIBRARY), contents(WORKBENCH), package_versions()])


def _mark(path: Path) -> str | None:
    try:
        found = (file.stat() for file in (sorted(files_in(path)) if path.is_dir() else [path]))
        return digest([(x.st_ino, x.st_size, x.st_mtime_ns, x.st_ctime_ns) for x in found])
    except OSError:
        return None


def _paths_digest(paths: Iterable[Path]) -> str:
    try:
        return digest([folder_digests(p) if p.is_dir() else file_digest(p) for p in paths])
    except OSError as error:
        raise UserError(f"Cannot read {error.filename}: {error.strerror}.") from None


_source_at_import = training_source()
