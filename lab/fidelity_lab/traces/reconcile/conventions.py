"""A trace's metrics under every convention in the book."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from fidelity.errors import notify
from fidelity.metrics import Trace, gap_tail, score, score_earlier, settled_tail
from fidelity.metrics.exact import ExactSums
from fidelity_lab.traces.reconcile.measurements import (
    METRICS,
    TIMES,
    Measurement,
    earlier_measurements,
    measurements,
    visit_names,
)
from fidelity_lab.traces.reconcile.traces_and_bounds import Bound, Subject, open_subject

PROTOCOL = "the protocol"
JOINED = " + "
PUBLISHED, REPORTED, RECONSTRUCTED = "published", "reported", "reconstructed"
# The notes put the original's default bound at about this many times the corrected one.
OVERSTATED = 3

Group = tuple[str, str, Iterable[Measurement]]
Bounds = dict[str, float]
Choice = tuple[str, str]  # a name, empty for the default, and its provenance
NamedBounds = tuple[str, str, Bounds]


def every_convention(
    source: Any,
    upper_bound: Bound = None,
    tail_fraction: float = 0.2,
    earlier: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """A row for each run, convention, metric and place, with its value and its provenance.

    The source is a path, a DataFrame, a dict of arrays, or one or several traces or runs.
    `earlier` holds fields of `EarlierConventions`. A time that did not end has `censored_at`.
    Times count rows, and `file_steps` gives each in the trace's own steps.
    """
    subject = open_subject(source, upper_bound)
    if len(windows := subject.windows) == 1:
        notify("The post_shift window was left out: there are too many rows and shifts.")
    rows = [
        (run, convention, provenance, *row)
        for run, trace in subject.traces.items()
        for convention, provenance, found in (
            *_levels(trace, _named_bounds(subject, trace), tail_fraction),
            *_times(trace, _named_bounds(subject, trace), windows),
            *_earlier(trace, windows, earlier or {}),
        )
        for row in found
    ]
    frame = pd.DataFrame(rows, columns=["run", "convention", "provenance", *Measurement._fields])
    frame = frame.astype({"value": float, "censored_at": float, "file_steps": float})
    order = {metric: position for position, metric in enumerate(METRICS)}
    return frame.sort_values("metric", key=lambda x: x.map(order), kind="stable", ignore_index=True)


def likely_origins(trace: Trace) -> dict[str, str]:
    """Labels such as `baseline_revisit`, which name another label but were given no origin."""
    labels = dict.fromkeys(visit.label for visit in trace.occurrences)
    stems = {x: re.sub(r"(?i)[\W_]*(revisit|return|again)[\W_]*\d*$", "", x) for x in labels}
    return {x: s for x, s in stems.items() if s != x and s in labels and x not in trace.origins}


def _named_bounds(subject: Subject, trace: Trace) -> list[NamedBounds]:
    """The bound in use, and then one that is too high as the original's default was."""
    if not (bounds := subject.bounds_in(trace)):
        return []
    if subject.nominal:
        return [("", PUBLISHED, bounds), ("nominal bound", RECONSTRUCTED, subject.nominal)]
    higher = {label: OVERSTATED * bound for label, bound in bounds.items()}
    return [("", PUBLISHED, bounds), (f"{OVERSTATED} × bound", RECONSTRUCTED, higher)]


def _only(rows: Iterable[Measurement], *metrics: str) -> list[Measurement]:
    return [row for row in rows if row.metric in metrics]


def _levels(trace: Trace, named_bounds: list[NamedBounds], fraction: float) -> Iterator[Group]:
    yield from _levels_of(trace, ("", PUBLISHED), named_bounds, fraction)
    lengths = [stop - start for _, start, stop in trace.occurrences]
    for name, provenance, labels, origins in _labellings(trace):
        by_row = np.repeat(np.array(labels, dtype=object), lengths)
        pairs = list(zip(labels, trace.occurrences, strict=True))[::-1]  # so that the first wins
        renamed = [
            (kind, basis, {new: bounds[old.label] for new, old in pairs if old.label in bounds})
            for kind, basis, bounds in named_bounds
        ]
        relabelled = Trace(trace.rewards, by_row, origins=origins)
        yield from _levels_of(relabelled, (name, provenance), renamed, fraction)


