"""The parts of the Markdown pages that the build writes. `{{ name }}` in a page asks for one."""

import os
import platform
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import psutil

from fidelity.errors import WorkFailed
from fidelity.settings import Settings
from fidelity_lab.book.api_reference import api_reference
from fidelity_lab.book.execution import Executed
from fidelity_lab.book.ledger import ledger_section, tally
from fidelity_lab.book.page.output import escape
from fidelity_lab.book.parameters import describe_fields, spell
from fidelity_lab.runs.keys import TRAINING_PACKAGES, package_versions

_SHOWN_PACKAGES = ("python", "fidelity-book", *TRAINING_PACKAGES, "jupyter-book", "papermill")


def fill_in(page: str, results: Sequence[Executed]) -> str:
    """Replace each `{{ generated NAME }}`, and each `{{ finding ID }}` by that finding in brief."""
    makers = {
        "tally": lambda: tally(results),
        "claims": lambda: ledger_section(results, "claim"),
        "findings": lambda: ledger_section(results, "finding"),
        "api": lambda: api_reference([each.chapter for each in results]),
        "settings": _settings,
        "versions": _versions,
        "hardware": _hardware,
        "times": lambda: _times(results),
    }
    briefs = {r["id"]: r["brief"] or r["finding"] for x in results for r in x.records("finding")}

    def replace(match: re.Match[str]) -> str:
        if match[1] == "finding":
            return _literal(briefs.get(match[2], "not measured in this edition"))
        if match[2] not in makers:
            raise WorkFailed(f"A page asks for {match[0]}, but only {', '.join(makers)} exist.")
        return makers[match[2]]()

    return re.sub(r"\{\{ (generated|finding) ([\w-]+) \}\}", replace, page)


def _literal(text: object) -> str:
    return re.sub(r"[|*_`\[\]]", r"\\\g<0>", escape(text))


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def _settings() -> str:
    rows = (
        (f"`{p.name}`", f"`{spell(p.default)}`", f"{_literal(p.help)} *({_literal(p.type)})*")
        for p in describe_fields(Settings)
    )
    return _table(("Name", "Default", "Meaning"), rows)


def _versions() -> str:
    rows = ((name, package_versions().get(name, "not installed")) for name in _SHOWN_PACKAGES)
    return _table(("Package", "Version"), rows)


def _hardware() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", cpuinfo.read_text() if cpuinfo.exists() else "")
    processor = model[1] if model else platform.processor() or "an unnamed processor"
    return (
        f"{platform.system()} on {platform.machine()}: {_literal(processor)}, {os.cpu_count()} "
        f"cores, {psutil.virtual_memory().total / 2**30:.0f} GiB of memory."
    )


def _times(results: Sequence[Executed]) -> str:
    rows = [(f"{{doc}}`/{x.chapter.docname}`", f"{x.seconds:.0f}") for x in results]
    total = ("**All chapters**", f"**{sum(x.seconds for x in results):.0f}**")
    return _table(("Chapter", "Seconds"), [*rows, total])
