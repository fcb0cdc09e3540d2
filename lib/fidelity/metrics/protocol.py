"""Scoring a whole trace by the benchmark's metric protocol (published, source B)."""

import statistics
from collections import defaultdict
from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from fidelity.errors import UserError, unknown_name
from fidelity.inputs import Checked, validate
from fidelity.metrics import formulas
from fidelity.metrics.exact import ExactSums
from fidelity.metrics.trace import Occurrence, Trace


class AdaptationWindow(StrEnum):
    """The rows in which adaptation and recovery are sought."""

    SEGMENT = "segment"
    POST_SHIFT = "post_shift"


class Conventions(Checked):
    """The choices that the protocol leaves open. `score` takes them by name."""

    anchor: Literal["segment", "ceiling"] = "segment"
    """What adaptation and recovery aim at: the window's own rewards, or the bound."""
    window: AdaptationWindow = AdaptationWindow.SEGMENT
    """Whether a shift's window ends with its configuration or with the trace."""
    upper_bound: float | dict[str, float] | None = None
    """The best mean reward: one number, or one for each configuration."""
    alpha: float | None = Field(default=None, ge=0)
    """The fraction to reach; 0.9 under the segment anchor and 0.5 under the ceiling."""
    epsilon: float | None = Field(default=None, ge=0)
    """The ceiling anchor's recovery band; half the bound unless given."""
    tail_fraction: float = Field(default=0.2, ge=0, le=1)
    """The final part of an occurrence that the gap and the settled reward average."""
    gamma: float = Field(default=0.99, ge=0, le=1)
    """The discount of the cumulative reward."""
    zero_shot_window: int = Field(default=10, ge=1)
    """How many rows from a shift the zero-shot reward averages."""


@dataclass(frozen=True)
class Stability:
    per_segment: list[float | None]
    pooled: float | None


@dataclass(frozen=True)
class ConfigurationScores:
    """The metrics of one label. A value that does not exist is None."""

    per_configuration_reward: float
    forgetting: float | None
    stability: Stability
    performance_gap: float | None
    settled_reward: float


@dataclass(frozen=True)
class ShiftScores:
    """The metrics of one shift. A time of None is censored at `window_length`."""

    shift_step: int
    to: str
    adaptation_speed: int | None
    recovery_time: int | None
    zero_shot_reward: float
    window_length: int
    never_positive: bool
    """No running mean is above zero, so the segment anchor reports the window's length."""


class Time(NamedTuple):
    """One adaptation or recovery. If it is censored, `steps` is its window's length."""

    steps: int
    censored: bool

    @classmethod
    def within(cls, steps: int | None, window_length: int) -> "Time":
        return cls(window_length, True) if steps is None else cls(steps, False)

    @property
    def censored_at(self) -> int | None:
        return self.steps if self.censored else None


def describe_time(steps: int | None, window_length: int) -> str:
    """An adaptation or recovery time as tables show it, with None as censored."""
    if steps is not None:
        return str(steps)
    return f"not in {window_length} step{'s' * (window_length != 1)}"


@dataclass(frozen=True)
class Scores:
    """Everything that the protocol says of a trace, and the conventions under which it does."""

    cumulative_reward: float
    undiscounted_reward: float
    per_regime: dict[str, ConfigurationScores]
    shifts: list[ShiftScores]
    shift_boundaries: list[tuple[int, str, str]]
    settings: Conventions

    @property
    def adaptations(self) -> list[Time]:
        """One for each shift. The cap for rewards that are never positive counts as censored."""
        capped = self.settings.anchor == "segment"
        return [
            Time.within(
                None if capped and x.never_positive else x.adaptation_speed, x.window_length
            )
            for x in self.shifts
        ]

    @property
    def recoveries(self) -> list[Time]:
        """One for each shift."""
        return [Time.within(x.recovery_time, x.window_length) for x in self.shifts]

    def to_dict(self) -> dict[str, Any]:
        """Plain data for JSON, under the key names of the benchmark's own code."""
        return asdict(self) | {
            "shift_boundaries": [list(boundary) for boundary in self.shift_boundaries],
            "settings": self.settings.model_dump(mode="json"),
        }


