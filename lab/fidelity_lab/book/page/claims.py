"""Claims and notices. A claim is shown where it is recorded, and again in the ledger."""

from typing import Any, Literal

from fidelity_lab.book.markup import as_text
from fidelity_lab.book.page.output import HTML, show


def claim(
    id: str,
    statement: str,
    holds: Any,
    evidence: str,
    expected: Literal["holds", "fails"] = "holds",
) -> None:
    """Record a checked statement about arithmetic or mechanism. It never raises.

    A build with the book's own parameters fails if the verdict is not the expected one.
    """
    _record(id, statement, "holds" if holds else "fails", evidence, expected)


def uncheckable(id: str, statement: str, needs: str) -> None:
    """Record a claim that cannot be checked here, with what a reader would need to check it."""
    _record(id, statement, "uncheckable", needs, "uncheckable")


def notice(sentence: str) -> None:
    """Say that this page was not made in the usual way. The build's summary repeats it."""
    show(HTML.notice(sentence), as_text(sentence), {"kind": "notice", "text": as_text(sentence)})


def _record(id: str, statement: str, verdict: str, evidence: str, expected: str) -> None:
    body = HTML.claim(statement, evidence)
    record = {"kind": "claim", "id": id, "verdict": verdict, "expected": expected, "html": body}
    record |= {"statement": as_text(statement), "evidence": as_text(evidence)}
    title = "Claim is uncheckable" if verdict == "uncheckable" else f"Claim {verdict}"
    show(HTML.box(verdict, title, id, body), f"{id} {verdict}: {as_text(evidence)}", record)
