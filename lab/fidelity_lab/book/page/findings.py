"""Findings that are effects. Each has its numbers as data, and all are worded here, in one way."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from markupsafe import Markup

from fidelity.statistics import Contrast, Judged, mean_reward
from fidelity.statistics.audits import BEYOND, NOT_ZERO, WITHIN
from fidelity_lab.book.markup import as_text
from fidelity_lab.book.page.claims import as_latex
from fidelity_lab.book.page.output import HTML, Attachment, show
from fidelity_lab.book.page.text import about_runs, count, plain, signed
from fidelity_lab.experiments.audit import as_audited
from fidelity_lab.runs import Run


class Stated(NamedTuple):
    """One effect, with the words for what was changed and what was measured."""

    id: str
    subject: str
    """What was changed, in Markdown, as the subject of a sentence."""
    judged: Judged
    reference: Sequence[Run]
    what: str = "the mean reward"
    cells: Sequence[str] = ()
    """What tells it from the other rows of a table."""

    @property
    def sentence(self) -> str:
        """What the verdict allows us to say, without the numbers."""
        judged, margin = self.judged, f"the margin of {self.judged.margin:g}"
        moves = f"{self.subject} {'raises' if judged.difference.mean > 0 else 'lowers'} {self.what}"
        if judged.identical:
            return f"{self.subject} changes nothing: the traces are identical."
        if judged.verdict == BEYOND:
            return f"{moves} by more than {margin}."
        if judged.verdict == WITHIN:
            return f"{self.subject} moves {self.what} by less than {margin}."
        if judged.verdict == NOT_ZERO:
            return f"{moves}, but we cannot tell whether by more than {margin}."
        return f"{self.subject} has no effect on {self.what} that these seeds can show or rule out."

    @property
    def figure(self) -> str:
        return "identical" if self.judged.identical else signed(self.judged.difference)

    def as_record(self) -> dict[str, Any]:
        found, settings = self.judged.difference, self.reference[0].settings
        where = f"{settings.environment}, {settings.schedule} schedule"
        numbers = f"{signed(found)} ({where}, {count(found.seeds, 'paired seed')})"
        return {
            "kind": "finding",
            "id": self.id,
            "finding": f"{as_text(self.sentence)} The change is {numbers}.",
            "brief": f"{self.figure}: {self.judged.verdict}",
            "html": "",
            "effect": {
                "mean": found.mean,
                "low": found.low,
                "high": found.high,
                "seeds": found.seeds,
                "verdict": self.judged.verdict,
                "task": settings.environment,
                "schedule": settings.schedule,
                "steps_per_configuration": settings.steps_per_configuration,
                "measure": as_text(self.what),
                "margin": self.judged.margin,
                "recorded": self.reference[0].recorded,
            },
        }


def effect(
    id: str,
    subject: str,
    changed: Sequence[Run],
    reference: Sequence[Run],
    measure: Callable[[Run], float] = mean_reward,
    what: str = "the mean reward",
    margin: float | None = None,
) -> None:
    """Judge one paired comparison, and record it as a finding. `what` names the measure."""
    judged = as_audited(Contrast(changed, reference, measure, margin))
    stated = Stated(id, subject, judged, reference, what)
    settings = reference[0].settings
    method = (
        f"The change is {signed(judged.difference)}: *{judged.verdict}*. On "
        f"{plain(settings.environment)}, with the {plain(settings.schedule)} schedule. "
        + about_runs(reference, bands=False)
    )
    _record(HTML.claim(stated.sentence, method), stated.sentence, [stated])


def effects(sentence: str, headings: Sequence[str], rows: Sequence[Stated], method: str) -> None:
    """Record several effects that have been judged, as one sentence over a small table."""
    cells = [[*row.cells, row.figure, row.judged.verdict] for row in rows]
    header = [*headings, "Change", "Verdict"]
    body = HTML.sentence(sentence) + HTML.effects(header, cells) + HTML.method(method)
    _record(body, sentence, rows, as_latex(rows[0].id, header, cells, f"{sentence} {method}"))


def _record(
    body: Markup, sentence: str, rows: Sequence[Stated], latex: Attachment | None = None
) -> None:
    first, *rest = (row.as_record() for row in rows)
    box = HTML.box("finding", "Finding", first["id"], body, [x["id"] for x in rest], latex)
    show(box, as_text(sentence), first | {"html": body, "also": rest})
