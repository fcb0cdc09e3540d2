"""The parts of the Markdown pages that the build writes, as MyST substitutions."""

import os
import platform
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import psutil

from fidelity_lab.book.markup import escape
from fidelity_lab.book.parameters import describe_fields, spell
from fidelity_lab.book.site.executed import Executed
from fidelity_lab.book.site.ledger import ledger_section, tally
from fidelity_lab.book.site.outputs import FILE_URI
from fidelity_lab.processes import processor
from fidelity_lab.store.fingerprints import TRAINING_PACKAGES, package_versions
from fidelity_lab.version import bibtex

_SHOWN_PACKAGES = ("python", "fidelity-book", *TRAINING_PACKAGES, "jupyter-book", "papermill")
NOT_YET = '<em class="fidelity-pending">not ready yet</em>'


def with_current_markers(page: str) -> str:
    """Copies of the first edition say `{{ generated tally }}` and `{{ finding ID }}`."""
    page = re.sub(r"\{\{ generated ([\w-]+) \}\}", r"{{ generated.\1() }}", page)
    return re.sub(r"\{\{ finding ([\w-]+) \}\}", r'{{ generated.finding("\1") }}', page)


@dataclass(frozen=True)
class Generated:
    """What a page can ask for, as in `{{ generated.tally() }}`. Each method returns MyST."""

    results: Sequence[Executed]

    def tally(self) -> str:
        return tally(self.results)

    def claims(self) -> str:
        return ledger_section(self.results, "claim")

    def findings(self) -> str:
        return ledger_section(self.results, "finding")

    def finding(self, id: str) -> str:
        records = (record for each in self.results for record in each.records("finding"))
        briefs = {record["id"]: record["brief"] or record["finding"] for record in records}
        return _literal(briefs.get(id, "not measured in this edition"))

    def on_each_task(self, id: str) -> str:
        """One row of the audit, on every task that has it."""
        records = (record for each in self.results for record in each.records("finding"))
        said = [
            f"On {x['effect']['task']}, {x['brief']}."
            for x in records
            if x.get("effect") and x["id"] in (id, f"{id}-{x['effect']['task']}")
        ]
        return _literal(" ".join(said) or "not measured in this edition")

    def method(self, id: str) -> str:
        """What an effect was measured on."""
        for each in (x for result in self.results for x in result.records("finding")):
            if each["id"] == id and (found := each.get("effect")):
                said = "{seeds} seeds, the {schedule} schedule, a margin of {margin:g}"
                return _literal(said.format(**found))
        return "not measured in this edition"

    def figure(self, chapter: str, name: str) -> str:
        """A chapter's figure, with its caption, for a page that lies in `book/`."""
        for each in (x for x in self.results if x.chapter.name == chapter):
            outputs = (x for cell in each.notebook.cells for x in cell.get("outputs", []))
            for html in (x.get("data", {}).get("text/html", "") for x in outputs):
                if f"name={name}.svg;" in html:
                    return " ".join(FILE_URI.sub(rf"../{each.chapter.docname}/\1", html).split())
        return "This edition lacks the chapter that draws this figure."

    def api(self) -> str:
        from fidelity_lab.book.site.api_reference import api_reference

        return api_reference([each.chapter for each in self.results])

    def behaviours(self) -> str:
        """What `fidelity check` knows, with a table for each function."""
        from fidelity_lab.ports.catalogue import FUNCTIONS

        parts = []
        for each in FUNCTIONS.values():
            kinds = {each.reference: "**The reference:** ", each.switched: "**The switch:** "}
            rows = ((f"`{x.name}`", kinds.get(x, "") + _literal(x.meaning)) for x in each.known)
            about = f"{_literal(each.takes)} It has {len(each.probes)} probes."
            parts += [f"**`{each.signature}`**", about, _table(("Name", "Behaviour"), rows)]
        return "\n\n".join(parts)

    def settings(self) -> str:
        from fidelity.settings import Settings

        rows = (
            (f"`{p.name}`", f"`{spell(p.default)}`", f"{_literal(p.help)} *({_literal(p.type)})*")
            for p in describe_fields(Settings)
        )
        return _table(("Name", "Default", "Meaning"), rows)

    def versions(self) -> str:
        rows = ((name, package_versions().get(name, "not installed")) for name in _SHOWN_PACKAGES)
        return _table(("Package", "Version"), rows)

    def citation(self) -> str:
        return f"```bibtex\n{bibtex()}\n```"

    def hardware(self) -> str:
        return (
            f"{platform.system()} on {platform.machine()}: {_literal(processor())}, "
            f"{os.cpu_count()} cores, {psutil.virtual_memory().total / 2**30:.0f} GiB of memory."
        )

    def times(self) -> str:
        rows = [(f"{{doc}}`/{x.chapter.docname}`", f"{x.seconds:.0f}") for x in self.results]
        total = ("**All chapters**", f"**{sum(x.seconds for x in self.results):.0f}**")
        return _table(("Chapter", "Seconds"), [*rows, total])


class Pending(Generated):
    """The same for a frame, which is made before any chapter has a result."""

    def _not_yet(self, *_: str, **__: str) -> str:
        return NOT_YET

    tally = claims = findings = finding = on_each_task = method = figure = times = _not_yet


def _literal(text: object) -> str:
    """One line of Markdown that shows this text, and starts no role, formula or substitution."""
    markup = str(escape(" ".join(str(text).split())))
    return re.sub(r"[|*_`\[\]{}\\$]", lambda mark: f"&#{ord(mark[0])};", markup)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    import pandas as pd

    frame = pd.DataFrame(rows, columns=header)
    return frame.to_markdown(index=False, tablefmt="github", disable_numparse=True)
