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

CHANGES, DOES_NOT, TOO_FEW = "changes the result", "does not", "too few seeds to tell"


def mean_reward(run: Any) -> float:
    """The mean reward a step over the whole run."""
    return statistics.fmean(run.trace.rewards)


@dataclass(frozen=True)
class Effect:
    """A paired difference, and what can be concluded from it."""

    difference: Interval
    margin: float
    identical: bool
    """Every pair of traces is the same, number for number."""

    @property
    def verdict(self) -> str:
        """Whether it `changes the result`, `does not`, or there are `too few seeds to tell`."""
        low, high = self.difference.low, self.difference.high
        if self.identical:
            return DOES_NOT
        if low is None or high is None:
            return TOO_FEW
        if -self.margin <= low and high <= self.margin:
            return DOES_NOT
        return CHANGES if self.difference.excludes_zero else TOO_FEW

    def sentence(self, change: str, measure: str = "the mean reward") -> str:
        """The finding in words. `change` is the subject, such as "Turning GAE on"."""
        seeds = self.difference.seeds
        if self.identical:
            where = "the one seed" if seeds == 1 else f"all {seeds} seeds"
            return f"{change} changes nothing: the traces are identical on {where}."
        if seeds == 1:
            return (
                f"{change} moves {measure} by {self.difference.mean:+.3f} on one seed, "
                "which is too few to tell an effect from chance."
            )
        figure = f"{self.difference:+.3f} (95% interval over {seeds} paired seeds)"
        if self.verdict == CHANGES:
            verb = "raises" if self.difference.mean > 0 else "lowers"
            return f"{change} {verb} {measure}: {figure}."
        if self.verdict == DOES_NOT:
            return f"{change} moves {measure} by less than {self.margin:g}: {figure}."
        return f"{change} moves {measure} by {figure}: no difference that these seeds can show."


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
