"""The one test of whether a result is stale: a hash of all that it could depend on.

There are two. A run's, in `runs/request.py`, starts from `run_code`. A page's, in
`book/site/execution.py`, starts from `all_code`.
"""

import functools
import importlib.metadata
import os
import platform
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import fidelity
from fidelity.errors import UserError
from fidelity_lab.places import LIBRARY, WORKBENCH
from fidelity_lab.store.digests import digest, file_names, files_in, folder_digests
from fidelity_lab.store.syntax import imports_in, syntax_digest

SCORING = ("metrics", "statistics")
"""The parts of the library that read a finished run. Every page applies them anew."""
MAKING_A_RUN = ("runs/cached_runs.py", "runs/record/arms.py")
"""Where the workbench begins to make a run, and to record one."""
TRAINING_PACKAGES = (
    *("torch", "transformers", "tokenizers", "peft", "safetensors"),
    *("numpy", "pandas", "pyarrow", "gymnasium", "pydantic", "pyyaml"),
)


class Fingerprint:
    """A hash, which can tell whether the files behind it have been written since it was taken.

    A write counts even if it was undone, since a result may have been made in between.
    """

    def __init__(self, paths: Iterable[Path], described: Callable[[], Any] = list) -> None:
        self.writes = {path.absolute(): _last_writes(path) for path in paths}
        self.digest = digest(described())

    def written(self) -> Path | None:
        return next((x for x, then in self.writes.items() if _last_writes(x) != then), None)

    def check(self) -> None:
        if path := self.written():
            raise UserError(
                f"{path} changed while it was in use, so the result was not kept. Run again."
            )


def run_code() -> str:
    """A hash of the syntax of all Fidelity's code that a run passes through."""
    files, found = _run_code()
    now = time.time()
    if any(fidelity.IMPORTED_AT < _last_written(path) <= now for path in files):
        raise UserError("Fidelity was edited after Python loaded it. Restart, and run again.")
    return found


def training_code() -> dict[str, Any]:
    """That hash, with the versions of the packages that training uses."""
    versions = {name: package_versions().get(name) for name in ("python", *TRAINING_PACKAGES)}
    return {"source": run_code(), "packages": versions}


@functools.cache
def _run_code() -> tuple[list[Path], str]:
    trained = [x for x in files_in(LIBRARY) if x.relative_to(LIBRARY).parts[0] not in SCORING]
    entries = {LIBRARY: trained, WORKBENCH: [WORKBENCH / name for name in MAKING_A_RUN]}
    files = {
        path.relative_to(package.parent).as_posix(): path
        for package, first in entries.items()
        for path in _with_imports(package, first)
    }
    hashes = {name: syntax_digest(path, docstrings=False) for name, path in files.items()}
    return list(files.values()), digest(hashes)


def _with_imports(package: Path, first: list[Path]) -> set[Path]:
    """These files, and all in their package that they import, however indirectly."""
    found, waiting = set(), list(first)
    while waiting:
        if (path := waiting.pop()) in found or not path.is_file():
            continue
        found.add(path)
        folders = path.relative_to(package.parent).parts[:-1]
        waiting += [x / "__init__.py" for x in path.parents[: len(folders)]]
        for top, *rest in (name.split(".") for name in imports_in(path, ".".join(folders))):
            if top == package.name:
                module = package.joinpath(*rest)
                waiting += [module.with_suffix(".py"), *module.glob("__init__.py*")]
    return found


def code_paths() -> list[Path]:
    """Both packages, less the copy of the book that a wheel holds."""
    return [LIBRARY, *sorted(x for x in WORKBENCH.glob("*") if x.name[0] != "_" or x.is_file())]


def all_code() -> str:
    """A hash of both packages' text, since pages list it, and of every package's version."""
    return digest([*map(contents, code_paths()), package_versions()])


def contents(path: Path) -> str:
    """A hash of a file or folder, taken once until something in it is written."""
    return _hashed(path, _last_writes(path))


@functools.lru_cache(1024)
def _hashed(path: Path, writes: str) -> str:
    return digest(folder_digests(path))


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


def _last_writes(path: Path) -> str:
    try:
        found = map(os.stat, file_names(path))
        return digest([(x.st_ino, x.st_size, x.st_mtime_ns, x.st_ctime_ns) for x in found])
    except OSError:
        return ""


def _last_written(path: Path) -> float:
    try:
        return max((found := path.stat()).st_mtime, found.st_ctime)
    except OSError:
        return time.time() - 1e-3
