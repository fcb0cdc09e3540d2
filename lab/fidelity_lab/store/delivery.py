"""Writing into the user's folders without touching anything that Fidelity did not make."""

import json
import re
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fidelity.errors import UserError
from fidelity_lab.store.cache import lock
from fidelity_lab.store.digests import file_digest
from fidelity_lab.store.writing import MANIFEST, write_atomically, writing_to

if TYPE_CHECKING:
    import pandas as pd


def made_here(folder: Path) -> dict[str, list[str]]:
    """The files that Fidelity wrote into a folder, each with the contents that it may have."""
    try:
        listed = json.loads((folder / MANIFEST).read_bytes())
        return {name: list(known) for name, known in listed.items() if _stays_inside(name)}
    except (OSError, ValueError, AttributeError, TypeError):
        return {}


def record_made(folder: Path, made: dict[str, list[str]]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(folder / MANIFEST, json.dumps(made, indent=0, sort_keys=True).encode())


def files_under(folder: Path) -> list[str]:
    paths = (path for path in folder.rglob("*") if path.is_file() and path.name != MANIFEST)
    return sorted(path.relative_to(folder).as_posix() for path in paths)


def check_free(folder: Path, names: list[str]) -> None:
    """Refuse if writing these files would replace one that the user made or edited."""
    made = made_here(folder)
    for name in names:
        path = folder / name
        for parent in path.parents:
            if parent.is_file():
                raise UserError(f"{parent} is a file, where a folder is needed. Choose another.")
        if (path.exists() or path.is_symlink()) and not _is_ours(path, made.get(name, [])):
            raise UserError(
                f"{path} was not written by Fidelity, or has been edited since. "
                "Move it, or choose another --out."
            )


def deliver(source: Path, folder: Path, replacing: str | None = None) -> None:
    """Copy `source`'s files into `folder`, or refuse before writing any.

    Files of ours under the prefix `replacing` that `source` no longer has are removed.
    """
    new = {name: file_digest(source / name) for name in files_under(source)}
    with lock(f"deliver {folder.resolve()}"), writing_to(folder):
        check_free(folder, list(new))
        made = made_here(folder)
        # Listed first, so that an interrupted copy leaves no file that looks like the user's.
        record_made(folder, made | {name: [*made.get(name, []), new[name]] for name in new})
        for name in (x for x in new if made.get(x) != [new[x]] or not (folder / x).exists()):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            partial = (folder / name).with_name(f".{Path(name).name}.partial")
            try:
                shutil.copyfile(source / name, partial)
                partial.replace(folder / name)
            finally:
                partial.unlink(missing_ok=True)
        for name in made.keys() - new.keys():
            outdated = replacing is not None and name.startswith(replacing)
            if outdated and _is_ours(folder / name, made.pop(name)):
                (folder / name).unlink()
        record_made(folder, made | {name: [known] for name, known in new.items()})


def export_csv(frame: "pd.DataFrame") -> bytes:
    """A table for a spreadsheet, in which no text can be taken for a formula."""

    def as_text(cell: Any) -> Any:
        risky = isinstance(cell, str) and re.match(r"\s*[=+\-@]|[\t\r]", cell)
        return "'" + cell if risky and not re.fullmatch(r"[+-]?[\d.]+%?", cell) else cell

    rows = [[as_text(cell) for cell in row] for row in frame.astype(object).to_numpy()]
    safe = type(frame)(rows, columns=[as_text(name) for name in frame.columns], dtype=object)
    return safe.to_csv(index=False, lineterminator="\r\n").encode()


def _is_ours(path: Path, known: list[str]) -> bool:
    return path.is_file() and not path.is_symlink() and file_digest(path) in known


def _stays_inside(name: str) -> bool:
    return not Path(name).is_absolute() and ".." not in Path(name).parts
