"""An audit's results in words and tables."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

import pandas as pd

from fidelity.statistics import Interval, Judged, paired_difference
from fidelity.statistics.audits import BEYOND, CANNOT_TELL, NOT_ZERO, WITHIN
from fidelity_lab.book.page.claims import finding
from fidelity_lab.book.page.findings import Stated, effects
from fidelity_lab.book.page.text import about_runs, count, listed, plain, table
from fidelity_lab.experiments.audit import Row, TaskAudit
from fidelity_lab.experiments.dials import DIALS, Point
from fidelity_lab.experiments.run_metrics import METRICS

Audits = Mapping[str, TaskAudit]
_HEADINGS = {
    "reward": "Reward",
    "forgetting": "Forgetting",
    "gap": "Gap",
    "stability": "Stability × 1000",
    "adaptation": "Adaptation",
    "recovery": "Recovery",
}


def about_audits(audits: Audits, rows: Sequence[str]) -> str:
    """Where the runs behind these rows came from, and how many they are."""
    places = defaultdict(list)
    for task, each in audits.items():
        for row in (each.rows[name] for name in rows if name in each.rows):
            label = plain(f"{row.label} on {task}" if len(audits) > 1 else row.label)
            places[about_runs(row.reference, bands=False)].append(label)
    usual, *others = sorted(places, key=lambda said: -len(places[said]))
    return " ".join([usual, *(f"For {listed(places[said])}, {said}" for said in others)])


def by_verdict(subject: str, what: str, places: Mapping[str, Judged], word: str = "on") -> str:
    """One sentence for the same change in several places, with the clearest verdicts first."""
    groups = defaultdict(list)
    for place, judged in places.items():
        verb = "raises" if judged.difference.mean > 0 else "lowers"
        said = {
            BEYOND: (0, f"{verb} {{}} by more than the margin"),
            NOT_ZERO: (1, f"{verb} {{}} by an unsettled amount"),
            WITHIN: (2, "moves {} by less than the margin"),
            CANNOT_TELL: (3, "may or may not move {}"),
        }
        groups[
            (2, "leaves {} exactly as it was") if judged.identical else said[judged.verdict]
        ].append(place)
    clauses = [
        f"{words.format('it' if number else what)} {word} {listed(names)}"
        for number, ((_, words), names) in enumerate(sorted(groups.items()))
    ]
    return f"{subject} {'; '.join(clauses)}."


def audit_finding(audits: Audits, name: str, subject: str) -> None:
    """Record one row of the audit on each task that has it, and its retuned twin if it has one."""
    tasks = [task for task, each in audits.items() if name in each.rows]
    if not tasks:
        return
    twin = f"{name}-retuned"
    retuned = any(twin in audits[task].rows for task in tasks)
    stated = [
        Stated(
            f"audit-{key}" + f"-{task.replace(':', '-')}" * (task != tasks[0]),
            f"{subject}, with both sides retuned," if key == twin else subject,
            audits[task].judged[key],
            audits[task].rows[key].reference,
            METRICS[audits[task].rows[key].metric].name,
            [task, *["retuned" if key == twin else "as it is"] * retuned],
        )
        for task in tasks
        for key in (name, twin)
        if key in audits[task].rows
    ]
    sentence = by_verdict(
        subject, stated[0].what, {plain(x): audits[x].judged[name] for x in tasks}
    )
    method = f"Each is a change in {listed(list(dict.fromkeys(x.what for x in stated)), 'or')}. "
    effects(
        sentence,
        ["Task", *["Tuning"] * retuned],
        stated,
        method + about_audits(audits, [name, twin]),
    )


def six_metrics(task: str, found: TaskAudit, name: str) -> None:
    """A table of what each of a task's comparisons does to all six metrics."""

    def change(row: Row, metric: str) -> Interval | None:
        measure, scale = METRICS[metric].measure, 1000 if metric == "stability" else 1
        sides = [[measure(run) for run in runs] for runs in (row.changed, row.reference)]
        if any(None in side for side in sides):
            return None
        return paired_difference(*([scale * x for x in side] for side in sides))

    rows = [
        {"Comparison": row.label} | {title: change(row, x) for x, title in _HEADINGS.items()}
        for row in found.rows.values()
    ]
    table(
        pd.DataFrame(rows),
        name,
        caption=f"The change in each metric on {plain(task)}, with uncorrected 95% intervals. "
        "Times are in steps, and one that never ended counts at its window's length. "
        + about_audits({task: found}, list(found.rows)),
        formats=dict.fromkeys(_HEADINGS.values(), "+.3f")
        | {"Stability × 1000": "+.2f", "Adaptation": "+.1f", "Recovery": "+.1f"},
    )


def dial_finding(name: str, points: Sequence[Point], subject: str, dial: str) -> None:
    """Record each point of a dial's curve. `dial` is its name in a sentence."""
    what, settings = METRICS[DIALS[name].metric].name, points[0].reference[0].settings
    stated = [
        Stated(
            f"dial-{name}-{x.value:g}".replace(".", "_"),  # the theme reads an anchor as CSS
            f"With {dial} at {x.value:g}, {subject[0].lower()}{subject[1:]}",
            *(x.judged, x.reference, what, [f"{x.value:g}"]),
        )
        for x in points
    ]
    effects(
        by_verdict(subject, what, {f"{x.value:g}": x.judged for x in points}, f"with {dial} at"),
        [DIALS[name].label],
        stated,
        f"On {settings.environment}, with the {settings.schedule} schedule and "
        f"{count(settings.steps_per_configuration, 'step')} a configuration. The margin, "
        f"{points[0].judged.margin:g}, is the same at each point. "
        + about_runs(points[0].reference, bands=False),
    )


def dial_rule(
    curves: Mapping[str, Sequence[Point]],
    name: str,
    dial: str,
    sign: int,
    where: Callable[[float], bool],
    advice: str,
) -> None:
    """End a curve in its advice, if the effect that it expects shows up where it expects it."""
    points = curves[name]
    shown = [x for x in points if x.judged.verdict in (BEYOND, NOT_ZERO)]
    expected = [x for x in shown if where(x.value) and sign * x.judged.difference.mean > 0]
    others = [x for x in shown if x.value not in [each.value for each in expected]]

    def seen(these: list[Point]) -> str:
        said: list[str] = []
        for verdict, words in [(BEYOND, "passed the margin"), (NOT_ZERO, "was of unsettled size")]:
            its = [x for x in these if x.judged.verdict == verdict]
            figures = [f"{x.value:g} ({x.judged.difference.mean:+.3f})" for x in its]
            said += [f"{words} {'at' if said else f'with {dial} at'} {listed(figures)}"] * bool(its)
        return ", and ".join(said)

    span = f"with {dial} from {points[0].value:g} to {points[-1].value:g}"
    if expected:
        said = f"{advice} The effect {seen(expected)}."
    elif all(x.judged.verdict == WITHIN for x in points):
        said = f"We found no effect as large as the margin, {span}."
    else:
        kind = f"{'rise' if sign > 0 else 'fall'} where we expected one" if others else "effect"
        said = f"We found no {kind}, {span}."
        said += " Some intervals are too wide to rule one out." * any(
            x.judged.verdict == CANNOT_TELL for x in points
        )
    if others:
        said += f" A change that we did not predict {seen(others)}."
    finding(f"rule-{name}", f"**Rule.** {said}", brief=said.replace("`", ""))
