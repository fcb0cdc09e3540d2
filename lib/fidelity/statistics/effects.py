"""What a change does to a result, over paired seeds."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from fidelity.errors import UserError
from fidelity.statistics.intervals import Interval, paired_difference

MARGIN = 0.01
"""The least change in mean reward a step that counts as one in the ticket world (reconstructed): a
twentieth or so of the distance from the supervised start to the oracle, set before any run."""


def mean_reward(run: Any) -> float:
    """The mean reward a step over the whole run."""
    return statistics.fmean(run.trace.rewards.tolist())


@dataclass(frozen=True)
class Effect:
    """A paired difference and its margin. `audit` gives it a verdict."""

    difference: Interval
    margin: float
    identical: bool
    """Every pair of traces is the same, number for number."""


def effect(
    changed: Sequence[Any],
    reference: Sequence[Any],
    measure: Callable[[Any], float] = mean_reward,
    margin: float | None = None,
) -> Effect:
    """Compare two lists of runs that share their seeds, in the same order.

    A run is anything with a `trace` and `settings`. The margin is its task's unless given.
    """
    ours, theirs = ([run.settings.seed for run in runs] for runs in (changed, reference))
    if not ours or ours != theirs:
        raise UserError(f"Pair the runs seed by seed. One side has {ours}, the other {theirs}.")
    margin = reference[0].settings.scale.margin if margin is None else margin
    pairs = zip(changed, reference, strict=True)
    difference = paired_difference(map(measure, changed), map(measure, reference))
    same = all(a.trace.rewards.tolist() == b.trace.rewards.tolist() for a, b in pairs)
    return Effect(difference, margin, same and difference.mean == 0)
