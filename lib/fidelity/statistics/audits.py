"""A fair audit: many paired comparisons at once, each with one of four verdicts (reconstructed)."""

import itertools
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtr

from fidelity.statistics.effects import effect, mean_reward
from fidelity.statistics.intervals import Interval, interval, require_finite
from fidelity.statistics.rankings import Ranking

BEYOND = "beyond the margin"
"""The verdict that an effect is larger than the margin."""
WITHIN = "within the margin"
"""The verdict that an effect is smaller than the margin, though it may not be zero."""
NOT_ZERO = "not zero, size unsettled"
"""The verdict that an effect is real, and may lie on either side of the margin."""
CANNOT_TELL = "cannot tell"
"""The verdict that an effect may be zero, and may be larger than the margin."""
FALSE_DISCOVERY_RATE = 0.05


class Contrast(NamedTuple):
    """Two lists of runs that share their seeds, and the one measure that will be judged."""

    changed: Sequence[Any]
    reference: Sequence[Any]
    measure: Callable[[Any], float] = mean_reward
    margin: float | None = None
    """The least change that matters. The task's own, unless given."""
    placebo: bool = False
    """Nothing of substance differs, so it shows the noise and is not counted as a test."""


class Differences(NamedTuple):
    """One contrast's differences, seed by seed. Only those that are `counted` share the rate."""

    by_seed: Sequence[float]
    margin: float
    counted: bool = True
    identical: bool = False


@dataclass(frozen=True)
class Judged:
    """A paired difference with its verdict."""

    by_seed: Sequence[float]
    margin: float
    verdict: str
    """`beyond the margin`, `within the margin`, `not zero, size unsettled` or `cannot tell`."""
    nonzero: bool
    """Whether the seeds show its sign. An effect within the margin may be real too."""
    identical: bool
    """Every pair of traces is the same, number for number."""
    counted: bool
    """Whether it was one of the tests that shared the false discovery rate."""

    @property
    def difference(self) -> Interval:
        return interval(self.by_seed)


def audit(
    contrasts: Mapping[Any, Contrast], rate: float = FALSE_DISCOVERY_RATE
) -> dict[Any, Judged]:
    """Judge all the contrasts together. Placebos and identities are left out of the count.

    Runs that end before an update can act are equal whatever was changed, so they settle nothing.
    """
    rows, too_short = {}, []
    for name, (changed, reference, measure, margin, placebo) in contrasts.items():
        found = effect(changed, reference, measure, margin)
        by_seed = [measure(a) - measure(b) for a, b in zip(changed, reference, strict=True)]
        counted = not (placebo or found.identical)
        rows[name] = Differences(by_seed, found.margin, counted, found.identical)
        if found.identical and len(reference[0].trace) <= reference[0].settings.rollout_steps:
            too_short.append(name)
    judged = judge(rows, rate)
    for name in too_short:
        judged[name] = replace(judged[name], verdict=CANNOT_TELL, identical=False)
    return judged


def judge(rows: Mapping[Any, Differences], rate: float = FALSE_DISCOVERY_RATE) -> dict[Any, Judged]:
    """Ask three questions of each row, and hold each question's false discoveries to `rate`."""
    from scipy.stats import false_discovery_control

    p = np.array([p_values(row.by_seed, row.margin) for row in rows.values()]).reshape(-1, 3)
    if (counted := np.array([row.counted for row in rows.values()], dtype=bool)).any():
        p[counted] = false_discovery_control(p[counted], axis=0)  # Benjamini and Hochberg's
    judged = {}
    for (name, row), (nonzero, beyond, within) in zip(rows.items(), p <= rate, strict=True):
        if row.identical or within:
            verdict = WITHIN
        else:
            verdict = BEYOND if beyond else NOT_ZERO if nonzero else CANNOT_TELL
        judged[name] = Judged(
            row.by_seed, row.margin, verdict, bool(nonzero), row.identical, row.counted
        )
    return judged


def p_values(by_seed: Sequence[float], margin: float) -> tuple[float, float, float]:
    """For "not zero", "beyond the margin" and "within it". Each is under 0.05 just when the 95%
    interval says so."""
    require_finite(by_seed)
    if len(by_seed) < 2:
        return 1.0, 1.0, 1.0
    size, error = abs(np.mean(by_seed)), np.std(by_seed, ddof=1) / np.sqrt(len(by_seed))
    distances = np.array([size, size - margin, margin - size]) / max(error, 1e-150)
    return tuple(np.minimum(1, 2 * stdtr(len(by_seed) - 1, -distances)))


def every_pair(
    key: Any, groups: Mapping[str, Sequence[Any]], margin: float | None = None
) -> dict[Any, Contrast]:
    """The contrasts behind one ranking, to be audited with the rest."""
    pairs = itertools.combinations(groups, 2)
    return {(key, a, b): Contrast(groups[a], groups[b], margin=margin) for a, b in pairs}


def rank_together(scores: Mapping[Any, Mapping[str, Sequence[float]]]) -> dict[Any, Ranking]:
    """Several rankings, each from every name's score by seed, under one false discovery rate."""
    rows = {}
    for key, by_name in scores.items():
        for a, b in itertools.combinations(by_name, 2):
            by_seed = np.subtract(by_name[a], by_name[b]).tolist()
            rows[key, a, b] = Differences(by_seed, margin=0, counted=any(by_seed))
    judged = judge(rows)
    return {key: audited_ranking(by_name, judged, key) for key, by_name in scores.items()}


def audited_ranking(
    scores: Mapping[str, Iterable[float]], judged: Mapping[Any, Judged], key: Any
) -> Ranking:
    """Names by their mean score. Two are separated only if the audit of their pair says so."""
    means = {name: statistics.fmean(values) for name, values in scores.items()}
    order = sorted(means, key=lambda name: -means[name])
    separated = [
        (a, b)
        for a, b in itertools.combinations(order, 2)
        if (judged.get((key, a, b)) or judged[key, b, a]).nonzero
    ]
    return Ranking({name: means[name] for name in order}, separated)