def score(trace: Trace, **conventions: Any) -> Scores:
    """Score a trace. The keyword arguments are the fields of `Conventions`."""
    chosen = validate(Conventions, conventions)
    if chosen.alpha is None:
        alpha = formulas.SEGMENT_ALPHA if chosen.anchor == "segment" else formulas.CEILING_ALPHA
        chosen = chosen.model_copy(update={"alpha": alpha})
    sums = ExactSums(trace.rewards)
    by_label: dict[str, list[Occurrence]] = defaultdict(list)
    for occurrence in trace.occurrences:
        by_label[occurrence.label].append(occurrence)
    bounds = _bounds(trace, list(by_label), chosen)
    forgotten = forgetting(trace, sums)
    per_regime = {
        label: ConfigurationScores(
            sums.pooled_mean([(visit.start, visit.stop) for visit in visits]),
            forgotten.get(trace.origins.get(label, label)),
            _stability(trace, visits),
            performance_gap(sums, visits, bounds[label], chosen.tail_fraction),
            settled_reward(sums, visits, chosen.tail_fraction),
        )
        for label, visits in by_label.items()
    }
    opened = trace.occurrences[1:]
    return Scores(
        formulas.discounted_return(trace.rewards, chosen.gamma),
        sums.total(),
        per_regime,
        [_score_shift(trace, sums, visit, bounds[visit.label], chosen) for visit in opened],
        [(int(trace.steps[o.start]), trace.configurations[o.start - 1], o.label) for o in opened],
        chosen,
    )


def performance_gap(
    sums: ExactSums, visits: list[Occurrence], bound: float | None, fraction: float
) -> float | None:
    """The bound, less the mean of the first occurrence's tail."""
    if bound is None:
        return None
    _, start, stop = visits[0]
    return bound - sums.mean(stop - formulas.gap_tail(stop - start, fraction), stop)


def settled_reward(sums: ExactSums, visits: list[Occurrence], fraction: float) -> float:
    """The mean, over all occurrences, of the mean of each one's tail."""
    return statistics.mean(
        sums.mean(stop - formulas.settled_tail(stop - start, fraction), stop)
        for _, start, stop in visits
    )


def forgetting(trace: Trace, sums: ExactSums) -> dict[str, float]:
    """The first occurrence's mean less the second's, for each origin that is revisited."""
    visits: dict[str, list[list[int]]] = defaultdict(list)
    for label, start, stop in trace.occurrences:
        same_origin = visits[trace.origins.get(label, label)]
        if same_origin and same_origin[-1][1] == start:
            same_origin[-1][1] = stop  # nothing came between, so it is the same visit
        else:
            same_origin.append([start, stop])
    return {
        origin: sums.mean(*rows[0]) - sums.mean(*rows[1])
        for origin, rows in visits.items()
        if len(rows) > 1
    }


def _stability(trace: Trace, visits: list[Occurrence]) -> Stability:
    stretches = [trace.rewards[start:stop] for _, start, stop in visits]
    return Stability(
        [formulas.stability(stretch) for stretch in stretches],
        formulas.stability(np.concatenate(stretches)),
    )


def _score_shift(
    trace: Trace, sums: ExactSums, opened: Occurrence, bound: float | None, chosen: Conventions
) -> ShiftScores:
    start = opened.start
    stop = opened.stop if chosen.window is AdaptationWindow.SEGMENT else len(trace)
    means = sums.running_means(start, stop)
    assert chosen.alpha is not None
    adaptation: int | None
    if chosen.anchor == "segment":
        tail = formulas.settled_tail(stop - start, formulas.RECOVERY_TAIL_FRACTION)
        adaptation = formulas.segment_adaptation(means, chosen.alpha)
        recovery = formulas.segment_recovery(means, sums.mean(stop - tail, stop))
    else:
        assert bound is not None
        adaptation = formulas.ceiling_adaptation(means, bound, chosen.alpha)
        recovery = formulas.ceiling_recovery(means, bound, chosen.epsilon)
    return ShiftScores(
        shift_step=int(trace.steps[start]),
        to=opened.label,
        adaptation_speed=adaptation,
        recovery_time=recovery,
        zero_shot_reward=sums.mean(start, min(start + chosen.zero_shot_window, len(trace))),
        window_length=stop - start,
        never_positive=bool(means.max() <= 0),
    )


def _bounds(trace: Trace, labels: list[str], chosen: Conventions) -> dict[str, float | None]:
    """Each label's bound. A revisit without one of its own takes its origin's."""
    given = chosen.upper_bound
    bounds: dict[str, float | None]
    if isinstance(given, dict):
        bounds = {x: given.get(x, given.get(trace.origins.get(x, x))) for x in labels}
        if given and all(bound is None for bound in bounds.values()):
            raise unknown_name("configuration in upper_bound", next(iter(given)), labels)
    else:
        bounds = dict.fromkeys(labels, given)
    if chosen.anchor == "ceiling":
        for label, _, _ in trace.occurrences[1:]:
            if bounds[label] is None:
                raise UserError(
                    f"The ceiling anchor needs an upper bound, and {label!r} has none. "
                    "Give one, or use the segment anchor."
                )
    return bounds
