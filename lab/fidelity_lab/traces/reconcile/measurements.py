"""Scores as tidy rows, and what can be said of one metric over several runs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pandas as pd

from fidelity.metrics import EarlierScores, Scores, Trace, describe_time
from fidelity.statistics import Interval, interval

TIMES = ("adaptation", "recovery")
METRICS = ("reward", "forgetting", "stability", "gap", *TIMES, "settled", "zero_shot")


class Measurement(NamedTuple):
    metric: str
    place: str
    """A configuration's label. For a shift, the visit that it opens."""
    value: float | None
    censored_at: int | None = None
    """The window's length, if a time did not end within it."""


def visit_names(trace: Trace) -> list[str]:
    """A name for each occurrence that is the same in every run of a schedule."""
    seen: Counter[str] = Counter()
    names = []
    for label, _, _ in trace.occurrences:
        seen[label] += 1
        names.append(label if seen[label] == 1 else f"{label}, visit {seen[label]}")
    return names


def measurements(trace: Trace, scores: Scores) -> Iterator[Measurement]:
    for label, each in scores.per_regime.items():
        yield Measurement("reward", label, each.per_configuration_reward)
        yield Measurement("forgetting", label, each.forgetting)
        yield Measurement("stability", label, each.stability.pooled)
        yield Measurement("gap", label, each.performance_gap)
        yield Measurement("settled", label, each.settled_reward)
    for place, shift, adaptation, recovery in zip(
        visit_names(trace)[1:], scores.shifts, scores.adaptations, scores.recoveries, strict=True
    ):
        yield Measurement("adaptation", place, shift.adaptation_speed, adaptation.censored_at)
        yield Measurement("recovery", place, shift.recovery_time, recovery.censored_at)
        yield Measurement("zero_shot", place, shift.zero_shot_reward)


def earlier_measurements(trace: Trace, scores: EarlierScores) -> Iterator[Measurement]:
    for label, each in scores.per_regime.items():
        yield Measurement("forgetting", label, each.forgetting)
        yield Measurement("stability", label, each.stability)
    for place, shift in zip(visit_names(trace)[1:], scores.shifts, strict=True):
        for metric, steps in zip(TIMES, (shift.adaptation_speed, shift.recovery_time), strict=True):
            yield Measurement(metric, place, steps, shift.window_length if steps is None else None)


class OverRuns(NamedTuple):
    """One metric at one place, over the runs that have it."""

    interval: Interval | None
    """A censored time counts here as its window's length."""
    censored: int
    cell: Interval | float | str | None
    """As a table shows it. A mean over censored times is only a lower limit, and says so."""


def over_runs(rows: Sequence[Measurement]) -> OverRuns:
    """Summarise one measurement from each run: rows of `every_convention` will do."""
    caps = [int(row.censored_at) for row in rows if not pd.isna(row.censored_at)]  # type: ignore[arg-type]
    values = [row.value if pd.isna(row.censored_at) else row.censored_at for row in rows]
    known = [value for value in values if value is not None and not pd.isna(value)]
    if not known:
        return OverRuns(None, 0, None)
    found, runs = interval(known), len(known)
    cell: Interval | float | str = found
    if len(caps) == runs and len(set(caps)) == 1:
        never_positive = not any(pd.isna(row.value) for row in rows)
        cell = f"{caps[0]} (never positive)" if never_positive else describe_time(None, caps[0])
        cell += f" (all {runs})" if runs > 1 else ""
    elif caps:
        cell = f"at least {found.mean:.1f} ({len(caps)} of {runs} censored)"
    elif runs == 1:
        cell = int(known[0]) if rows[0].metric in TIMES else known[0]
    return OverRuns(found, len(caps), cell)
