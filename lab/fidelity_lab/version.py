"""Which Fidelity this is, for `--version`, for a citation and for the record."""

import contextlib
import json
import subprocess
from importlib.metadata import distribution
from pathlib import Path

from fidelity_lab.places import LIBRARY

PACKAGE = "fidelity-book"


def version() -> str:
    return distribution(PACKAGE).version


def git(folder: Path, *words: str) -> bytes:
    """What git prints there. It is empty outside a checkout, and where there is no git."""
    with contextlib.suppress(OSError):
        return subprocess.run(["git", "-C", folder, *words], capture_output=True).stdout
    return b""


def commit() -> str | None:
    """That of the checkout, or of the git URL that was installed. A wheel has none."""
    if git(LIBRARY, "ls-files", "settings.py"):
        edits = "+edits" if git(LIBRARY, "status", "--short", ".") else ""
        return git(LIBRARY, "rev-parse", "HEAD").decode().strip() + edits
    origin = json.loads(distribution(PACKAGE).read_text("direct_url.json") or "{}")
    return origin.get("vcs_info", {}).get("commit_id")


def edition() -> str:
    """As in "0.1.0, commit 1a2b3c4d5e"."""
    known = commit()
    return f"{version()}, commit {known[:10]}{known[40:]}" if known else version()


def bibtex() -> str:
    fields = {
        "title": "{Fidelity}: an executable book on a continual-{RL} benchmark",
        "author": "{The Fidelity authors}",
        "year": "2026",
        "note": f"Version {edition()}",
    }
    return "@misc{fidelity,\n" + "".join(f"  {k} = {{{v}}},\n" for k, v in fields.items()) + "}"
