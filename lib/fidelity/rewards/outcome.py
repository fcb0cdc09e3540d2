"""What a signal is, and the benchmark's own outcome and signals, which the ticket task supplies."""

import functools
from collections.abc import Callable
from operator import attrgetter
from typing import Any, NamedTuple

SEVERITIES = {
    "permission_denied": 1.0,
    "dependency_failure": 1.0,
    "data_corruption": 0.8,
    "missing_data": 0.7,
    "invalid_state": 0.6,
    "rate_limit": 0.4,
    "format_change": 0.35,
    "partial_data": 0.3,
    "stale_data": 0.2,
    "duplicate_data": 0.15,
    "timing_issue": 0.1,
}
"""The severity of each kind of failure (published, source B)."""
UNKNOWN_SEVERITY = 0.5


class Outcome(NamedTuple):
    """The raw facts of one step, from which any specification can compute its reward."""

    failures: tuple[str, ...] = ()
    verified_before: float = 0.0
    verified_after: float = 0.0
    parsed: bool = True
    invalid: bool = False
    step_cost: float = 0.0
    backlog: float = 0.0  # as a fraction of the most that the queue holds
    episode_end: bool = False
    planned_cost: float = 0.0
    actual_cost: float = 0.0
    units: float = 0.0
    capacity: float = 1.0
    resolved: bool = False
    priority_met: bool = False
    on_time: bool = False
    reopened: bool = False


def failure(outcome: Outcome) -> float:
    """Minus the summed severity of the failures raised in the step."""
    return -sum(SEVERITIES.get(kind, UNKNOWN_SEVERITY) for kind in outcome.failures)


def ledger(outcome: Outcome) -> float:
    """The fraction of the planned cost that was saved."""
    return 1 - outcome.actual_cost / outcome.planned_cost if outcome.planned_cost else 0.0


def throughput(outcome: Outcome) -> float:
    """Units done, as a fraction of capacity."""
    return outcome.units / outcome.capacity if outcome.capacity else 0.0


def verification_progress(outcome: Outcome) -> float:
    """The rise in the fraction of verifier checks passed."""
    return max(0.0, outcome.verified_after - outcome.verified_before)


class Signal(NamedTuple):
    """A way to measure a step, and the range that a term clips it to unless it sets its own."""

    measure: Callable[[Any], float]
    low: float
    high: float
    once_an_episode: bool = False  # a whole episode's values sum to `high` at most


def penalty(field: str, low: float = -1) -> Signal:
    """The signal that is minus one of an outcome's fields."""
    return Signal(functools.partial(_minus, field), low, 0)


def _minus(field: str, outcome: Any) -> float:
    return -float(getattr(outcome, field))


SIGNALS = {
    "failure": Signal(failure, -float("inf"), 0),
    "ledger": Signal(ledger, -1, 1),
    "throughput": Signal(throughput, 0, 1),
    "verification_progress": Signal(verification_progress, 0, 1, once_an_episode=True),
    "verified": Signal(attrgetter("verified_after"), 0, 1),
    "resolution": Signal(attrgetter("resolved"), 0, 1, once_an_episode=True),
    "priority": Signal(attrgetter("priority_met"), 0, 1, once_an_episode=True),
    "timeliness": Signal(attrgetter("on_time"), 0, 1, once_an_episode=True),
    "invalid_action": penalty("invalid"),
    "reopening": penalty("reopened"),
    "step_cost": penalty("step_cost", -float("inf")),
    "backlog": penalty("backlog"),
}
