"""Findings: outcomes of training, each shown where it is recorded and again in the ledger."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd

from fidelity.statistics import Interval, mean_reward
from fidelity.statistics.audits import BEYOND, CANNOT_TELL, NOT_ZERO, WITHIN
from fidelity_lab.book.markup import as_text
from fidelity_lab.book.page.latex import latex_table
from fidelity_lab.book.page.output import HTML, Attachment, attach, show
from fidelity_lab.book.page.text import about_seeds, count, listed, plain
from fidelity_lab.runs import Run
from fidelity_lab.store.delivery import export_csv
from fidelity_lab.tidy import effects_frame

Row = Mapping[str, Any]
"""One of `effects_frame`."""
_WORDING = {
    BEYOND: "{moves} {measure} by more than {margin}",
    NOT_ZERO: "{moves} {measure}, but we cannot tell whether by more than {margin}",
    WITHIN: "moves {measure} by less than {margin}",
    CANNOT_TELL: "has no effect on {measure} that these seeds can show or rule out",
}
_FIELDS = (
    *("mean", "low", "high", "seeds", "starts", "verdict", "task", "schedule"),
    *("steps_per_configuration", "measure", "margin", "recorded", "identical", "corrected"),
)
CORRECTED = "† The interval alone would say more. The correction for many comparisons does not."


def in_words(row: Row) -> str:
    """What a verdict allows us to say of a change, as the rest of a sentence about it."""
    if row["identical"]:
        return "changes nothing: the traces are identical"
    moves, margin = "raises" if row["mean"] > 0 else "lowers", f"the margin of {row['margin']:g}"
    return _WORDING[row["verdict"]].format(moves=moves, measure=row["measure"], margin=margin)


def in_figures(row: Row) -> str:
    """The change with its interval."""
    low, high = (row["low"], row["high"]) if row["seeds"] > 1 else (None, None)
    return f"{Interval(row['mean'], low, high, row['seeds']):+.3f}"


def finding(
    id: str,
    sentence: str,
    brief: str = "",
    numbers: Mapping[str, str] | None = None,
    method: str = "",
) -> None:
    """Record an outcome of training, as one sentence. It never fails a build.

    `numbers` makes a small table under it, of labels and formatted values, and `method` says once
    where they came from. `brief` is the result in a few words, for tables on other pages.
    """
    rows = [[label, value] for label, value in (numbers or {}).items()]
    said = [as_text(sentence), *(f"{label}: {value}." for label, value in rows), as_text(method)]
    text = " ".join(filter(None, said))
    body = HTML.finding(sentence, rows, method)
    files = [_as_latex(id, [], rows, f"{sentence} {method}")] if rows else []
    box = HTML.box("finding", "Finding", id, body, files=files)
    show(box, text, {"kind": "finding", "id": id, "finding": text, "brief": brief, "html": body})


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
    (row,) = effects_frame({id: (changed, reference)}, {what: measure}, margin).to_dict("records")
    sentence, change = f"{subject} {in_words(row)}.", f"The change is {in_figures(row)}"
    method = f"{change}: *{_verdict(row)}*. {_method([row], [])}"
    record = _as_record(id, subject, row) | {"html": (body := HTML.claim(sentence, method))}
    show(HTML.box("finding", "Finding", id, body), record["finding"], record)


def effects(frame: pd.DataFrame, ids: str | Sequence[str], subject: str, summary: str = "") -> None:
    """Show a frame of `effects_frame` as a table, and record each row as a finding.

    `subject` says what was changed, and `ids` has a name for each row. Either may be a pattern over
    the frame's columns, as in "gae-{delay:g}". A `summary` stands above the table.
    """
    rows = frame.to_dict("records")
    # The theme reads an anchor as CSS, in which a dot means something else.
    ids = [ids.format(**x).replace(".", "_") for x in rows] if isinstance(ids, str) else ids
    records = [_as_record(id, _filled(subject, x), x) for id, x in zip(ids, rows, strict=True)]
    summary = summary or f"**{subject}**"
    body, text, files = effects_table(frame, ids[0], summary)
    box = HTML.box("finding", "Finding", ids[0], body, ids[1:], files)
    show(box, text, records[0] | {"html": body, "also": records[1:]})


def effects_table(
    frame: pd.DataFrame, name: str, summary: str
) -> tuple[Any, str, list[Attachment]]:
    """As HTML, as text and as files. Beside its labels, it shows a task or measure that varies."""
    rows = frame.to_dict("records")
    first = list(frame).index("measure")
    labels = list(frame)[:first]
    labels += [x for x in ("task", "measure") if x not in labels and frame[x].nunique() > 1]
    header = [*(x if "_" in x else x[:1].upper() + x[1:] for x in labels), "Change", "Verdict"]
    cells = [[*_cells(x, labels), _shown(x), _verdict(x)] for x in rows]
    measures = frame["measure"].unique()
    method = f"Each is a change in {measures[0]}, with its 95% interval. " * (len(measures) == 1)
    method += _method(rows, labels)
    body = HTML.sentence(summary) + HTML.effects(header, cells) + HTML.method(method)
    text = pd.DataFrame(cells, columns=header).to_string(index=False)
    csv = export_csv(frame.drop(columns="by_seed"))
    files = [
        attach(f"{_file_name(name)}.csv", "text/csv", csv),
        _as_latex(name, header, cells, f"{summary} {method}"),
    ]
    return body, "\n".join([as_text(summary), text, as_text(method)]), files


def _filled(pattern: str, row: Row) -> str:
    said = pattern.format(**{k: plain(x) if isinstance(x, str) else x for k, x in row.items()})
    return (
        said if row.get("tuned", "nothing") == "nothing" else f"{said}, with {row['tuned']} tuned,"
    )


def _cells(row: Row, labels: Sequence[str]) -> list[str]:
    return [f"{row[x]:g}" if isinstance(row[x], float) else str(row[x]) for x in labels]


def _shown(row: Row) -> str:
    return "identical" if row["identical"] else in_figures(row)


def _verdict(row: Row) -> str:
    return row["verdict"] + " †" * row["corrected"]


def _method(rows: Sequence[Row], labels: Sequence[str]) -> str:
    """What the rows were measured on: once for each task, and apart for any row that differs."""
    by_task: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        seeds = about_seeds(row["seeds"], row["starts"], row["recorded"])
        how = (
            f"the {plain(row['schedule'])} schedule, "
            f"{count(row['steps_per_configuration'], 'step')} a configuration, a margin of "
            f"{row['margin']:g}, and {seeds}."
        )
        name = ", ".join(_cells(row, [x for x in labels if x != "task"]))
        by_task[row["task"]][how].append(plain(name))
    said = []
    for task, ways in by_task.items():
        usual, *others = sorted(ways, key=lambda how: -len(ways[how]))
        said += [f"On {plain(task)}: {usual}", *(f"For {listed(ways[x])}: {x}" for x in others)]
    return " ".join(said + [CORRECTED] * any(row["corrected"] for row in rows))


def _as_record(id: str, subject: str, row: Row) -> dict[str, Any]:
    where = f"{row['task']}, {row['schedule']} schedule, {count(row['seeds'], 'paired seed')}"
    change, verdict = in_figures(row), row["verdict"]
    if row["corrected"]:  # it is quoted where no note explains a dagger
        where, verdict = (f"{x}, corrected for many comparisons" for x in (where, verdict))
    fields = {name: None if row[name] != row[name] else row[name] for name in _FIELDS}  # no NaN
    return {
        "kind": "finding",
        "id": id,
        "finding": f"{as_text(subject)} {in_words(row)}. The change is {change} ({where}).",
        "brief": "identical traces" if row["identical"] else f"{change}: {verdict}",
        "html": "",
        "effect": fields,
        "by_seed": [float(x) for x in row["by_seed"]],
    }


def _file_name(id: str) -> str:
    return "finding-" + re.sub(r"[^\w-]", "-", id, flags=re.ASCII)


def _as_latex(
    id: str, header: Sequence[str], rows: Sequence[Sequence[str]], sentence: str
) -> Attachment:
    latex = latex_table(header, rows, ["left"] * len(rows[0]), as_text(sentence))
    return attach(f"{_file_name(id)}.tex", "text/plain", latex.encode())
