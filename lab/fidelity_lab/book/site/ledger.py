"""The ledger: every claim and finding, from the same executed results as the chapters."""

import json
from collections import Counter
from collections.abc import Sequence

from fidelity_lab.book.markup import macros
from fidelity_lab.book.site.executed import Executed


def ledger_files(results: Sequence[Executed]) -> dict[str, bytes]:
    def rows(kind: str, keys: tuple[str, ...]) -> bytes:
        found = [
            {"id": record["id"], "chapter": each.chapter.name}
            | {key: record[key] for key in keys}
            | record.get("effect", {})
            for each in results
            for record in each.records(kind)
        ]
        return (json.dumps(found, indent=2, ensure_ascii=False) + "\n").encode()

    return {
        "ledger.json": rows("claim", ("verdict", "evidence")),
        "findings.json": rows("finding", ("finding",)),
    }


def tally(results: Sequence[Executed]) -> str:
    counts = Counter(claim["verdict"] for each in results for claim in each.records("claim"))
    return (
        f"Claims that hold: {counts['holds']}. That fail: {counts['fails']}. "
        f"That cannot be checked: {counts['uncheckable']}."
    )


def ledger_section(results: Sequence[Executed], kind: str) -> str:
    """MyST for all claims or all findings, chapter by chapter. The page lies in `book/`."""
    sections = []
    for each in results:
        if records := each.records(kind):
            sections.append(f"~~~{{rubric}} {{doc}}`/{each.chapter.docname}`\n~~~")
            sections.append(macros("site.html").ledger(each.chapter.docname, records))
    return "\n\n".join(sections) or f"This edition has no {kind}s."
