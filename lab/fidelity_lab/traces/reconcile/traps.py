"""The ways in which a particular trace makes a metric misleading."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from fidelity.metrics import Trace, gap_tail, score, settled_tail
from fidelity.metrics.exact import ExactSums
from fidelity.metrics.formulas import ceiling_adaptation
from fidelity_lab.traces.reconcile.conventions import likely_origins
from fidelity_lab.traces.reconcile.measurements import visit_names
from fidelity_lab.traces.reconcile.traces_and_bounds import Bound, open_subject

CONSEQUENCES = {
    "rewards never positive": "No running mean rises above zero, so the segment anchor gives the "
    "window's length as the adaptation time. That looks like a policy that never adapted, however "
    "much it improved.",
    "a ceiling never approached": "No running mean reaches half the bound during the visit, so the "
    "ceiling anchor cannot tell this policy from any other that falls short. Its time is censored, "
    "or under the post_shift window is supplied by a later configuration.",
    "a bound that is not positive": "Half of such a bound is no lower than the bound, so the "
    "ceiling anchor means nothing.",
    "a bound that is exceeded": "A visit's mean reward is over the bound. The bound is too low, "
    "or belongs to another reward.",
    "no bound": "Without one there is no gap and no ceiling anchor.",
    "tails that differ": "The gap and the settled reward average different numbers of steps, so "
    "the bound less the settled reward is not the gap.",
    "no revisit": "No configuration comes back, so forgetting does not exist. A forgetting of 0 "
    "from elsewhere may stand for that.",
    "a revisit with no origin": "The label reads like a revisit, but no origin says so, and the "
    "protocol takes it for a new configuration. Add an origin column, or give the revisit its "
    "first label.",
    "a third visit": "Forgetting compares the first two visits, so what happens on later ones does "
    "not show in it.",
    "visits of one row": "Most visits have a single row, as in a table of means. One row has no "
    "variance and no course, so stability and the times say nothing. They need a row for each step "
    "or episode.",
    "a revisit under the same label": "Reward, stability and the settled reward pool the visits, "
    "while the gap sees only the first.",
    "no shift": "There is one configuration, so adaptation and recovery do not exist.",
    "runs on different schedules": "The runs do not all meet the same configurations for the same "
    "numbers of steps. Each mean is over the runs that have its place.",
}


class Trap(NamedTuple):
    """A property of the runs that a reader of their metrics needs to know."""

    name: str
    consequence: str
    places: list[str]
    """The configurations or visits where it applies. Empty if it is about a whole trace."""
    runs: list[str]


def find_traps(source: Any, upper_bound: Bound = None, tail_fraction: float = 0.2) -> list[Trap]:
    """The traps that apply to a source, which is anything that `every_convention` takes."""
    subject = open_subject(source, upper_bound)
    found: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for run, trace in subject.traces.items():
        for name, place in _in_trace(trace, subject.bounds, tail_fraction):
            found[name].append((place, run))
    if len({tuple(trace.occurrences) for trace in subject.traces.values()}) > 1:
        found["runs on different schedules"] = [("", run) for run in subject.traces]
    return [
        Trap(
            name,
            consequence,
            list(dict.fromkeys(place for place, _ in found[name] if place)),
            list(dict.fromkeys(run for _, run in found[name])),
        )
        for name, consequence in CONSEQUENCES.items()
        if name in found
    ]


def in_labels(trace: Trace) -> Iterator[tuple[str, str]]:
    """The traps that the labels alone set, each with its place."""
    for label in likely_origins(trace):
        yield "a revisit with no origin", label
    origins = (trace.origins.get(label, label) for label, _, _ in trace.occurrences)
    for origin, visits in Counter(origin for origin, _ in itertools.groupby(origins)).items():
        if visits > 2:
            yield "a third visit", origin
    single = sum(stop - start == 1 for _, start, stop in trace.occurrences)
    if 2 * single > len(trace.occurrences) > 1:
        yield "visits of one row", ""


def _in_trace(trace: Trace, bounds: dict[str, float], fraction: float) -> Iterator[tuple[str, str]]:
    scores, sums = score(trace, tail_fraction=fraction), ExactSums(trace.rewards)
    names = visit_names(trace)
    for place, shift in zip(names[1:], scores.shifts, strict=True):
        if shift.never_positive:
            yield "rewards never positive", place
    for place, (label, start, stop) in zip(names, trace.occurrences, strict=True):
        if place != label:
            yield "a revisit under the same label", label
        elif gap_tail(stop - start, fraction) != settled_tail(stop - start, fraction):
            yield "tails that differ", label
        if (bound := bounds.get(label)) is None:
            yield "no bound", label if bounds else ""
            continue
        if sums.mean(start, stop) > bound:
            yield "a bound that is exceeded", place
        if bound <= 0:
            yield "a bound that is not positive", label
        elif start and ceiling_adaptation(sums.running_means(start, stop), bound) is None:
            yield "a ceiling never approached", place
    yield from in_labels(trace)
    if all(each.forgetting is None for each in scores.per_regime.values()):
        yield "no revisit", ""
    if not scores.shifts:
        yield "no shift", ""
