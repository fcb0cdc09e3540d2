"""The six metrics over seeds. A time that never ended is counted, and never dropped."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from fidelity.metrics import Scores, Trace, describe_time, score
from fidelity.metrics.protocol import Time
from fidelity.statistics.intervals import Interval, interval


@dataclass(frozen=True)
class Times:
    """One time for each shift of each seed."""

    by_seed: list[list[Time]]

    @property
    def pooled(self) -> list[Time]:
        return [time for times in self.by_seed for time in times]

    @property
    def censored(self) -> int:
        return sum(time.censored for time in self.pooled)

    @property
    def all_censored(self) -> bool:
        return self.censored == len(self.pooled)

    @property
    def tally(self) -> str:
        """How many are censored: "2 of 15"."""
        return f"{self.censored} of {len(self.pooled)}"

    @property
    def seed_means(self) -> list[float]:
        """Each seed's mean over its shifts. It is a lower bound if any of them is censored."""
        return [statistics.fmean(time.steps for time in times) for times in self.by_seed]

    @property
    def shown(self) -> Interval | str:
        """The mean for a table, beside `tally`. If no time ended there is no mean to show."""
        if not self.pooled:
            return "no shift"
        if self.all_censored:
            return describe_time(None, min(time.steps for time in self.pooled))
        return interval(self.seed_means)


@dataclass(frozen=True)
class Summary:
    """Each seed gives one mean over its configurations or shifts, and the seeds are the sample."""

    reward: Interval | None
    forgetting: Interval | None
    stability: Interval | None
    gap: Interval | None
    adaptation: Times
    recovery: Times
    never_positive: int
    """How many windows had no running mean above zero."""


def summarise(traces: Sequence[Trace], **conventions: Any) -> Summary:
    """Score one trace from each seed. The keyword arguments are those of `score`."""
    scored = [score(trace, **conventions) for trace in traces]
    labels = [scores.per_regime.values() for scores in scored]
    return Summary(
        reward=_over_seeds([x.per_configuration_reward for x in each] for each in labels),
        forgetting=_over_seeds(map(_forgetting_by_origin, traces, scored)),
        stability=_over_seeds([x.stability.pooled for x in each] for each in labels),
        gap=_over_seeds([x.performance_gap for x in each] for each in labels),
        adaptation=Times([scores.adaptations for scores in scored]),
        recovery=Times([scores.recoveries for scores in scored]),
        never_positive=sum(shift.never_positive for each in scored for shift in each.shifts),
    )


def time_ratio(changed: Times, reference: Times) -> Interval | None:
    """The geometric mean, over paired seeds, of one mean time divided by another.

    It is None if either side has no time that ended, since that would only compare windows.
    """
    if changed.all_censored or reference.all_censored:
        return None
    pairs = zip(changed.seed_means, reference.seed_means, strict=True)
    logs = interval(math.log(a / b) for a, b in pairs)
    low, high = (None if end is None else math.exp(end) for end in (logs.low, logs.high))
    return Interval(math.exp(logs.mean), low, high, logs.seeds)


def _forgetting_by_origin(trace: Trace, scores: Scores) -> Iterable[float | None]:
    """A revisit and its origin report the same number, which must count once."""
    return {trace.origins.get(k, k): v.forgetting for k, v in scores.per_regime.items()}.values()


def _over_seeds(by_seed: Iterable[Iterable[float | None]]) -> Interval | None:
    present = [[value for value in values if value is not None] for values in by_seed]
    return interval(map(statistics.fmean, present)) if all(present) else None