def _levels_of(
    trace: Trace, labelling: Choice, named_bounds: list[NamedBounds], fraction: float
) -> Iterator[Group]:
    """What one labelling gives, under each tail and bound."""
    scores, sums = score(trace, tail_fraction=fraction), ExactSums(trace.rewards)
    rows = list(measurements(trace, scores))
    yield *_combined(labelling), _only(rows, "reward", "forgetting", "stability", "settled")
    visits = list(zip(visit_names(trace), trace.occurrences, strict=True))
    if not labelling[0]:
        yield PROTOCOL, PUBLISHED, _only(rows, "zero_shot")
        variances = {k: iter(x.stability.per_segment) for k, x in scores.per_regime.items()}
        alone = [Measurement("stability", name, next(variances[x.label])) for name, x in visits]
        yield "one visit alone", PUBLISHED, alone

    def first_tails(rule: Callable[[int, float], int]) -> dict[str, float]:
        firsts = (visit for name, visit in visits if name == visit.label)
        return {
            x: sums.mean(stop - rule(stop - start, fraction), stop) for x, start, stop in firsts
        }

    tails = {
        ("", PUBLISHED): first_tails(gap_tail),
        ("tail rounded up", RECONSTRUCTED): first_tails(settled_tail),
        ("bound less settled reward", RECONSTRUCTED): {
            label: each.settled_reward for label, each in scores.per_regime.items()
        },
    }
    if not named_bounds and not labelling[0]:
        yield PROTOCOL, PUBLISHED, _only(rows, "gap")
    for name, provenance, bounds in named_bounds:
        for tail, ends in tails.items():
            gaps = [
                Measurement("gap", label, bounds[label] - end if label in bounds else None)
                for label, end in ends.items()
            ]
            yield *_combined(labelling, tail, (name, provenance)), gaps


def _combined(*choices: Choice) -> Choice:
    """Several choices as one convention, which is as doubtful as the most doubtful of them."""
    ours = any(provenance == RECONSTRUCTED for _, provenance in choices)
    name = JOINED.join(name for name, _ in choices if name)
    return name or PROTOCOL, RECONSTRUCTED if ours else PUBLISHED


def _labellings(trace: Trace) -> Iterator[tuple[str, str, list[str], dict[str, str]]]:
    """The other ways to label this trace's revisits: a label an occurrence, and the origins."""
    labels, likely = [visit.label for visit in trace.occurrences], likely_origins(trace)
    origins = trace.origins | likely
    if likely:
        yield "origin taken from the label's name", RECONSTRUCTED, labels, origins
    if origins:
        shared = [origins.get(label, label) for label in labels]
        yield "revisit under its origin's label", PUBLISHED, shared, {}
    if trace.origins or len(set(labels)) < len(labels):
        yield "revisit as a new configuration", PUBLISHED, visit_names(trace), {}


def _times(
    trace: Trace, named_bounds: list[NamedBounds], windows: tuple[str, ...]
) -> Iterator[Group]:
    anchors: list[tuple[str, str, str, Bounds | None]] = [("segment", "", PUBLISHED, None)]
    for name, provenance, bounds in named_bounds:
        if all(visit.label in bounds for visit in trace.occurrences[1:]):
            anchors.append(("ceiling", name and f", {name}", provenance, bounds))
    for anchor, suffix, provenance, bound in anchors:
        for window in windows:
            scores = score(trace, anchor=anchor, window=window, upper_bound=bound)
            name = f"{anchor} anchor, {window} window{suffix}"
            times = _only(measurements(trace, scores), *TIMES)
            yield name, provenance, times
            yield f"{name}{JOINED}counted from 0", RECONSTRUCTED, _from_zero(times)


def _from_zero(times: list[Measurement]) -> list[Measurement]:
    """The protocol calls the first row after a shift 1, and a port may call it 0."""
    return [
        x if x.censored_at or x.value is None else Measurement(x.metric, x.place, x.value - 1)
        for x in times
    ]


def _earlier(trace: Trace, windows: tuple[str, ...], given: Mapping[str, Any]) -> Iterator[Group]:
    for window in windows:
        scores = score_earlier(trace, **{**given, "window": window})
        rows = list(earlier_measurements(trace, scores))
        if window == "segment":
            # Forgetting's sign is reported. The others rest on constants that we had to choose.
            yield "earlier metrics", REPORTED, _only(rows, "forgetting")
            yield "earlier metrics", RECONSTRUCTED, _only(rows, "stability")
        yield f"earlier metrics, {window} window", RECONSTRUCTED, _only(rows, *TIMES)
